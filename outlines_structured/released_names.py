"""A pickle names each class by its module. These are the modules that have moved since a release."""

from __future__ import annotations

import sys

from . import generation
from .generation import options, result
from .vocabulary import readers
from .vocabulary.readers import huggingface, llama_cpp

_MOVED = {
    "_tokenizers": readers,
    "_tokenizers.huggingface": huggingface,
    "_tokenizers.llama_cpp": llama_cpp,
    "runtimes": generation,
    "runtimes.options": options,
    "runtimes.result": result,
}

sys.modules.update({f"{__package__}.{name}": module for name, module in _MOVED.items()})
