"""What perturbations do to a judge."""
