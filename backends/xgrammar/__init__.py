"""The backend on the xgrammar package."""

from .backend import XGrammarBackend

__all__ = ["XGrammarBackend"]
