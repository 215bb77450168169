"""The server that `outlines-structured serve` runs. Nothing in here is public."""
