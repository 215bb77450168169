"""Reads `Arguments`."""
