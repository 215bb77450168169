"""What the backends on other people's engines share.

Those engines have readers of their own, which ignore keywords and differ in dialect. So a constraint
goes through our readers, and the engine sees only literals, classes, sequences, choices and repeats.
"""

from .backend import WrapperBackend, read_plain
from .matcher import WrapperMatcher
from .regex_text import unrolled_size, write_regex

__all__ = ["WrapperBackend", "WrapperMatcher", "read_plain", "unrolled_size", "write_regex"]
