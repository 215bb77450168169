"""What a backend supplies, and how one is found by name.

A processor stands between the modules here: it is built on `compiled`, and `base` hands one out.
"""

from .base import BaseBackend
from .byte_matcher import ByteMatcher
from .compiled import CompiledGrammar
from .matcher import Bitmask, Matcher

__all__ = ["BaseBackend", "Bitmask", "ByteMatcher", "CompiledGrammar", "Matcher"]
