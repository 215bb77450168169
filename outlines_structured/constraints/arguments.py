"""The arguments of a call, in the notations that models write. A notation is data: a row of one table."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

from ..errors import ConstraintError
from .base import Constraint, require_count, require_text
from .json_schema import JsonSchema

NOTATIONS = ("json", "python", "bare", "tags")
TYPES = ("string", "number", "integer", "untyped integer", "boolean", "null", "array", "object")
WHITESPACE = " \t\r\n"
CLOSERS = ")]}"
"""No key without a `key_open` begins with one, or the end of the arguments could be taken for a key."""


@dataclass(frozen=True, kw_only=True)
class ArgumentStyle:
    """How the members of an object are written: `open ARGUMENT (separator ARGUMENT)* close`, or `open close`.

    An ARGUMENT is `key_open KEY key_close TYPE value_open VALUE value_close`. Every literal may hold special
    tokens by name. With no `key_close` there are no ARGUMENTs: the whole is `open VALUE close`, so
    `ArgumentStyle()` is JSON.

    `ArgumentStyle(**json.loads(json.dumps(dataclasses.asdict(style))))` equals `style`.
    """

    saved_as = "ArgumentStyle"

    open: str = ""
    close: str = ""
    separator: str = ""
    key_open: str = ""
    key_close: str = ""
    value_open: str = ""
    value_close: str = ""

    types: tuple[tuple[str, str], ...] = ()
    """TYPE, as pairs of one of `TYPES` and a literal. If there are any, other types are not allowed.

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
    """Whether a whole VALUE may also be `True`, `False` or `None`. In "bare", so may a deeper one."""

    item_open: str = ""
    item_close: str = ""

    after_closing_key: str | None = None
    """If not None, the KEY comes again after `value_close`, and then this."""

    key_escapes: tuple[tuple[str, str], ...] = ()
    """Characters, each with what stands for it in a KEY."""

    spaced: bool = False
    """Whether whitespace may stand around each ARGUMENT."""

    padded: tuple[str, ...] = ()
    """Where else it may: after the "keys" and their `key_close`, around "items", around "values" that are no
    raw strings, and around raw "strings" that the schema restricts."""

    loose_escapes: bool = False
    """Whether a quoted string may hold a backslash that begins no escape, and in Python a line break."""

    margin: str = ""
    """A line break that may stand before and after a raw string, and is no part of it."""

    wrapper: tuple[str, ...] = ()
    """An opener and a closer between which a raw string may stand, as in XML's CDATA."""

    followers: tuple[str, ...] = ()
    """If there are any, a raw string ends only where one of them comes after its `value_close`."""

    excludes: tuple[str, ...] = ()
    """What no KEY and no raw string may hold, beside the literal that ends it."""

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
        if self.values == ("bare",) and not self.quote:
            raise ConstraintError("an argument style with bare values needs a quote")
        if self.raw_strings and not (self.quote or self.value_close):
            raise ConstraintError("an argument style with raw strings needs a quote or a value_close")
        is_tagged = self.raw_strings and not self.quote and self.values != ("tags",)
        if (self.margin or self.wrapper or self.followers) and not is_tagged:
            raise ConstraintError(
                "an argument style with a margin, wrapper or followers needs bare raw strings"
            )
        if len(self.margin) > 1 or len(self.wrapper) not in (0, 2) or (self.margin and self.wrapper):
            raise ConstraintError(
                "an argument style takes a margin of one character, or a wrapper of two parts"
            )
        has_items = self.item_open and self.item_close and not self.separator
        if self.values == ("tags",) and not (self.raw_strings and self.key_open and has_items):
            raise ConstraintError(
                "an argument style with nested tags needs raw strings, items and no separator"
            )

    @property
    def string_end(self) -> str:
        """What ends a raw string. Whitespace around a marker is no part of it."""
        return self.quote or self.value_close.strip() or self.value_close


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Arguments(Constraint):
    """The objects that fit a schema, in a style. The schema's `key_order` holds at every depth.

    A schema that takes no object gives a lone VALUE. No key and no string without a pattern holds one of
    `excludes`. `max_whitespace` bounds each run of whitespace, in place of the schema's own rule for it.
    """

    saved_as = "Arguments"

    schema: JsonSchema
    style: ArgumentStyle
    excludes: tuple[str, ...] = ()
    max_whitespace: int | None = None

    def __post_init__(self) -> None:
        if self.max_whitespace is not None:
            require_count(self.max_whitespace, "max_whitespace")

    def source_text(self) -> str:
        return "".join([self.schema.source_text(), *self.excludes])


_LOOSE = ("values", "strings")
_MINIMAX = "]<]minimax[>["


def _deepseek(tag: str) -> ArgumentStyle:
    others = [(type_, "false") for type_ in ("number", "boolean", "null", "array", "object")]
    return ArgumentStyle(
        key_open=f'<{tag} name="',
        key_close='" string="',
        types=(("string", "true"), *others),
        value_open='">',
        value_close=f"</{tag}>",
        raw_strings=True,
        spaced=True,
        padded=("values",),
    )


def _tags(**literals: Any) -> ArgumentStyle:
    return ArgumentStyle(**{"raw_strings": True, "spaced": True, "padded": _LOOSE, **literals})


STYLES = {
    "json": ArgumentStyle(),
    "gemma": ArgumentStyle(values=("bare",), quote='<|"|>'),
    "qwen_xml": _tags(key_open="<parameter=", key_close=">", value_close="</parameter>"),
    "minimax_xml": _tags(key_open='<parameter name="', key_close='">', value_close="</parameter>"),
    "deepseek_xml": _deepseek("\uff5cDSML\uff5cparameter"),
    "deepseek_v4_1_xml": _deepseek("\uff5cDSML\uff5c parameter"),
    "glm_xml": _tags(
        key_open="<arg_key>",
        key_close="</arg_key>",
        value_open="<arg_value>",
        value_close="</arg_value>",
        padded=("keys", *_LOOSE),
    ),
    "kimi_k3_xml": _tags(
        key_open='<|open|>argument key="',
        key_close='" type="',
        types=tuple((type_, type_.removeprefix("untyped ")) for type_ in TYPES if type_ != "integer"),
        value_open='"<|sep|>',
        value_close="<|close|>argument<|sep|>",
        key_escapes=(("&", "&amp;"), ('"', "&quot;")),
    ),
    "cohere_xml": _tags(
        values=("tags",),
        key_open='<cofl:value name="',
        key_close='" type="',
        types=(
            ("string", "raw"),
            *((type_, "json") for type_ in ("number", "boolean", "null")),
            ("array", "list"),
            ("object", "dict"),
        ),
        value_open='">',
        value_close="</cofl:value>",
        item_open='<cofl:value type="',
        item_close="</cofl:value>",
        key_escapes=(("&", "&amp;"), ('"', "&quot;"), ("<", "&lt;"), (">", "&gt;")),
    ),
    "minimax_m3_xml": _tags(
        values=("tags",),
        key_open=f"{_MINIMAX}<",
        key_close=">",
        value_close=f"{_MINIMAX}</",
        after_closing_key=">",
        item_open=f"{_MINIMAX}<item>",
        item_close=f"{_MINIMAX}</item>",
        padded=("items",),
        excludes=(_MINIMAX,),
    ),
}
"""The styles of structural tags, by xgrammar's names."""
