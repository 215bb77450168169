"""The IR reduced to an ordinary context-free grammar, for engines other than our own."""

from .lower import to_plain
from .nodes import InexpressibleError

__all__ = ["InexpressibleError", "to_plain"]
