r"""Rewrites Pydantic's patterns, which are Rust's or Python's, as the ECMA-262 that a schema holds.

The three dialects agree on groups, alternatives and repeats. So a pattern is only cut into tokens: a
token for one character becomes a class (see `classes`), an anchor is spelled out, and the flags are applied
and dropped. Pydantic has compiled the pattern before, so it is well-formed.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache

from pydantic_core import SchemaValidator, core_schema

from outlines_structured.characters.charset import CharSet
from outlines_structured.characters.regex_scanner import PYTHON, RUST, Scanner

from .classes import covering, python_chars, rust_chars, write_char, write_class

_PYTHON_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_PORTABLE = re.compile(
    r"\\[!-/:-@\[-`{-~]|\[\^?(?:[A-Za-z0-9]-[A-Za-z0-9]|[\w !#$%'()*+,./:;=?@]|\\[.-])+-?\]"
)
"""The common escapes and classes, which mean the same in every dialect."""
_NOT_IN_CRLF = r"(?!(?<=\r)\n)"


@lru_cache(maxsize=1024)
def to_ecma(pattern: str | re.Pattern[str], engine: str) -> str:
    if isinstance(pattern, str) and engine != "python-re":
        return _Rust(pattern, RUST, "u").rewrite()
    compiled = re.compile(pattern)
    flags = "".join(letter for letter, flag in _PYTHON_FLAGS.items() if compiled.flags & flag)
    rewritten = _Python(compiled.pattern, PYTHON, flags).rewrite()
    return rewritten if _python_patterns_search() else f"^(?:{rewritten})"


@cache
def _python_patterns_search() -> bool:
    """Older versions of Pydantic match them at the start only."""
    validator = SchemaValidator(core_schema.str_schema(pattern="b", regex_engine="python-re"))
    return validator.isinstance_python("ab")


class _ToEcma(Scanner):
    def rewrite(self) -> str:
        """Up to the end of the pattern, or of the group that is open."""
        items: list[str] = []
        repeated = False
        while (token := self.token()) and token.lastgroup != "close":
            if token.lastgroup == "repeat" and items:
                # Rust repeats a repeat, where `a++` would be possessive.
                count = "".join(token[0].split()).replace("{,", "{0,")
                items[-1] = (f"(?:{items[-1]})" if repeated else items[-1]) + count
            elif token.lastgroup != "comment":
                items.append(self._item(token))
            repeated = token.lastgroup == "repeat"
        return "".join(items)

    def _item(self, token: re.Match[str]) -> str:
        match token.lastgroup:
            case "open" if token["end"] == ")":
                return ""
            case "open":
                return f"{'(?:' if token['end'] else '(' if token['name'] else token[0]}{self.rewrite()})"
            case "anchor":
                return self._anchor(token[0])
            case "reference":
                return f"(?:\\{token['number'] or re.compile(self.pattern).groupindex[token['referred']]})"
            case "bar":
                return "|"
            case "text":
                return "".join(map(self._literal, token[0]))
        atom = self.skip_class(token) if token.lastgroup == "klass" else token[0]
        if not self.flags & {"i", "x"} and _PORTABLE.fullmatch(atom):
            return atom
        return write_class(self._chars(atom))

    def _literal(self, char: str) -> str:
        has_cases = "i" in self.flags and char.lower() != char.upper()
        return write_class(self._chars(char)) if has_cases else write_char(ord(char))

    def _anchor(self, anchor: str) -> str:
        if anchor in "^$" and "m" in self.flags:
            breaks, tail = (r"\r\n", _NOT_IN_CRLF) if "R" in self.flags else (r"\n", "")
            return f"(?:(?{'<' if anchor == '^' else ''}![^{breaks}]){tail})"
        if anchor in ("^", r"\A"):
            return "^"
        if anchor in ("$", r"\z", r"\Z"):
            return "$"
        chars = self._chars(r"\w")
        word, maybe_word = write_class(chars), f"[{covering(chars)}]"
        after, not_after = f"(?<={word})", f"(?<!{maybe_word})"
        before, not_before = f"(?={word})", f"(?!{maybe_word})"
        start, end = not_after + before, after + not_before
        tests = {
            r"\b": f"{start}|{end}",
            r"\B": f"{after}{before}|{not_after}{not_before}",
            **dict.fromkeys((r"\<", r"\b{start}"), start),
            **dict.fromkeys((r"\>", r"\b{end}"), end),
            r"\b{start-half}": not_after,
            r"\b{end-half}": not_before,
        }
        return f"(?:{tests[anchor]})"

    def _chars(self, atom: str) -> CharSet:
        raise NotImplementedError


class _Rust(_ToEcma):
    def _chars(self, atom: str) -> CharSet:
        on = "".join(sorted(self.flags & set("isxR")))
        return rust_chars(f"(?{on}{'u' if 'u' in self.flags else '-u'}:{atom})")


class _Python(_ToEcma):
    def _chars(self, atom: str) -> CharSet:
        return python_chars(f"(?{''.join(sorted(self.flags & set('ais')))}:{atom})")

    def _anchor(self, anchor: str) -> str:
        if anchor == "$" and "m" not in self.flags:
            return r"\n?$" if self.at == len(self.pattern) else r"(?=\n?$)"
        if anchor == r"\B" and not re.match(anchor, ""):  # before Python 3.14
            return f"(?:(?!^$){super()._anchor(anchor)})"
        return super()._anchor(anchor)
