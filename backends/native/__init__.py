"""The native engine. docs/architecture.md explains how it works."""

from .backend import NativeBackend
from .compiled import NativeGrammar
from .compiler import solver

__all__ = ["NativeBackend", "NativeGrammar", "solver"]
