"""The noise models side by side: one network is trained on each, and scored on real pairs."""
