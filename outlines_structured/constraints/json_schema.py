"""JSON documents, by their schema."""

from __future__ import annotations

import json
import pickle
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Literal, get_args

from ..errors import ConstraintError
from ..extras import import_extra
from .base import Constraint, require_text
from .schema_text import document_text, schema_text

if TYPE_CHECKING:
    from .python_types.objections import Validators

KeyOrder = Literal["required", "schema", "any"]
KEY_ORDERS = get_args(KeyOrder)
DEFAULT_MAX_DIGITS = 40
_MOST_DIGITS = 1_000_000
_WIDEST_INDENT = 16
_ITEM = "urn:outlines-structured:item"
_SCHEMA_VALUES = (str, dict, bool, bytes, Mapping)
_MODULES_OF_TYPE_HINTS = ("types", "typing", "typing_extensions", "collections.abc")


@dataclass(frozen=True, init=False)
class JsonSchema(Constraint):
    """A JSON document that fits a schema.

    Args:
        schema: JSON text, a dict, or a Python type that Pydantic knows. A response format or a tool's
            declaration stands for the schema in it.
        key_order: With "required", the required keys keep the schema's order and an optional key may come
            anywhere. With "schema" all keys keep that order, and with "any" none do.
        whitespace: "flexible" for a bounded amount between tokens, "compact" for none, or the width of
            a fixed indent as in `json.dumps`.
        strict: With False, a keyword that cannot be enforced is dropped and listed in the notes.
        references: Other documents that a `$ref` may name, by URI. None is ever fetched.
        max_digits: How many digits a number may have on each side of its point, or None for no bound.
            A number gets more where its own keywords need more.
    """

    saved_as = "JsonSchema"

    text: str
    key_order: KeyOrder
    whitespace: Literal["flexible", "compact"] | int
    strict: bool
    references: tuple[tuple[str, str], ...]
    _type: Any = field(compare=False, repr=False)
    max_digits: int | None
    closed_objects: bool = field(repr=False)

    def __init__(
        self,
        schema: Any,
        *,
        key_order: KeyOrder = "required",
        whitespace: Literal["flexible", "compact"] | int = "flexible",
        strict: bool = True,
        references: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
        max_digits: int | None = DEFAULT_MAX_DIGITS,
    ) -> None:
        if key_order not in KEY_ORDERS:
            raise ConstraintError(f"key_order must be 'required', 'schema' or 'any', not {key_order!r}")
        is_indent = type(whitespace) is int and 0 <= whitespace <= _WIDEST_INDENT
        if not is_indent and whitespace not in ("flexible", "compact"):
            raise ConstraintError(
                f"whitespace must be 'flexible', 'compact' or an indent from 0 to {_WIDEST_INDENT}, "
                f"not {whitespace!r}"
            )
        if not isinstance(strict, bool):
            raise ConstraintError(f"strict must be True or False, not {strict!r}")
        if max_digits is not None and not (type(max_digits) is int and 1 <= max_digits <= _MOST_DIGITS):
            raise ConstraintError(
                f"max_digits must be None or from 1 to {_MOST_DIGITS:,}, not {max_digits!r}"
            )
        is_type = not isinstance(schema, _SCHEMA_VALUES)
        vars(self).update(
            text=_read_type(schema)[1] if is_type else schema_text(schema),
            key_order=key_order,
            whitespace=whitespace,
            strict=strict,
            references=_reference_texts(references) if references else (),
            _type=schema if is_type else None,
            max_digits=max_digits,
            closed_objects=False,
        )

    def __hash__(self) -> int:
        return hash(self.text)

    def with_closed_objects(self) -> JsonSchema:
        """The same, but an object whose schema lists keys takes no others unless the schema says so."""
        return self._with(closed_objects=True)

    def with_texts(self, change: Callable[[str], str]) -> JsonSchema:
        """The same options and Python type, with the schema and each of its references changed."""
        references = tuple((uri, change(document)) for uri, document in self.references)
        return self._with(text=change(self.text), references=references)

    def as_list(self) -> JsonSchema:
        """An array of such documents. The schema stays a document of its own, so its `$ref`s still hold."""
        listed = object.__new__(JsonSchema)
        vars(listed).update(
            vars(self),
            text=json.dumps({"type": "array", "items": {"$ref": _ITEM}}),
            references=(*self.references, (_ITEM, self.text)),
            _type=None if self._type is None else GenericAlias(list, (self._type,)),
        )
        return listed

    def _with(self, **changes: Any) -> JsonSchema:
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        return other

    def source_text(self) -> str:
        if not self.references:
            return self.text
        return "".join([self.text, *(document for _, document in self.references)])

    def __getstate__(self) -> dict[str, Any]:
        """A class that pickle cannot find by name stays behind. The text alone says what to generate."""
        try:
            pickle.dumps(self._type)
        except (pickle.PicklingError, AttributeError, TypeError):
            return vars(self) | {"_type": None}
        return vars(self)

    def parse(self, text: str) -> Any:
        """The value of a finished text. Raises `ValueError` if the Python type's own validators refuse it."""
        return json.loads(text) if self._type is None else _read_type(self._type)[0].validate_json(text)

    def validators(self) -> Validators | None:
        """Those of the Python type, if it has any that no grammar can see."""
        if self._type is None:
            return None
        from .python_types.objections import Validators

        found = Validators(_read_type(self._type)[0])
        return found if found.exist else None


def _read_type(schema: Any) -> tuple[Any, str]:
    if not isinstance(schema, type) and type(schema).__module__ not in _MODULES_OF_TYPE_HINTS:
        raise ConstraintError(
            f"a schema must be JSON text, a dict or a Python type, not a {type(schema).__name__} value"
        )
    import_extra("pydantic", "pydantic")
    from .python_types import read_type

    return read_type(schema)


def _reference_texts(references: Any) -> tuple[tuple[str, str], ...]:
    try:
        documents = dict(references)
    except (TypeError, ValueError):
        raise ConstraintError("references must be a mapping from URIs to schemas") from None
    for uri, document in documents.items():
        require_text(uri, "a URI in references")
        if not isinstance(document, _SCHEMA_VALUES):
            raise ConstraintError(f"references[{uri!r}] must be JSON text or a dict")
    return tuple(sorted((uri, document_text(document)) for uri, document in documents.items()))


@dataclass(frozen=True)
class JsonObject(Constraint):
    """Any JSON object: JSON mode. It equals `JsonSchema({"type": "object"})`, which takes options."""

    saved_as = "JsonObject"
