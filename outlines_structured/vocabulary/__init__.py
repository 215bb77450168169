"""The bytes of each token, and a reader for each kind of tokenizer."""

from .vocabulary import Vocabulary

__all__ = ["Vocabulary"]
