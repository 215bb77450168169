"""The values in a structural tag, each with its JSON pointer for an error."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from outlines_structured.errors import ConstraintError

from ..json_schema.values import json_type

MOST = 2**31 - 1


@dataclass(slots=True)
class Field:
    value: Any
    pointer: str = ""

    def error(self, cause: str) -> ConstraintError:
        return ConstraintError(cause, pointer=self.pointer)

    def __getitem__(self, key: str) -> Field:
        if key not in self.members():
            raise self.error(f"the field {key!r} is missing")
        return Field(self.value[key], f"{self.pointer}/{key}")

    def get(self, key: str, default: Any) -> Field:
        """A field that is null counts as left out."""
        value = self.members().get(key)
        return Field(default if value is None else value, f"{self.pointer}/{key}")

    def members(self) -> dict[str, Any]:
        members: dict[str, Any] = self._expect(dict, "an object")
        return members

    def items(self, *, may_be_empty: bool = True) -> list[Field]:
        if not self._expect(list, "an array") and not may_be_empty:
            raise self.error("the array must not be empty")
        return [Field(item, f"{self.pointer}/{index}") for index, item in enumerate(self.value)]

    def flag(self) -> bool:
        return bool(self._expect(bool, "a boolean"))

    def text(self) -> str:
        text: str = self._expect(str, "a string")
        try:
            text.encode()
        except UnicodeEncodeError:
            raise self.error("the string holds a lone surrogate, which no text can spell") from None
        return text

    def marker(self) -> str:
        if not self.text():
            raise self.error("the string must not be empty")
        return str(self.value)

    def markers(self) -> list[str]:
        return [item.marker() for item in self.items()]

    def count(self, least: int = 0) -> int:
        if not least <= self._expect(int, "a whole number") <= MOST:
            raise self.error(f"the number must be from {least} to {MOST:,}")
        return int(self.value)

    def bound(self) -> int | None:
        return None if self.value is None else self.count()

    def token(self) -> str | int:
        return self.text() if isinstance(self.value, str) else self.count()

    def choice(self, names: Collection[str]) -> str:
        if (name := self.text()) not in names:
            near = get_close_matches(name[:100], names, n=1)
            hint = f"did you mean {near[0]!r}?" if near else f"the known ones are {', '.join(names)}"
            raise self.error(f"{json.dumps(name[:100])} is unknown; {hint}")
        return name

    @contextmanager
    def locating(self) -> Iterator[None]:
        try:
            yield
        except ConstraintError as error:
            raise error.below(self.pointer) from None

    def _expect(self, kind: type, name: str) -> Any:
        if type(self.value) is not kind:
            raise self.error(f"expected {name}, not {json_type(self.value)}")
        return self.value
