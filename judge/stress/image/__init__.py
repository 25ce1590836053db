"""The image corruptions. Each module lists its own as KINDS."""
