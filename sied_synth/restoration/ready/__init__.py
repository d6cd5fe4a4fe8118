"""The ready model: its weights, its training data, and the command that retrains it."""
