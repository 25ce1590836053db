"""A few human labels, joined with a model's scores, to estimates of what people would measure."""
