"""From the text of arguments to their JSON, while they are being written.

A text can be read in several ways: a raw `1` is a number or a string. Each way is a *candidate*, which
respells the text as compact JSON for a matcher of the schema, and is dropped when that refuses. The mask is a
respelling of that same grammar, so a text that it allows leaves a candidate. They are kept in their order of
preference, in which a string is the last resort. While only one is left, its JSON is certain and goes out.

A candidate has a stack of *steps* still to do. A step returns the ways to go on, each a list of further
steps. It returns no way if the text does not fit, and None if it must see more text.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from json.encoder import encode_basestring
from typing import Any, TypeAlias

from ..constraints import JsonSchema
from ..constraints.arguments import CLOSERS, WHITESPACE, ArgumentStyle
from ..constraints.schema_keywords import IN_STRING
from ..constraints.turns import GAP
from ..grammar.readers.arguments.compact import compact_schema
from ..grammar.readers.arguments.notations import PYTHON_WORDS
from ..interface import BaseBackend, ByteMatcher, CompiledGrammar
from ..interface.native import NativeBackend
from ..json_scanner import JsonScanner
from ..vocabulary import Vocabulary
from .patterns import UNDECIDED, match, skip_space, start_of_partial
from .strings import read_quoted

_Step: TypeAlias = tuple[Any, ...]
"""A method of the parser, and its arguments after the candidate."""
_Ways: TypeAlias = list[list[_Step]] | None

_SCALAR = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?|true|false|null|True|False|None")
_SCALAR_SO_FAR = re.compile(r"[-+.\w]{0,4400}\Z")
_JSON_WORDS = {python: word for word, python in PYTHON_WORDS.items()}
_TYPES = {'"': "string", "t": "boolean", "f": "boolean", "n": "null", "[": "array", "{": "object"}
_TIES_KEYS = re.compile(r"\$|Of$|^(if|not|enum|const)$|^depend|^unevaluated")
_DONE: _Ways = [[]]
_PASSES = 32
"""How often the text may be read over, in all."""
_MOST_AT_ONCE = 8
"""Later candidates rest until earlier ones are dropped."""


@cache
def byte_backend() -> BaseBackend:
    """It reads finished text, for which it needs no model's tokens."""
    backend: BaseBackend = NativeBackend(Vocabulary([bytes([byte]) for byte in range(256)], 256))
    return backend


@lru_cache(maxsize=256)
def _compiled(schema: JsonSchema) -> tuple[CompiledGrammar, bool]:
    """The grammar, and whether the value of one argument has no bearing on the others."""
    is_loose = not any(map(_TIES_KEYS.search, json.loads(schema.text).keys() - {"$defs", "$schema", "$id"}))
    return byte_backend().compile(compact_schema(schema)), is_loose


@dataclass(slots=True)
class _Candidate:
    steps: list[_Step]
    matcher: ByteMatcher
    json: list[str]
    """A piece for each step of the matcher. Both may be shared with better candidates, which add to them."""
    place: JsonScanner
    """Where its own pieces have led."""
    written: int = 0
    """How many of the pieces are this candidate's."""
    at: int = 0

    def fork(self) -> _Candidate:
        return replace(self, steps=self.steps.copy(), place=self.place.copy())

    def resume(self, waiting: Sequence[_Candidate]) -> None:
        """Undoes what better candidates wrote, in a copy if one of them is still alive."""
        if any(other.json is self.json for other in waiting):
            self.matcher, self.json = self.matcher.fork(), self.json.copy()
        if len(self.json) > self.written:
            self.matcher.rollback(len(self.json) - self.written)
            del self.json[self.written :]


