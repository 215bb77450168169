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

from .classes import covering, python_chars, rust_chars, write_char, write_class

_PYTHON_FLAGS = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
_SHARED_TOKENS = r"""
    | (?P<flags>\(\?(?P<on>[a-zA-Z]*)(?:-(?P<off>[a-zA-Z]*))?(?P<end>[:)]))
    | (?P<open>\((?:\?(?:<?[=!]|>|(?P<name>P?<[^>]+>)))?)
    | (?P<close>\)) | (?P<bar>\|) | (?P<atom>\\.|[.\[]) | (?P<literal>.)
"""
_RUST_TOKEN = re.compile(
    r"""(?P<repeat>(?:[*+?]|\{[\d\s,]+\})\??)
    | (?P<anchor>[$^]|\\b\{[a-z-]+\}|\\[AzbB<>])
    | (?P<escape>\\(?:[pPxuU]\{[^}]*\}|[pP].|x.{2}|u.{4}|U.{8}))"""
    + _SHARED_TOKENS,
    re.VERBOSE | re.DOTALL,
)
_PYTHON_TOKEN = re.compile(
    r"""(?P<repeat>(?:[*+?]|\{(?:[0-9]+|[0-9]*,[0-9]*)\})[?+]?)
    | (?P<anchor>[$^]|\\[AZzbB])
    | (?P<escape>\\(?:N\{[^}]*\}|x.{2}|u.{4}|U.{8}|[0-7]{3}|0[0-7]?)|\[\^?+\]?+(?:\\.|[^\]\\])*+\])
    | (?P<comment>\(\?\#[^)]*\)) | \\(?P<reference>[0-9]{1,2}) | \(\?P=(?P<named_reference>\w+)\)"""
    + _SHARED_TOKENS,
    re.VERBOSE | re.DOTALL,
)
_IN_RUST_CLASS = re.compile(r"(?P<open>\[\^?\]?)|(?P<close>\])|\\.|.", re.DOTALL)
_BLANK = re.compile(r"\s+|#[^\n]*")
_PORTABLE = re.compile(
    r"\\[!-/:-@\[-`{-~]|\[\^?(?:[A-Za-z0-9]-[A-Za-z0-9]|[\w !#$%'()*+,./:;=?@]|\\[.-])+-?\]"
)
"""The common escapes and classes, which mean the same in every dialect."""
_NOT_IN_CRLF = r"(?!(?<=\r)\n)"


@lru_cache(maxsize=1024)
def to_ecma(pattern: str | re.Pattern[str], engine: str) -> str:
    if isinstance(pattern, str) and engine != "python-re":
        return _Rust(pattern, frozenset("u")).rewrite()
    compiled = re.compile(pattern)
    flags = frozenset(letter for letter, flag in _PYTHON_FLAGS.items() if compiled.flags & flag)
    rewritten = _Python(compiled.pattern, flags).rewrite()
    return rewritten if _python_patterns_search() else f"^(?:{rewritten})"


@cache
def _python_patterns_search() -> bool:
    """Older versions of Pydantic match them at the start only."""
    validator = SchemaValidator(core_schema.str_schema(pattern="b", regex_engine="python-re"))
    return validator.isinstance_python("ab")


class _ToEcma:
    _token: re.Pattern[str]

    def __init__(self, pattern: str, flags: frozenset[str]) -> None:
        self._pattern = pattern
        self._flags = flags
        self._at = 0

    def rewrite(self) -> str:
        """Up to the end of the pattern, or of the group that is open."""
        items: list[str] = []
        repeated = False
        while self._at < len(self._pattern):
            if "x" in self._flags and (blank := _BLANK.match(self._pattern, self._at)):
                self._at = blank.end()
                continue
            token = self._token.match(self._pattern, self._at)
            assert token is not None
            self._at = token.end()
            if token.lastgroup == "close":
                break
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
            case "flags" | "open":
                return self._group(token)
            case "anchor":
                return self._anchor(token[0])
            case "reference":
                return f"(?:{token[0]})"
            case "named_reference":
                return f"(?:\\{re.compile(self._pattern).groupindex[token['named_reference']]})"
            case "bar":
                return "|"
            case "literal" if "i" not in self._flags or token[0].lower() == token[0].upper():
                return write_char(ord(token[0]))
        atom = self._rest_of_class(token.start()) if token[0] == "[" else token[0]
        if not self._flags & {"i", "x"} and _PORTABLE.fullmatch(atom):
            return atom
        return write_class(self._chars(atom))

    def _group(self, token: re.Match[str]) -> str:
        outer, on = self._flags, token["on"] or ""
        self._flags = outer.union(on).difference(token["off"] or "", "a" if "u" in on else "")
        if token["end"] == ")":  # the flags hold until the enclosing group ends
            return ""
        inside = self.rewrite()
        self._flags = outer
        return f"{'(?:' if token['flags'] else '(' if token['name'] else token[0]}{inside})"

    def _rest_of_class(self, start: int) -> str:
        """Only Rust's classes nest, and so are not one token."""
        depth = 0
        for part in _IN_RUST_CLASS.finditer(self._pattern, start):
            depth += bool(part["open"]) - bool(part["close"])
            self._at = part.end()
            if not depth:
                break
        return self._pattern[start : self._at]

    def _anchor(self, anchor: str) -> str:
        if anchor in "^$" and "m" in self._flags:
            breaks, tail = (r"\r\n", _NOT_IN_CRLF) if "R" in self._flags else (r"\n", "")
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
    _token = _RUST_TOKEN

    def _chars(self, atom: str) -> CharSet:
        on = "".join(sorted(self._flags & set("isxR")))
        return rust_chars(f"(?{on}{'u' if 'u' in self._flags else '-u'}:{atom})")


class _Python(_ToEcma):
    _token = _PYTHON_TOKEN

    def _chars(self, atom: str) -> CharSet:
        return python_chars(f"(?{''.join(sorted(self._flags & set('ais')))}:{atom})")

    def _anchor(self, anchor: str) -> str:
        if anchor == "$" and "m" not in self._flags:
            return r"\n?$" if self._at == len(self._pattern) else r"(?=\n?$)"
        if anchor == r"\B" and not re.match(anchor, ""):  # before Python 3.14
            return f"(?:(?!^$){super()._anchor(anchor)})"
        return super()._anchor(anchor)
