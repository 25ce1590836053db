"""The text perturbations. Each module lists its own as KINDS."""
