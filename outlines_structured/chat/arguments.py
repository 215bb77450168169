"""From the text of arguments back to their values.

A text can have several readings: a raw `1` is a number or a string. So the parser respells the text as
compact JSON, piece by piece, for a matcher of the schema, and goes back to its last choice when that refuses.
The mask is a respelling of that same grammar, so a text that it allows has a reading. A string is the last
resort.
"""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from json.encoder import encode_basestring
from typing import Any, NamedTuple

from outlines_structured.constraints import JsonSchema
from outlines_structured.constraints.arguments import ArgumentStyle
from outlines_structured.constraints.schema_keywords import IN_STRING
from outlines_structured.grammar.readers.arguments.compact import compact_schema
from outlines_structured.grammar.readers.arguments.notations import PYTHON_WORDS
from outlines_structured.grammar.readers.arguments.spelling import CLOSERS, WHITESPACE
from outlines_structured.interface import BaseBackend, CompiledGrammar
from outlines_structured.interface.registry import backend_class
from outlines_structured.vocabulary import Vocabulary

_SPACE = re.compile(f"[{WHITESPACE}]*")
_SCALAR = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null|True|False|None")
_QUOTED = re.compile(r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'""")
_JSON_WORDS = {python: word for word, python in PYTHON_WORDS.items()}
_TYPES = {'"': "string", "t": "boolean", "f": "boolean", "n": "null", "[": "array", "{": "object"}
_READINGS = 32
"""How often the text may be read over, in all."""


def parse_arguments(text: str, schema: JsonSchema, style: ArgumentStyle) -> dict[str, Any]:
    """The values of a whole text of `Arguments(schema, style)`. Raises `ValueError` if none fit."""
    return _Parser(text, schema, style).parse(0, whole=True)[0]


def scan_arguments(
    text: str, start: int, schema: JsonSchema, style: ArgumentStyle
) -> tuple[dict[str, Any], int]:
    """The same for arguments that begin at `start`, with the offset at which they end."""
    return _Parser(text, schema, style).parse(start, whole=False)


@cache
def _backend() -> BaseBackend:
    return backend_class("native")(Vocabulary([bytes([byte]) for byte in range(256)], 256))


@lru_cache(maxsize=256)
def _compiled(schema: JsonSchema) -> CompiledGrammar:
    return _backend().compile(compact_schema(schema))


class _State(NamedTuple):
    at: int
    """The offset in the text."""
    written: int
    """The bytes of JSON that stand for the text so far."""


class _Parser:
    """Each reading method yields the states that it can end in, the best first."""

    def __init__(self, text: str, schema: JsonSchema, style: ArgumentStyle) -> None:
        self._text, self._style = text, style
        self._matcher = _compiled(schema).matcher()
        self._has_grammars = IN_STRING in schema.source_text()
        self._json = bytearray()
        self._work_left = 100_000 + _READINGS * len(text)
        self._furthest = 0

    def parse(self, start: int, *, whole: bool) -> tuple[dict[str, Any], int]:
        style = self._style
        try:
            for opened in self._literal(_State(start, 0), style.open):
                for read in (
                    self._object(opened) if style.key_close else self._value(opened, None, style.close)
                ):
                    for end in self._literal(read, style.close):
                        if self._matcher.is_complete and (not whole or end.at == len(self._text)):
                            return json.loads(self._json), end.at
        except RecursionError:
            raise ValueError("the arguments nest too deeply for Python's stack") from None
        excerpt = self._text[max(start, self._furthest) :][:40]
        raise ValueError(f"the arguments do not fit their schema and style, near {excerpt!r}")

    def _write(self, state: _State, piece: str, at: int) -> Iterator[_State]:
        data = piece.encode(errors="surrogatepass")
        self._work_left -= 1 + len(data)
        if self._work_left < 0:
            raise ValueError("the arguments have too many readings that do not fit their schema")
        self._matcher.rollback(len(self._json) - state.written)
        del self._json[state.written :]
        for count, byte in enumerate(data):
            if not self._matcher.accept_token(byte):
                self._matcher.rollback(count)
                self._work_left += len(data) - count
                return
        self._json += data
        yield _State(at, len(self._json))

    def _literal(self, state: _State, literal: str, *, spaced: bool = False) -> Iterator[_State]:
        """With `spaced`, whitespace may come before it, beside any of its own."""
        at = state.at
        if spaced:
            at = max(at, self._skip(at) - len(literal) + len(literal.lstrip(WHITESPACE)))
        if self._text.startswith(literal, at):
            self._furthest = max(self._furthest, at + len(literal))
            yield _State(at + len(literal), state.written)

    def _unescape(self, key: str) -> str:
        chars = {escape: char for char, escape in self._style.key_escapes}
        return re.sub("|".join(map(re.escape, chars)), lambda match: chars[match[0]], key) if chars else key

    def _skip(self, at: int) -> int:
        match = _SPACE.match(self._text, at)
        return match.end() if match else at

    def _list(
        self, state: _State, brackets: str, element: Callable[[_State, bool], Iterator[_State]], spaced: bool
    ) -> Iterator[_State]:
        """As many elements as there can be, then fewer. `element` is told whether it is the first."""
        for opened in self._write(state, brackets[0], state.at):
            stack = [(opened, element(opened, True))]
            while stack:
                before, elements = stack[-1]
                if (after := next(elements, None)) is not None:
                    stack.append((after, element(after, False)))
                    continue
                stack.pop()
                for end in reversed(range(before.at, (self._skip(before.at) if spaced else before.at) + 1)):
                    yield from self._write(before, brackets[1], end)

    def _object(self, state: _State) -> Iterator[_State]:
        return self._list(state, "{}", self._argument, self._style.spaced)

    def _argument(self, state: _State, is_first: bool) -> Iterator[_State]:
        style, text = self._style, self._text
        for separated in self._literal(state, "" if is_first else style.separator, spaced=style.spaced):
            for opened in self._literal(separated, style.key_open, spaced=style.spaced):
                end = text.find(style.key_close, opened.at)
                key = text[opened.at : end]
                if end < 0 or (not style.key_open and key[:1] in CLOSERS):
                    return
                closer = style.value_close
                closer += "" if style.after_closing_key is None else key + style.after_closing_key
                piece = f"{'' if is_first else ','}{encode_basestring(self._unescape(key))}:"
                for keyed in self._write(opened, piece, end + len(style.key_close)):
                    yield from self._tagged(keyed, closer, spaced="keys" in style.padded)

    def _item(self, state: _State, is_first: bool) -> Iterator[_State]:
        style = self._style
        for opened in self._literal(state, style.item_open, spaced="items" in style.padded):
            for separated in self._write(opened, "" if is_first else ",", opened.at):
                yield from self._tagged(separated, style.item_close, spaced=False)

    def _tagged(self, state: _State, closer: str, *, spaced: bool) -> Iterator[_State]:
        style = self._style
        literals: dict[str, set[str]] = {}
        for type_, literal in style.types:
            literals.setdefault(literal, set()).add("number" if "integer" in type_ else type_)
        for literal in literals or [""]:
            for opened in self._literal(state, literal + style.value_open, spaced=spaced):
                for read in self._value(opened, literals.get(literal), closer):
                    yield from self._literal(read, closer, spaced="values" in style.padded)

    def _value(self, state: _State, types: set[str] | None, closer: str) -> Iterator[_State]:
        """A VALUE of one of these types, or of any."""
        style = self._style
        padded = state._replace(at=self._skip(state.at)) if "values" in style.padded else state
        piece, end = self._bracketed(padded.at)
        type_ = _TYPES.get(piece[:1], "number")
        is_own = (type_ == "string" and style.raw_strings) or (piece[:1] in "[{" and "tags" in style.values)
        if piece and not is_own and (types is None or type_ in types):
            yield from self._write(state, piece, end)
        if "tags" in style.values:
            if types is None or "array" in types:
                yield from self._list(padded, "[]", self._item, "items" in style.padded)
            if types is None or "object" in types:
                yield from self._object(padded)
        if style.raw_strings and (types is None or "string" in types):
            for string, end in self._raw(state.at, closer):
                trimmed = string.strip(WHITESPACE) if "strings" in style.padded else string
                for one in dict.fromkeys([string, trimmed]):
                    yield from self._write(state, encode_basestring(one), end)

    def _raw(self, at: int, closer: str) -> Iterator[tuple[str, int]]:
        """A raw string and the offset after it. Only a grammar in a string can spell its end and go on."""
        text, quote = self._text, self._style.quote
        start = at + len(quote)
        end = text.find(quote or closer, start) if text.startswith(quote, at) else -1
        while end >= 0 and (self._has_grammars or text.find(self._style.string_end, start, end) < 0):
            self._work_left -= (end - start) // 16
            yield text[start:end], end + len(quote)
            end = text.find(quote or closer, end + 1) if self._has_grammars else -1

    def _bracketed(self, at: int) -> tuple[str, int]:
        """A value in JSON, Python or bare JSON, as compact JSON (empty if there is none), and its end."""
        text, is_bare = self._text, "bare" in self._style.values
        pieces: list[str] = []
        brackets: list[str] = []
        while brackets or not pieces:
            at = self._skip(at) if brackets else at
            char = text[at : at + 1]
            is_key = brackets[-1:] == ["{"] and pieces[-1] in ("{", ",") and char != "}"
            if is_bare and is_key:
                end = text.find(":", at)
                piece = encode_basestring(self._unescape(text[at:end].rstrip(WHITESPACE)))
            elif char in ("[", "{") or (brackets and char in ("]", "}", ",", ":")):
                piece, end = char, at + 1
                brackets[len(brackets) - (char in "]}") :] = char if char in "[{" else ""
            elif match := _SCALAR.match(text, at):
                piece, end = _JSON_WORDS.get(match[0], match[0]), match.end()
                end = end if piece == match[0] or self._has_python_words(bool(brackets)) else -1
            elif is_bare:
                string, end = next(self._raw(at, ""), ("", -1))
                piece = encode_basestring(string)
            else:
                piece, end = self._quoted(at)
            if end < 0 or (pieces and pieces[-1][-1] not in "[{,:" and piece not in ("]", "}", ",", ":")):
                return "", at
            pieces.append(piece)
            at = end
        return "".join(pieces), at

    def _has_python_words(self, is_nested: bool) -> bool:
        style = self._style
        return "python" in style.values or (style.python_words and (not is_nested or "bare" in style.values))

    def _quoted(self, at: int) -> tuple[str, int]:
        if match := _QUOTED.match(self._text, at):
            for decode in (json.loads, ast.literal_eval)[: 1 + ("python" in self._style.values)]:
                try:
                    return encode_basestring(decode(match[0])), match.end()
                except (ValueError, SyntaxError):
                    continue
        return "", -1
