r"""Cuts a regex into tokens, in the syntax of Python, of ECMA-262 or of Rust's `regex` crate.

A token is a match, and its `lastgroup` is its kind: `text`, `dot`, `escape`, `klass`, `anchor`, `reference`,
`repeat`, `bar`, `open`, `close` or `comment`. A repeat applies to the whole token before it. The scanner
follows groups and their flags, since `x` changes what is a token. It judges nothing: whatever is malformed
comes as tokens too, and what a token means is for the parser of its dialect.

A `klass` token is only the opening bracket. Its reader goes on with `take`, or with `skip_class`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import ConstraintError, error_in_text
from ..lazy import lazy

POSIX_CLASS = re.compile(r"\[:(?P<not>\^?)(?P<posix>[a-zA-Z]{2,}+):\]")

_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_NO_MATCH = "(?!)"
_SHARED = r"""
    (?P<open>\((?:\?(?: (?P<look><?[=!]) | (?P<atomic>>) | P?<(?P<name>[^>=!]++)>
                      | (?P<on>[a-zA-Z]*+)(?:-(?P<off>[a-zA-Z]++))?(?P<end>[:)]) ))?)
    | (?P<close>\)) | (?P<bar>\|) | (?P<klass>\[) | (?P<dot>\.)
    | (?P<text>[^\\^$.|?*+()\[{\ud800-\udfff]+(?![?*+{]) | .)
"""


@dataclass(frozen=True)
class Dialect:
    """The patterns of the tokens that differ. Each is compiled when it is first needed."""

    repeats: str
    anchors: str
    escapes: str
    """What follows the backslash, also in a class."""
    in_class: str
    """The pieces of a class, from its opening bracket on. `nested` opens another one."""
    references: str = _NO_MATCH
    comments: str = _NO_MATCH
    blanks: str = ""
    """What the flag `x` skips."""

    @lazy
    def token(self) -> re.Pattern[str]:
        return _compiled(
            rf"""(?P<repeat>{self.repeats}) | (?P<anchor>[$^] | {self.anchors}) | (?P<comment>{self.comments})
            | (?P<reference>{self.references}) | (?P<escape>{self.escape.pattern}) | {_SHARED}"""
        )

    @lazy
    def repeat(self) -> re.Pattern[str]:
        return _compiled(self.repeats)

    @lazy
    def escape(self) -> re.Pattern[str]:
        return _compiled(rf"\\(?:{self.escapes} | (?P<other>.))")


def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE | re.DOTALL)


PYTHON_PROPERTY = r"(?P<p>[pP])(?:\{(?P<caret>\^?)(?P<property>[\w=&: -]++)\}|(?P<category>[CLMNPSZ]))"
PYTHON = Dialect(
    repeats=r"(?:[*+?] | \{(?:[0-9]+|[0-9]*,[0-9]*)\})[?+]?",
    anchors=r"\\[AZzbB]",
    escapes=PYTHON_PROPERTY + r"| N\{[^}]*+\} | x\w{2} | u\w{4} | U\w{8} | [0-7]{3} | 0[0-7]?",
    in_class=r"\[\^?+\]?+(?:\\.|[^\]\\])*+ | (?P<close>\])",
    references=r"\\(?![0-7]{3})(?P<number>[1-9][0-9]?) | (?:\\k<|\(\?P=)(?P<referred>\w++)[>)]",
    comments=r"\(\?\#(?:\\.|[^)\\])*+\)?",
    blanks=r"(?:[ \t\n\r\v\f]++ | \#(?:\\.|[^\n\\])*+)*+",
)
r"""With the `\p{...}`, `(?<name>...)` and `\k<name>` that people bring from the other two."""

ECMA = Dialect(
    repeats=r"(?:(?P<sign>[*+?]) | \{(?P<low>[0-9]+)(?P<comma>,?)(?P<high>[0-9]*)\})(?P<mode>[?+]?)",
    anchors=r"\\[AZzbB]",
    escapes=r"""u(?P<lead>[dD][89abAB][0-9a-fA-F]{2})\\u(?P<trail>[dD][c-fC-F][0-9a-fA-F]{2})
        | (?P<hex>x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | [ux]\{[0-9a-fA-F]+\})
        | (?P<octal>[0-3][0-7]{0,2} | [4-7][0-7]?) | c(?P<control>[a-zA-Z])
        | (?P<property>[pP](?:\{[\w=& -]+\} | [CLMNPSZ]))""",
    in_class=rf"\[(?:\\.|{POSIX_CLASS.pattern}|[^\]\\])*+ | (?P<close>\])",
    references=r"\\(?P<number>[1-9][0-9]{0,8}) | (?:\\k<|\(\?P=)(?P<referred>[^<>()]*+)[>)]?",
)
"""With its web annex, and with what has one plain meaning in the other two."""

RUST = Dialect(
    repeats=r"(?:(?P<sign>[*+?]) | \{\s*+(?P<low>[0-9]*+)\s*+(?P<comma>,?)\s*+(?P<high>[0-9]*+)\s*+\})\??",
    anchors=r"\\b\{[a-z-]+\} | \\[AzbB<>]",
    escapes=r"""(?P<hex>[xuU]\{[0-9a-fA-F]{1,8}\} | x[0-9a-fA-F]{2} | u[0-9a-fA-F]{4} | U[0-9a-fA-F]{8})
        | (?P<property>[pP](?:\{[^}]++\} | [A-Za-z]))""",
    in_class=r"(?P<nested>\[\^?\]?) | (?P<close>\]) | \\. | .",
    blanks=r"(?:\s++ | \#[^\n]*+)*+",
)


class Scanner:
    def __init__(
        self, pattern: str, dialect: Dialect, flags: str = "", place: tuple[str, int] | None = None
    ) -> None:
        """`place` is a text that holds the pattern, with its offset there. Errors then point into that."""
        self.pattern = pattern
        self.at = 0
        self.flags = frozenset(flags)
        self.place = place or (pattern, 0)
        self._dialect = dialect
        self._outer_flags: list[frozenset[str]] = []

    @property
    def depth(self) -> int:
        """How many groups are open."""
        return len(self._outer_flags)

    def error(self, cause: str, offset: int | None = None) -> ConstraintError:
        text, start = self.place
        return error_in_text(text, start + (self.at if offset is None else offset), cause)

    def take(self, expected: re.Pattern[str]) -> re.Match[str] | None:
        found = expected.match(self.pattern, self.at)
        if found:
            self.at = found.end()
        return found

    def peek(self) -> str:
        """The next character that counts, or "" at the end."""
        if "x" in self.flags:
            self.take(_compiled(self._dialect.blanks))
        return self.pattern[self.at : self.at + 1]

    def token(self) -> re.Match[str] | None:
        """None at the end."""
        self.peek()
        token = self._dialect.token.match(self.pattern, self.at)
        if token and token.lastgroup == "text" and "x" in self.flags:  # blanks may stand before a repeat
            token = self._dialect.token.match(self.pattern, self.at, self.at + 1)
        if token is None:
            return None
        self.at = token.end()
        if token.lastgroup == "open":
            if token["end"] != ")":  # otherwise the flags hold until the enclosing group ends
                self._outer_flags.append(self.flags)
            if token["end"]:
                on = token["on"]
                self.flags = self.flags.union(on).difference(token["off"] or "", "a" if "u" in on else "")
        elif token.lastgroup == "close" and self._outer_flags:
            self.flags = self._outer_flags.pop()
        return token

    def tokens(self) -> Iterator[re.Match[str]]:
        """All that are left, without what is in the classes."""
        while token := self.token():
            if token.lastgroup == "klass":
                self.skip_class(token)
            yield token

    def skip_class(self, opening: re.Match[str]) -> str:
        """Moves to the end of a class, and gives all of its text."""
        self.at, depth, piece = opening.start(), 0, _compiled(self._dialect.in_class)
        while found := self.take(piece):
            depth += (found.lastgroup == "nested") - (found.lastgroup == "close")
            if found.lastgroup == "close" and depth <= 0:
                break
        return self.pattern[opening.start() : self.at]

    def counts(self, repeat: re.Match[str], largest: int) -> tuple[int, int | None]:
        """The least and the most of a repeat. Python's are left to `re`."""
        if repeat["sign"]:
            return _SIGNS[repeat["sign"]]
        low, high = repeat["low"], repeat["high"]
        if not low or (high and not repeat["comma"]):
            raise self.error("expected {n}, {m,} or {m,n}", repeat.start())
        if any(len(digits) > 20 or int(digits or 0) > largest for digits in (low, high)):
            raise self.error(f"a count may be at most {largest}", repeat.start())
        if high and int(high) < int(low):
            raise self.error("the counts are out of order", repeat.start())
        return int(low), int(high) if high else None if repeat["comma"] else int(low)
