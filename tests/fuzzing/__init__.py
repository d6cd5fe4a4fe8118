"""A seeded fuzzer of our own readers. `readers.fuzz` is where it starts.

A case damages a sound file, opens it, and uses what opened. It passes if that works or raises an
InputError. Any other exception, a NumPy warning, a crash, a hang or too much memory is a finding.
"""
