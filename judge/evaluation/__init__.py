"""Measures of runs, and how far model qrels can be trusted."""
