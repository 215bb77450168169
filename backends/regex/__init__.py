"""The backend on the outlines-core package."""

from .backend import RegexBackend

__all__ = ["RegexBackend"]
