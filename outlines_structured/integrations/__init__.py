"""Plugs the library into other programs."""
