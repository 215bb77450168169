"""The one representation that every reader produces and the engine and the GBNF writer consume.

There are two levels. A *pattern* is a regular language over Unicode scalar values (no surrogates):
`Text`, `Chars`, `Seq`, `Alt`, `Repeat`, `And`, `Not`, `Ahead`, `Behind` and `Multiple`. A `Terminal`
turns a pattern into bytes. The *body* of a `Rule` is a regular expression over terminals and rules,
made of `Seq`, `Alt` and `Repeat`, in which a bare `Text` stands for a terminal. A body may instead
be a `Members`, as a whole.

Nodes compare by identity and are never changed once a reader returns. Share them freely: the
engine converts a node once. Only `Rule.body` may close a cycle. Readers need not prune: the engine
drops empty terminals and rules that cannot finish, and it deals with nullable ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol, TypeAlias

from ..characters.charset import MAX_CHAR as MAX_CHAR
from .meter import Meter

MAX_COUNT = 0xFFFF_FFFE
"""The largest bound of a `Repeat` or a `Members`."""
LONGEST_NAME = 200
"""A reader cuts a name to this length before it hands it on to many rules or terminals."""


@dataclass(slots=True, eq=False)
class Text:
    text: str


@dataclass(slots=True, eq=False)
class Chars:
    """One character out of inclusive ranges, which may overlap and come in any order."""

    ranges: Sequence[tuple[int, int]]


@dataclass(slots=True, eq=False)
class Seq:
    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class Alt:
    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class Repeat:
    """Counts cost nothing: they are never unrolled. `max` is None for no bound."""

    item: Node
    min: int = 0
    max: int | None = None


@dataclass(slots=True, eq=False)
class And:
    items: Sequence[Node]


@dataclass(slots=True, eq=False)
class Not:
    """Every text, of any length, that `item` does not match at this place."""

    item: Node


@dataclass(slots=True, eq=False)
class Ahead:
    """Matches nothing, where *all* the remaining text matches `item`.

    So `(?=x)` is `Ahead(Seq([x, ANYTHING]))`, `(?!x)` is `Ahead(Not(Seq([x, ANYTHING])))` and the end
    of the text is `Ahead(EMPTY)`.
    """

    item: Node


@dataclass(slots=True, eq=False)
class Behind:
    """Matches nothing, where *all* the text so far matches `item`. The mirror image of `Ahead`."""

    item: Node


@dataclass(slots=True, eq=False)
class Multiple:
    r"""The numerals `-?\d+(\.\d+)?` whose value is a multiple of `modulus / 10**scale`; modulus < 2**32."""

    modulus: int
    scale: int


@dataclass(slots=True, eq=False)
class TokenIds:
    """The whole pattern of a `TOKEN` terminal: inclusive ranges. An end-of-sequence id stands alone."""

    ranges: Sequence[tuple[int, int]]


class Encoding(IntEnum):
    """How a terminal writes its pattern, and what `Ahead` and `Behind` can see."""

    PLAIN = 0
    """UTF-8. Assertions see the terminal's own text alone."""

    JSON_STRING = 1
    """In double quotes, each character in any legal JSON spelling. Assertions see the decoded string."""

    IN_CONTEXT = 2
    """UTF-8. Assertions see the whole `Scope`, across terminals. The empty match does not count."""

    ESCAPED = 3
    """As `PLAIN`, but as the characters stand inside a JSON string."""

    ESCAPED_IN_CONTEXT = 4
    """As `IN_CONTEXT`, but as the characters stand inside a JSON string."""

    TOKEN = 5
    """One token, by its id and whatever its bytes. An end-of-sequence token ends the text."""


