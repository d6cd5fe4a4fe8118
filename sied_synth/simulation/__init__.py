"""A simulated camera with known truth. It shares no code with the noise model that it judges."""
