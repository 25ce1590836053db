"""What perturbations do to a retriever."""
