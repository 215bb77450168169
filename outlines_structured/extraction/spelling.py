"""Writes the value of an example as the model would have to write it under the mask."""

from __future__ import annotations

import enum
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping
from numbers import Real
from typing import Any, TypeAlias

from ..chat import Tools
from ..constraints import Constraint, JsonObject, JsonSchema
from ..constraints.quote import Quote
from ..constraints.schema_keywords import ORDERED
from ..constraints.schema_text import load_schema
from ..extras import import_extra
from ..grammar.readers.json_schema.references import follow_reference
from ..interface import CompiledGrammar
from ..interface.text import accept_text
from ..lazy import lazy
from ..vocabulary import Vocabulary
from .quoted import is_quoted, quoting, quoting_anything

Compile: TypeAlias = Callable[[Constraint], CompiledGrammar]

_SHOWN = 40  # bytes before a fault


class Speller(ABC):
    encoder: json.JSONEncoder | None = None
    """What writes the answers, if they are JSON."""

    @abstractmethod
    def spell(self, text: str, value: Any, *, is_shown: bool) -> str:
        """Raises `ValueError` if the value does not fit. Unless it `is_shown`, that is all that counts."""


class LabelSpeller(Speller):
    """For `classify`. An example has an option, or the text of one."""

    def __init__(self, labels: Mapping[Any, str]) -> None:
        self._texts = {text: text for text in labels.values()} | dict(labels)

    def spell(self, text: str, value: Any, *, is_shown: bool) -> str:
        if not isinstance(value, Hashable) or value not in self._texts:
            raise ValueError(f"its value {value!r:.60} is none of the options")
        return self._texts[value]


class TextSpeller(Speller):
    """For free text, or a constraint that is no schema."""

    def __init__(self, constraint: Constraint | None, vocabulary: Vocabulary, compile_: Compile) -> None:
        self._vocabulary = vocabulary
        self._compiled = None if constraint is None else compile_(quoting_anything(constraint))

    def spell(self, text: str, value: Any, *, is_shown: bool) -> str:
        value = value.value if isinstance(value, enum.Enum) else value
        answer = (
            str(value) if isinstance(value, str | Real) else json.dumps(_as_data(value), ensure_ascii=False)
        )
        if self._compiled:
            _check(self._compiled, self._vocabulary, answer)
        return answer


class JsonSpeller(Speller):
    """A quote that begins or ends inside a word of its text is shown with all of that word."""

    encoder: json.JSONEncoder

    def __init__(self, schema: JsonSchema, vocabulary: Vocabulary, compile_: Compile) -> None:
        self._schema, self._vocabulary, self._compile = schema, vocabulary, compile_
        self._compiled = compile_(quoting_anything(schema))
        self._root = _Subschemas([root := load_schema(schema.text)], root, schema.key_order == "schema")
        self.encoder = json.JSONEncoder(
            ensure_ascii=False,
            indent=None if isinstance(schema.whitespace, str) else schema.whitespace,
            separators=(",", ":") if schema.whitespace == "compact" else None,
        )

    def spell(self, text: str, value: Any, *, is_shown: bool) -> str:
        missing: list[str] = []

        def quote(words: str) -> str:
            if not words.strip() or words.strip() not in text:
                missing.append(words)
                return words
            return _widened(words.strip(), text) if is_shown else words

        answer = self.encoder.encode(self._root.arranged(value, quote))
        _check(self._compiled, self._vocabulary, answer)
        if missing and not self._fits_exactly(text, answer):
            raise ValueError(f"its text does not have the words {missing[0]!r:.60}")
        return answer

    def _fits_exactly(self, text: str, answer: str) -> bool:
        """A place may take other strings beside quotes. That is rare, and takes a compile to tell."""
        try:
            _check(self._compile(quoting(self._schema, text)), self._vocabulary, answer)
        except ValueError:
            return False
        return True


class RecordsSpeller(JsonSpeller):
    """For `extract`, which asks for an array of records. An example has one, a list of them, or None."""

    def spell(self, text: str, value: Any, *, is_shown: bool) -> str:
        records = [] if value is None else value if isinstance(value, list | set | frozenset) else [value]
        spell = super().spell
        found = (json.loads(spell(text, record, is_shown=is_shown)) for record in records)
        return self.encoder.encode([record for record in found if not is_blank(record)])


def speller_for(constraint: Constraint | None, vocabulary: Vocabulary, compile_: Compile) -> Speller:
    constraint = constraint.answer if isinstance(constraint, Tools) else constraint
    constraint = JsonSchema({"type": "object"}) if isinstance(constraint, JsonObject) else constraint
    if isinstance(constraint, JsonSchema):
        return JsonSpeller(constraint, vocabulary, compile_)
    return TextSpeller(constraint, vocabulary, compile_)


def is_blank(data: Any) -> bool:
    """Whether JSON data says nothing: it has only nulls, empty strings and containers of such."""
    if isinstance(data, dict | list):
        return all(map(is_blank, data.values() if isinstance(data, dict) else data))
    return data is None or data == ""


