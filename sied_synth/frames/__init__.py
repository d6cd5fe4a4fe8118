"""The Frame type, readers and writers, discovery and pairing, and the fixed ISP."""
