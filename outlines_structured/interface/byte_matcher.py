"""The calls by which the native engine is moved and asked byte by byte.

Drafts, closing in time and the values of parts are built on them. In all of these bytes, a special token that
the grammar names stands as a *reference*, which `vocabulary.encoding.reference_to` writes.
"""

from __future__ import annotations

from abc import abstractmethod

from .matcher import Matcher


class ByteMatcher(Matcher):
    """A matcher that can stand between any two bytes of a text, and not only between two tokens."""

    @abstractmethod
    def fork(self) -> ByteMatcher: ...

    @abstractmethod
    def accept_bytes(self, data: bytes, /) -> int:
        """How many of the bytes fit. If all do, the matcher moves past them, as one step for `rollback`."""

    @abstractmethod
    def can_continue(self, data: bytes, /) -> bool:
        """Whether all of the bytes fit. The matcher stays put."""

    @abstractmethod
    def forced_bytes(self) -> bytes:
        """The bytes that the grammar dictates next."""

    @abstractmethod
    def next_bytes(self) -> bytes:
        """Each byte that may come next."""

    @abstractmethod
    def completion(self) -> bytes:
        """A short way to finish the text."""

    @abstractmethod
    def expected(self) -> list[str]:
        """The names of the terminals that may come next, for a message. A name may be empty."""