def _check(compiled: CompiledGrammar, vocabulary: Vocabulary, answer: str) -> None:
    matcher, data = compiled.continuation_matcher(), answer.encode()
    if not accept_text(matcher, vocabulary, data):
        matcher.reset()
        fits = (accept_text(matcher, vocabulary, bytes([byte])) for byte in data)
        end = next((at for at, it in enumerate(fits, 1) if not it), len(data))
        before = data[max(0, end - _SHOWN) : end].decode(errors="ignore")
        raise ValueError(f"its value {answer:.200} breaks the constraint at the end of `{before}`")
    if not matcher.is_complete:
        raise ValueError(f"its value {answer:.200} is not all that the constraint asks for")


class _Subschemas:
    """The subschemas that may apply to one value. Only the order of keys and the quotes depend on them."""

    def __init__(self, schemas: list[Any], root: Any, orders_all: bool) -> None:
        self._root, self._orders_all = root, orders_all
        found: dict[int, dict[str, Any]] = {}
        for schema in schemas:
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                schemas += [it for name in ("allOf", "anyOf", "oneOf") for it in schema.get(name, ())]
                schemas += [schema.get("then"), schema.get("else")]
                schemas += [follow_reference(root, schema["$ref"])] if "$ref" in schema else []
        self._schemas = list(found.values())
        self._is_quoted = any(map(is_quoted, self._schemas))
        self._children: dict[str | int | None, _Subschemas] = {}

    def arranged(self, value: Any, quote: Callable[[str], str]) -> Any:
        """As plain JSON data, with the keys in an order that the mask takes."""
        if isinstance(value, str) and not isinstance(value, enum.Enum):
            return quote(value) if self._is_quoted else value
        if value is None or type(value) in (bool, int):
            return value
        if type(value) is float:  # a column of integers with an empty cell has floats
            return int(value) if value.is_integer() and self._has_integers else value
        if isinstance(value, list | tuple):
            return [self._child(at).arranged(item, quote) for at, item in enumerate(value)]
        if isinstance(value, Mapping) and all(type(key) is str for key in value):
            return {key: self._child(key).arranged(value[key], quote) for key in self._ordered(value)}
        return self.arranged(_as_data(value), quote)

    def _ordered(self, value: Mapping[str, Any]) -> list[str]:
        """As they were given, where the mask allows that."""
        objects = [it for it in self._schemas if "properties" in it]
        objects = [it for it in objects if value.keys() >= {*it.get("required", ())}]
        objects.sort(key=lambda schema: len(value.keys() - schema["properties"].keys()))
        declared = dict.fromkeys(key for schema in objects for key in schema["properties"] if key in value)
        has_order = self._orders_all or any(it.get("required") or ORDERED in it for it in self._schemas)
        return list(declared | dict.fromkeys(value) if has_order else value)

    @lazy
    def _has_integers(self) -> bool:
        return any("integer" in schema.get("type", ()) for schema in self._schemas)

    @lazy
    def _named_steps(self) -> set[str | int]:
        lists = (it.get("prefixItems", ()) for it in self._schemas)
        keys = {key for schema in self._schemas for key in schema.get("properties", ())}
        return keys | {*range(max(map(len, lists), default=0))}

    def _child(self, step: str | int) -> _Subschemas:
        name = step if step in self._named_steps else None if isinstance(step, str) else -1
        if name not in self._children:
            inner = [_under(schema, step) for schema in self._schemas]
            self._children[name] = _Subschemas(inner, self._root, self._orders_all)
        return self._children[name]


def _under(schema: dict[str, Any], step: str | int) -> Any:
    if isinstance(step, str):
        return schema.get("properties", {}).get(step, schema.get("additionalProperties"))
    firsts = schema.get("prefixItems", ())
    return firsts[step] if step < len(firsts) else schema.get("items")


def _as_data(value: Any) -> Any:
    """An instance as it would be read. A field that was left at None is left out."""
    if type(value).__module__ == "numpy":
        return value.tolist()
    adapter = import_extra("pydantic", "pydantic").TypeAdapter(Any)
    whole, given = (
        adapter.dump_python(value, mode="json", by_alias=True, round_trip=True, exclude_unset=it)
        for it in (False, True)
    )
    return _without_unset_nulls(whole, given)


def _without_unset_nulls(whole: Any, given: Any) -> Any:
    if isinstance(whole, list) and isinstance(given, list):
        return list(map(_without_unset_nulls, whole, given))
    if isinstance(whole, dict) and isinstance(given, dict):
        kept = (key for key, value in whole.items() if key in given or value is not None)
        return {key: _without_unset_nulls(whole[key], given.get(key)) for key in kept}
    return whole


def _widened(words: str, text: str) -> str:
    quote = Quote(text)
    return words if quote.spans(words) else quote.around(text.index(words), text.index(words) + len(words))
