"""Scores to grades."""
