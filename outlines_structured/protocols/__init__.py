"""The APIs that the servers speak. Each reads a body into a `Request`, and writes updates as its replies."""
