"""The native engine. docs/architecture.md explains how it works."""

from .backend import NativeBackend, solver

__all__ = ["NativeBackend", "solver"]
