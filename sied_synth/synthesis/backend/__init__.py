"""The forward model, compiled for the CPU. `synthesis/forward.py` is its specification."""
