"""An OpenAI-compatible server, run by `outlines-structured serve`. Nothing in here is public."""
