"""The judges: each turns a batch of pairs into outcomes, and nothing more."""
