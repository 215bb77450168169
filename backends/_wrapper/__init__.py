"""What the backends on other people's engines share.

Those engines have readers of their own, which ignore keywords and differ in dialect. So a constraint
goes through our readers, and the engine sees only literals, classes, sequences, choices and repeats.
"""

from .alphabet import is_wide
from .backend import WrapperBackend, WrapperGrammar, read_plain
from .matcher import WrapperMatcher

__all__ = ["WrapperBackend", "WrapperGrammar", "WrapperMatcher", "is_wide", "read_plain"]
