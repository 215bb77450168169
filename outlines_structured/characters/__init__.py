"""Sets of characters, for the readers and for the patterns of Python types."""
