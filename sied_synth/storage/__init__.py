"""Atomic writes, locks and format versions."""
