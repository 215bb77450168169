"""Holds a reader to the `Limits`."""

from __future__ import annotations

from collections.abc import Hashable

from ..errors import LimitError
from ..limits import Limits

NODE_COST = 20
"""The elementary steps that making or visiting one node takes in Python."""


class Meter:
    """What is left of the limits while one constraint is read, and the notes that its regexes leave."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.work_left = limits.compile_work
        self._paid: set[Hashable] = set()
        self.notes: list[str] = []

    def take_notes(self) -> list[str]:
        """The notes since the last call. Whoever had a regex read takes them, and adds the place."""
        notes, self.notes = self.notes, []
        return list(dict.fromkeys(notes))

    def charge(self, steps: int = NODE_COST) -> None:
        self.work_left -= steps
        if self.work_left < 0:
            raise LimitError(
                f"the constraint takes more than {self.limits.compile_work:,} steps to read; "
                "simplify it or raise Limits.compile_work"
            )

    def charge_once(self, key: Hashable, steps: int) -> None:
        """For work whose result is cached."""
        if key not in self._paid:
            self._paid.add(key)
            self.charge(steps)

    def check_size(self, text: str) -> None:
        limit = self.limits.source_bytes
        if len(text) > limit or (not text.isascii() and len(text.encode(errors="surrogatepass")) > limit):
            raise LimitError(
                f"the constraint has over {limit:,} bytes; shorten it or raise Limits.source_bytes"
            )

    def check_depth(self, depth: int, text: str, offset: int) -> None:
        """For the bracket at `offset`, which opens level `depth`."""
        if depth > self.limits.nesting:
            cause = (
                f"brackets nest more than {self.limits.nesting} deep; flatten them or raise Limits.nesting"
            )
            raise LimitError(cause).in_text(text, offset)


class stack_as_limit:
    """Python's stack can run out before `Limits.nesting` does, since `re` and `lark` recurse."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, RecursionError):
            raise LimitError("the constraint nests too deeply for Python's stack; flatten it") from None