class ArgumentsParser:
    """One of the patterns `closers` follows the arguments. The empty one is the end of the text."""

    def __init__(self, schema: JsonSchema, style: ArgumentStyle, closers: Sequence[str] = ("",)) -> None:
        self.settled = 0
        """How much of the text every candidate has passed. In the end, the length of the arguments."""
        self.is_done = False
        self._style, self._closers = style, closers
        compiled, self._is_loose = _compiled(schema)
        self._has_grammars = IN_STRING in schema.source_text()
        self._text = ""
        """From `settled` on."""
        self._is_last = False
        self._work_left = 100_000
        self._furthest = self._given = 0
        self._passed: set[int] = set()
        """Where a candidate has finished an argument."""
        matcher = compiled.matcher()
        assert isinstance(matcher, ByteMatcher)
        whole = (self._object, True) if style.key_close else (self._value, None, style.close)
        steps = [(self._end,), (self._literal, style.close), whole, (self._literal, style.open)]
        self._candidates = [_Candidate(steps, matcher, [], JsonScanner())]
        """The preferred one is the last."""

    def feed(self, text: str, *, is_last: bool = False) -> str:
        """The JSON that has become certain. Raises `ValueError` if no values fit."""
        self._text += text
        self._is_last = is_last
        self._work_left += _PASSES * (1 + len(text))
        self._advance()
        if not self._candidates:
            excerpt = self._text[self._furthest :][:40]
            raise ValueError(f"the arguments are unfinished or do not fit their schema, near {excerpt!r}")
        if len(self._candidates) > 1:
            return ""
        (candidate,) = self._candidates
        certain, self.is_done = "".join(candidate.json[self._given :]), not candidate.steps
        self.settled += candidate.at
        self._text, candidate.at, self._given = self._text[candidate.at :], 0, candidate.written
        self._furthest, self._passed = 0, set()
        return certain

    def _advance(self) -> None:
        pending = self._candidates
        waiting: list[_Candidate] = []
        while pending and len(waiting) < _MOST_AT_ONCE:
            candidate = pending.pop()
            candidate.resume(waiting)
            if not candidate.steps:
                pending = [candidate]
                break
            step, *arguments = candidate.steps[-1]
            start = candidate.at
            ways = step(candidate, *arguments)
            self._work_left -= 1 + (candidate.at - start) // 16
            if self._work_left < 0:
                raise ValueError("the arguments can be read in too many ways that do not fit their schema")
            self._furthest = max(self._furthest, candidate.at)
            if ways is None:
                waiting += [] if self._is_last else [candidate]
                continue
            candidate.steps.pop()
            for number, steps in reversed(list(enumerate(ways))):
                pending.append(candidate.fork() if number else candidate)
                pending[-1].steps += reversed(steps)
        self._candidates = pending + waiting[::-1]

    def _write(self, candidate: _Candidate, piece: str, at: int | None = None, space: str = "") -> _Ways:
        if data := piece.encode(errors="surrogatepass"):
            if candidate.matcher.accept_bytes(data) < len(data):
                return []
            candidate.place.feed(data)
            candidate.json.append(piece + space)
            candidate.written += 1
        candidate.at = candidate.at if at is None else at
        return _DONE

    def _sign(self, candidate: _Candidate, sign: str, at: int | None = None) -> _Ways:
        """A sign of JSON, spaced as `json.dumps` does."""
        return self._write(candidate, sign, at, " " if sign in (",", ":") else "")

    def _literal(self, candidate: _Candidate, literal: str, spaced: bool = False) -> _Ways:
        """With `spaced`, any whitespace may come before it in place of its own."""
        pattern = GAP + literal.lstrip(WHITESPACE) if spaced and literal.strip(WHITESPACE) else literal
        end = match(pattern, self._text, candidate.at)
        if end < 0:
            return None if end == UNDECIDED else []
        candidate.at = end
        return _DONE

    def _sees(self, patterns: Sequence[str], at: int) -> bool | None:
        """Whether one of them stands at an offset. None if that is not known yet."""
        ends = [match(pattern, self._text, at) for pattern in patterns]
        return max(ends) >= 0 or (None if UNDECIDED in ends and not self._is_last else False)

    def _end(self, candidate: _Candidate) -> _Ways:
        if not candidate.matcher.is_complete:
            return []
        visible = skip_space(self._text, candidate.at)
        if visible == len(self._text):
            return None if not self._is_last else _DONE if not all(map(str.strip, self._closers)) else []
        for closer in filter(None, self._closers):
            start = max(candidate.at, visible - len(closer) + len(closer.lstrip(WHITESPACE)))
            if (is_seen := self._sees([closer], start)) is not False:
                return self._write(candidate, "", start) if is_seen else None
        return []

    def _object(self, candidate: _Candidate, is_whole: bool) -> _Ways:
        return self._write(candidate, "{") and [[(self._members, True, is_whole)]]

    def _members(self, candidate: _Candidate, is_first: bool, is_whole: bool) -> _Ways:
        """One more argument, or else the end of the object."""
        style = self._style
        if is_whole and self._is_loose and not is_first:
            if (
                candidate.at in self._passed
            ):  # a better candidate has come here, and can do all that this one can
                return []
            self._passed.add(candidate.at)
        opening = [(self._literal, it, True) for it in ("" if is_first else style.separator, style.key_open)]
        comma = [] if is_first else [(self._sign, ",")]
        argument = [*opening, *comma, (self._key, style.key_close, 0), (self._members, False, is_whole)]
        return [argument, [(self._write, "}")]]

    def _key(self, candidate: _Candidate, closer: str, searched: int, is_nested: bool = False) -> _Ways:
        """A key and its value. Where no literal opens it, it may hold the colon that ends it."""
        style, text = self._style, self._text
        is_opened = bool(style.key_open) and not is_nested
        start = candidate.at if is_opened else skip_space(text, candidate.at)
        end = text.find(closer, start + searched)
        key = text[start : len(text) if end < 0 else end]
        if not is_opened and (key[:1] in tuple(CLOSERS) or "\n" in key.rstrip(WHITESPACE)):
            return []
        if searched and re.search(r'[",{}\[<]', key):
            return []
        if end < 0:
            return None
        chars = {escape: char for char, escape in style.key_escapes}
        name = re.sub("|".join(map(re.escape, chars)), lambda it: chars[it[0]], key) if chars else key
        piece = encode_basestring(name if is_opened else name.rstrip(WHITESPACE))
        value_close = style.value_close
        value_close += "" if style.after_closing_key is None else key + style.after_closing_key
        value = [] if is_nested else [(self._tagged, value_close, "keys" in style.padded)]
        own = [(self._write, piece), (self._sign, ":", end + len(closer)), *value]
        longer = [(self._key, closer, end + 1 - start, is_nested)]
        return [own, longer] if closer == ":" and not is_opened else [own]

    def _items(self, candidate: _Candidate, is_first: bool) -> _Ways:
        style = self._style
        opening = (self._literal, style.item_open, True)
        item = [opening, (self._sign, "" if is_first else ","), (self._tagged, style.item_close, False)]
        return [[*item, (self._items, False)], [(self._write, "]")]]

    def _tagged(self, candidate: _Candidate, closer: str, spaced: bool) -> _Ways:
        style = self._style
        literals: dict[str, set[str]] = {}
        for type_, literal in style.types:
            literals.setdefault(literal, set()).add("number" if "integer" in type_ else type_)
        return [
            [
                (self._literal, literal + style.value_open, spaced),
                (self._value, literals.get(literal), closer),
                (self._literal, closer, True),
            ]
            for literal in literals or [""]
        ]

    def _value(self, candidate: _Candidate, types: set[str] | None, closer: str) -> _Ways:
        """A VALUE of one of these types, or of any."""
        style = self._style
        ways: list[list[_Step]] = [[(self._token, len(candidate.place.path), types)]]
        if "tags" in style.values and (types is None or "array" in types):
            ways.append([(self._write, "["), (self._items, True)])
        if "tags" in style.values and (types is None or "object" in types):
            ways.append([(self._object, False)])
        if style.raw_strings and (types is None or "string" in types):
            ways.append([(self._raw, closer, False)])
            ways += [[(self._raw, closer, True)]] if "strings" in style.padded else []
        return ways

    def _token(self, candidate: _Candidate, depth: int, types: set[str] | None = None) -> _Ways:
        """Respells the next token of a value in JSON, Python or bare JSON, which began at this depth."""
        style, text, is_bare = self._style, self._text, "bare" in self._style.values
        is_nested = len(candidate.place.path) > depth
        at = skip_space(text, candidate.at) if is_nested or "values" in style.padded else candidate.at
        char = text[at : at + 1]
        if not char:
            return None
        is_sign = char in "[{" or (is_nested and char in "]},:")
        if candidate.place.start is not None and not is_sign:  # or `1 2` would become 12
            return []
        if is_bare and is_nested and candidate.place.in_key and char != "}":
            return [[(self._key, ":", 0, True), (self._token, depth)]]
        if not is_sign and char not in "\"'" and _SCALAR_SO_FAR.match(text, at) and not self._is_last:
            return None
        scalar = None if is_sign else _SCALAR.match(text, at)
        piece = char if is_sign else _JSON_WORDS.get(scalar[0], scalar[0]) if scalar else '"'
        type_ = _TYPES.get(piece[0], "number")
        is_own = (type_ == "string" and style.raw_strings) or (is_sign and "tags" in style.values)
        if not is_nested and (is_own or (types is not None and type_ not in types)):
            return []
        has_python = "python" in style.values
        ways: _Ways
        if is_sign:
            ways = self._sign(candidate, char, at + 1)
        elif scalar:
            takes_words = has_python or (style.python_words and (is_bare or not is_nested))
            ways = self._write(candidate, piece, scalar.end()) if piece == scalar[0] or takes_words else []
        elif is_bare:
            candidate.at, ways = at, [[(self._raw, "", False)]]
        elif char == '"' or (char == "'" and has_python):
            ways = self._write(candidate, '"', at + 1) and [[(self._quoted, char)]]
        else:
            return []
        return ways and [[*ways[0], (self._token, depth)]] if len(candidate.place.path) > depth else ways

    def _quoted(self, candidate: _Candidate, quote: str) -> _Ways:
        is_json = quote == '"' and "json" in self._style.values
        string, end, is_whole = read_quoted(self._text, candidate.at, quote, is_json=is_json)
        ways = self._write(candidate, encode_basestring(string)[1 : None if is_whole else -1], end)
        return ways if is_whole or not ways else None

    def _raw(self, candidate: _Candidate, closer: str, is_trimmed: bool) -> _Ways:
        """The start of a raw string, which says what ends it."""
        style = self._style
        opener, wrapped = style.wrapper or ("", "")
        is_wrapped = bool(opener) and self._sees([opener], candidate.at)
        has_margin = bool(style.margin) and self._sees([style.margin], candidate.at)
        if is_wrapped is None or has_margin is None:
            return None
        if is_trimmed and skip_space(self._text, candidate.at) == len(self._text):
            return None
        candidate.at = skip_space(self._text, candidate.at) if is_trimmed else candidate.at
        lead = opener if is_wrapped else style.margin if has_margin else style.quote
        own = wrapped if is_wrapped else style.quote  # the part of its end that belongs to the string
        end = style.quote or own + closer
        return [[(self._literal, lead), (self._write, '"'), (self._raw_text, end, own, is_trimmed, 0)]]

    def _raw_text(self, candidate: _Candidate, end: str, own: str, is_trimmed: bool, skipped: int) -> _Ways:
        style, text = self._style, self._text
        followers = [GAP + follower for follower in style.followers]
        found, is_end = text.find(end, candidate.at + skipped), None
        while found >= 0 and (is_end := not followers or self._sees(followers, found + len(end))) is False:
            found = text.find(end, found + 1)
        stop = found if found >= 0 else max(candidate.at, start_of_partial(text, [end]))
        string = text[candidate.at : stop]
        string = string.rstrip(WHITESPACE) if is_trimmed else string.removesuffix(style.margin)
        ways = self._write(candidate, encode_basestring(string)[1:-1], candidate.at + len(string))
        if not (ways and is_end):
            return ways and None
        finish = [(self._write, '"', stop + len(own))]
        further = [(self._raw_text, end, own, is_trimmed, stop + 1 - candidate.at)]
        return [finish, further] if self._has_grammars else [finish]  # only a grammar can spell its end
