"""One small grammar representation, the readers that produce it and a GBNF writer. All private."""
