"""Prints a plain grammar in the notation that llama.cpp and xgrammar both read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from outlines_structured.characters.charset import complement
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import Part

from .nodes import Tokens, fold, scalar_ranges

_CHOICE, _SEQUENCE, _ATOM = range(3)
_MAX_INLINE = 400
"""A longer part gets a rule of its own. That bounds the nesting, and the cost of a shared node."""

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\", '"': '\\"'}


class NegatedChars(ir.Chars):
    """The same characters, printed as the negation of all the others."""


class _Printed(NamedTuple):
    text: str
    binding: int


def write_ebnf(
    start: ir.Rule,
    write_tokens: Callable[[Tokens], str],
    write_class: Callable[[ir.Chars], str] | None = None,
) -> str:
    return _Writer(write_tokens, write_class or _write_class).write(start)


def write_count(repeat: ir.Repeat) -> str:
    short = {(0, None): "*", (1, None): "+", (0, 1): "?", (repeat.min, repeat.min): f"{{{repeat.min}}}"}
    return short.get((repeat.min, repeat.max)) or f"{{{repeat.min},{repeat.max or ''}}}"


class _Writer:
    def __init__(self, write_tokens: Callable[[Tokens], str], write_class: Callable[[ir.Chars], str]) -> None:
        self._write_tokens = write_tokens
        self._write_class = write_class
        self._pending: list[tuple[str, Part]] = []
        self._names: dict[str, str] = {}
        self._uses = Counter({"root": 1})
        self._lines: list[str] = []

    def write(self, start: ir.Rule) -> str:
        done: dict[Part, _Printed] = {start: _Printed("root", _ATOM)}
        self._pending.append(("root", start.body))
        rules = [f"{name} ::= {fold(body, self._print, done=done).text}\n" for name, body in self._pending]
        return "".join(rules + self._lines)

    def _print(self, node: Part, parts: list[_Printed]) -> _Printed:
        match node:
            case ir.Text():
                return _Printed('"' + "".join(escape(char) for char in node.text) + '"', _ATOM)
            case NegatedChars():
                others = complement(tuple(scalar_ranges(node.ranges)))
                return _Printed(f"[^{''.join(map(_write_range, others))}]", _ATOM)
            case ir.Chars():
                return _Printed(self._write_class(node), _ATOM)
            case Tokens():
                text = self._write_tokens(node)
                return _Printed(self._define(node.name, text) if len(text) > _MAX_INLINE else text, _ATOM)
            case ir.Seq():
                return _Printed(" ".join(self._inline(part, _SEQUENCE) for part in parts) or '""', _SEQUENCE)
            case ir.Alt():
                return _Printed(" | ".join(self._inline(part, _CHOICE) for part in parts), _CHOICE)
            case ir.Repeat():
                return _Printed(self._inline(parts[0], _ATOM) + write_count(node), _SEQUENCE)
            case ir.Terminal():
                return _Printed(self._define(node.name, parts[0].text), _ATOM)
        assert isinstance(node, ir.Rule), node
        self._pending.append((self._new_name(node.name), node.body))
        return _Printed(self._pending[-1][0], _ATOM)

    def _inline(self, part: _Printed, binding: int) -> str:
        if len(part.text) > _MAX_INLINE:
            return self._define("part", part.text)
        return part.text if part.binding >= binding else f"({part.text})"

    def _define(self, hint: str, body: str) -> str:
        if body not in self._names:
            self._names[body] = self._new_name(hint)
            self._lines.append(f"{self._names[body]} ::= {body}\n")
        return self._names[body]

    def _new_name(self, hint: str) -> str:
        # Stems hold no digit, so a numbered name is no other stem. xgrammar reads true and false as values.
        stem = re.sub("[^a-z]+", "-", hint[:40].lower()).strip("-") or "rule"
        stem = f"{stem}-rule" if stem in ("true", "false") else stem
        self._uses[stem] += 1
        return stem if self._uses[stem] == 1 else f"{stem}-{self._uses[stem]}"


def _write_class(chars: ir.Chars) -> str:
    return f"[{''.join(map(_write_range, scalar_ranges(chars.ranges)))}]"


def _write_range(chars: tuple[int, int]) -> str:
    return "-".join(escape(chr(code), special="[]^-") for code in dict.fromkeys(chars))


def escape(char: str, special: str = "") -> str:
    """Never `\\x`, after which xgrammar reads as many hex digits as it finds."""
    if char in _ESCAPES:
        return _ESCAPES[char]
    if char.isprintable() and char not in special:
        return char
    return f"\\u{ord(char):04x}" if char <= "\uffff" else f"\\U{ord(char):08x}"
