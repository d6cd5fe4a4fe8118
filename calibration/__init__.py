"""From frames to a Profile: dark statistics, gain, banks and input checks."""
