"""The arguments of a call, in the notations that models write. A notation is data: a row of one table."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from ..errors import ConstraintError
from .base import Constraint, require_count, require_text
from .json_schema import JsonSchema

NOTATIONS = ("json", "python", "bare", "tags")
TYPES = ("string", "number", "integer", "untyped integer", "boolean", "null", "array", "object")


@dataclass(frozen=True, kw_only=True)
class ArgumentStyle:
    """How the members of an object are written: `open ARGUMENT (separator ARGUMENT)* close`, or `open close`.

    An ARGUMENT is `key_open KEY key_close TYPE value_open VALUE value_close`. Every literal may hold special
    tokens by name. `ArgumentStyle(**json.loads(json.dumps(dataclasses.asdict(style))))` equals `style`.
    """

    open: str = ""
    close: str = ""
    separator: str = ""
    key_open: str = ""
    key_close: str = ""
    value_open: str = ""
    value_close: str = ""

    types: tuple[tuple[str, str], ...] = ()
    """TYPE, as pairs of one of `TYPES` and a literal. Unless there are none, a type without one is not allowed.

    An integer is a number too. It is untyped where the schema also takes values of another type."""

    values: tuple[str, ...] = ("json",)
    """The notations of VALUE, one of which each argument takes. With "json" and "python", both may be listed.

    "python" has `True`, `None` and either quote. "bare" is JSON with bare keys and with raw strings between
    two `quote`s, at every depth. In "tags", an object is ARGUMENTs again, and an array is
    `item_open TYPE value_open VALUE item_close` for each item."""

    raw_strings: bool = False
    """Whether a VALUE that is a string stands as it is, between two `quote`s. Deeper ones follow `values`."""

    quote: str = ""
    python_words: bool = False
    """Whether a whole VALUE may also be `True`, `False` or `None`."""

    item_open: str = ""
    item_close: str = ""

    after_closing_key: str | None = None
    """If not None, the KEY comes again after `value_close`, and then this."""

    key_escapes: tuple[tuple[str, str], ...] = ()
    """Characters, each with what stands for it in a KEY."""

    spaced: bool = False
    """Whether whitespace may stand around each ARGUMENT, before `value_open`, and around a VALUE that is
    no raw string."""

    trims_strings: bool = False
    """With `spaced`, whether it may also stand around a raw string that the schema would not take with it."""

    excludes: tuple[str, ...] = ()
    """What no key and no string may hold."""

    def __post_init__(self) -> None:
        vars(self).update({field.name: _frozen(getattr(self, field.name)) for field in fields(self)})
        for field in fields(self):
            if field.type == "str":
                require_text(getattr(self, field.name), f"the {field.name} of an argument style")
        if (
            not (self.values in (("bare",), ("tags",)) or {*self.values} <= {"json", "python"})
            or not self.values
        ):
            raise ConstraintError(
                f"the values of an argument style must be of {NOTATIONS}, not {self.values}"
            )
        if unknown := {name for name, _ in self.types} - {*TYPES}:
            raise ConstraintError(f"an argument style cannot have a literal for the type {min(unknown)!r}")
        if not self.key_close:
            raise ConstraintError(
                "an argument style needs a key_close, or no key could be told from its value"
            )
        if self.values == ("bare",) and not self.quote:
            raise ConstraintError("an argument style with bare values needs a quote")
        if self.raw_strings and not (self.quote or self.value_close):
            raise ConstraintError("an argument style with raw strings needs a quote or a value_close")
        if self.values == ("tags",) and not (self.raw_strings and self.item_open and self.item_close):
            raise ConstraintError(
                "an argument style with nested tags needs raw strings and literals for items"
            )


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Arguments(Constraint):
    """The objects that fit a schema, in a style. The schema's `key_order` holds at every depth.

    Without a style, any value that fits, in JSON. `excludes` is added to the style's. `max_whitespace` bounds
    each run of whitespace, in place of the schema's own rule for it.
    """

    schema: JsonSchema
    style: ArgumentStyle | None
    excludes: tuple[str, ...] = ()
    max_whitespace: int | None = None

    def __post_init__(self) -> None:
        if self.max_whitespace is not None:
            require_count(self.max_whitespace, "max_whitespace")

    def _source(self) -> str:
        return "".join([self.schema._source(), *self.excludes])
