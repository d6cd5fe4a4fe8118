"""Comparing synthetic frames with real ones. `check.py` gives the steps in order."""