@dataclass(slots=True, eq=False)
class Terminal:
    """A pattern as a symbol of the grammar. `name` is for messages.

    A `distinct` terminal never takes a value that a distinct terminal already took in the same
    instance of the rule whose body names it. JSON strings compare by decoded value, plain numerals
    without an exponent by numeric value, and other plain texts by their bytes. It must not match
    the empty text. The engine withholds
    a terminal (a comma) when all that could follow it is used up; it looks no further than that, so
    the reader makes sure that enough values remain for whatever else the body demands.

    `max_tokens`, at least 1, bounds the tokens that hold any of the terminal's text. Whatever such a terminal
    has matched so far, it must be able to end there or after one more ASCII character.

    `runs_on` marks a terminal that can end in many places, such as free text. The engine then works out what
    can follow it, which it otherwise skips in a grammar with JSON so that schemas share their lexer states.
    """

    pattern: Node
    encoding: Encoding = Encoding.PLAIN
    name: str = ""
    distinct: bool = False
    max_tokens: int | None = None
    runs_on: bool = False


@dataclass(slots=True, eq=False)
class Member:
    """One key of an object, or one family of keys, with its value."""

    key: Text | Terminal | Rule
    value: Text | Terminal | Rule
    required: bool = False
    ordered: bool = False


@dataclass(slots=True, eq=False)
class Members:
    """`empty | open key colon value (comma key colon value)* close`, with between `min` and `max` members.

    Each of `named` comes at most once; its key is usually a `Text`, quotes included. Each of `others`
    comes any number of times, at least once if required; its key is a distinct terminal, which must
    exclude the named keys itself. Write that as `And([keys, Not(Alt([Text(name), ...]))])`: the engine
    has a fast path for it. The named members that are `ordered` keep their order among themselves, and
    precede the others. The rest of the named members may come anywhere.

    `supply` is how many different keys the optional `others` offer together; None means enough for `min`.
    """

    named: Sequence[Member]
    others: Sequence[Member]
    empty: Text | Terminal | Rule
    open: Text | Terminal | Rule
    colon: Text | Terminal | Rule
    comma: Text | Terminal | Rule
    close: Text | Terminal | Rule
    min: int = 0
    max: int | None = None
    supply: int | None = None


class Scope(IntEnum):
    """What the assertions of `IN_CONTEXT` terminals under a rule take for the whole text."""

    INHERITED = 0
    """The same as around the rule."""

    OWN = 1
    """The rule's own text. Directly within another rule that has such terminals, it is `INHERITED`."""

    NONE = 2
    """There are no such terminals, but for those in rules with their `OWN` scope. To the terminals around the
    rule it looks as if the text ended before it and began anew after it. JSON must stand in such a rule."""


@dataclass(slots=True, eq=False)
class Rule:
    name: str
    body: Node | Members = field(repr=False)
    scope: Scope = Scope.INHERITED
    converted: list[object] | None = field(default=None, init=False, repr=False)
    """A reader makes this a list if many grammars will share the rule. The engine keeps its copy there."""


Node: TypeAlias = (
    Text | Chars | Seq | Alt | Repeat | And | Not | Ahead | Behind | Multiple | TokenIds | Terminal | Rule
)

EMPTY = Seq(())
NOTHING = Alt(())
ANY_CHAR = Chars(((0, MAX_CHAR),))
ANYTHING = Repeat(ANY_CHAR)


@dataclass(slots=True, eq=False)
class Grammar:
    """`ignore` may come any number of times before, between and after the terminals, those of every scope."""

    start: Rule
    ignore: Sequence[Terminal] = ()
    notes: Sequence[str] = ()
    names_tokens: bool = False
    """Whether it holds a token, or a literal that a special token of some tokenizer could stand in."""


class Solver(Protocol):
    """Exact answers about patterns, which the engine lends to a reader. Past a limit: `LimitError`."""

    @property
    def meter(self) -> Meter:
        """The one count of a compile's work: the solver's, the readers', the writers' and the engine's."""

    def is_empty(self, pattern: Node) -> bool: ...

    def matches(self, pattern: Node, text: str) -> bool: ...

    def examples(self, pattern: Node, limit: int) -> list[str]:
        """`limit` different texts of the pattern, or all of them if it has fewer."""

    def automaton(self, pattern: Node, limit: int) -> list[tuple[bool, list[tuple[int, int, int]]]] | None:
        """A DFA without dead states, or None if it has more than `limit`. State 0 starts.

        A state is (whether it accepts, its edges as (first character, last character, target)).
        """
