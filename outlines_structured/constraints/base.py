"""What all constraints are."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from ..errors import ConstraintError
from .kinds import EXPANSION, to_json
from .schema_keywords import IN_STRING


class _PydanticHook:
    """A method that only instances have. On the class, Pydantic would take it for a type's own hook."""

    def __get__(self, constraint: Constraint | None, owner: type) -> Callable[..., dict[str, Any]]:
        if constraint is None:
            raise AttributeError("__get_pydantic_json_schema__")
        return partial(_annotated_schema, constraint)


def _annotated_schema(constraint: Constraint, core: Any, handler: Any) -> dict[str, Any]:
    """The schema of `Annotated[str, constraint]`."""
    return with_text_keyword(handler(core), to_json(constraint, in_string=True), type(constraint).__name__)


def with_text_keyword(schema: dict[str, Any], value: Any, name: str) -> dict[str, Any]:
    """The schema of a str, with one more `x-outlines`. `name` is what the user wrote for it."""
    options = [schema, *schema.get("anyOf", ())]
    kinds = [option["type"] for option in options if isinstance(option.get("type"), str)]
    if kinds and "string" not in kinds:  # the keyword would let any such value pass
        raise ConstraintError(f"a {name} annotates a str, not a JSON {kinds[0]}")
    own = {IN_STRING: value}
    return schema | ({"allOf": [*schema.get("allOf", ()), own]} if IN_STRING in schema else own)


class Constraint:
    """What a user can ask for: a frozen, hashable value that knows no backend."""

    __slots__ = ()
    __get_pydantic_json_schema__ = _PydanticHook()

    saved_as: ClassVar[str] = ""  # its tag in kinds.py

    def source_text(self) -> str:
        """All the text that it was given, which is what `Limits.source_bytes` measures."""
        return ""


class Shorthand(Constraint):
    """A constraint that is written in terms of others. Those are what is read, measured and saved."""

    saved_as = EXPANSION

    @abstractmethod
    def expand(self) -> Constraint: ...

    def parse(self, text: str) -> Any:
        """The value of a finished text."""
        return text

    def sources(self) -> Sequence[Constraint]:
        """The constraints that hold all that it was given. Naming them saves a walk of the expansion."""
        return (self.expand(),)

    def source_text(self) -> str:
        return "|".join([source.source_text() for source in self.sources()])


def require_text(value: object, what: str) -> None:
    if not isinstance(value, str):
        raise ConstraintError(f"{what} must be a string, not {type(value).__name__}")


def require_count(value: object, what: str) -> None:
    if not isinstance(value, int) or isinstance(value, bool) or not 0 <= value < 1 << 31:
        raise ConstraintError(f"{what} must be a whole number from 0 to 2**31, not {value!r}")
