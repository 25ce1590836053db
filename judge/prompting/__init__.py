"""Prompt templates, and the reading of their answers."""
