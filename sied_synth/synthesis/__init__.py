"""Making a dark sample. Start at `alignment.py` for its level, and `forward.py` for its noise."""
