"""Benchmarks against other engines. Start with `python -m benchmarks --help`."""

import os

# The engines are compared on one thread each.
os.environ.setdefault("RAYON_NUM_THREADS", "1")
os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
