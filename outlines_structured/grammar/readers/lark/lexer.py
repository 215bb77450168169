"""Writes the behaviour of llguidance's lexer into a grammar.

That lexer runs all the lexemes that the parser expects side by side, and never goes back. It stops at the
first match of a lazy one, and otherwise only when none can take the next character. So where a lexeme may end
depends on its *rivals*, the lexemes that are expected along with it:

    a lazy rival L      bars the texts that begin with a match of L
    any rival R         bars an end at which the text and the next character begin a match of R
    the ignored text    bars its own matches, but for a lazy lexeme

The state and the context of the `Product` are both a set of expected lexemes, cut down to those that are a
rival of another. Ignored text is one more lexeme, expected after a lexeme wherever another one can follow.
Lexemes that are expected by two different parses of the text so far do not meet, which allows more splits.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from outlines_structured.characters import charset
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import body_of
from outlines_structured.grammar.build import alt, repeat, seq
from outlines_structured.grammar.meter import NODE_COST, Meter

from .prefixes import SOMETHING, Prefixes
from .product import NULLABLE, FirstSets, Paths, Product, then

_SPARE_COPIES = 1000


class _TooManyCopies(Exception):
    pass


class Lexer(Product):
    def __init__(
        self, start: ir.Rule, skip: ir.Terminal | None, prefixes: Prefixes, solver: ir.Solver, meter: Meter
    ) -> None:
        super().__init__(meter)
        self.notes: list[str] = []
        self._start = start
        self._prefixes = prefixes
        self._solver = solver
        self._first = FirstSets(start, meter)
        terminals = {bit: leaf for leaf, bit in self._first.bits.items() if isinstance(leaf, ir.Terminal)}
        self._own = sum(terminals)
        self._lexemes = {bit: leaf for bit, leaf in terminals.items() if leaf.encoding != ir.Encoding.TOKEN}
        self._skip = 0 if skip is None else 2 << len(self._first.bits)
        if skip:
            self._lexemes[self._skip] = skip
        self._has_parts = len(terminals) < len(self._first.bits)
        self._most_skips: int | None = None
        self._lazy = 0
        self._shadowed = 0
        """The lexemes that share a text with what is ignored."""
        self._tracked = self._skip
        self._most_copies: int | None = 4 * len(self._first.rules) + _SPARE_COPIES
        self._rivals: dict[int, int] = {}
        self._outruns: dict[int, int] = {}
        """Of a lexeme's rivals, those that can go on where it would end."""
        self._troubles: dict[int, int] = {}
        """The lexemes of which each is a rival."""
        self._terminals: dict[tuple[int, int], ir.Node] = {}
        self._goes_on = {rule: self._after_itself(rule) for rule in self._first.rules}

    def grammar(
        self,
        lazy: set[ir.Terminal],
        unhurried: set[ir.Terminal],
        *,
        greedy: bool,
        skips_first: bool,
        skips_once: bool,
    ) -> ir.Rule:
        self._lazy = sum(bit for bit, lexeme in self._lexemes.items() if lexeme in lazy)
        self._most_skips = 1 if skips_once else None
        self._find_rivals(greedy, lazy | unhurried)
        try:
            return self._rewritten(skips_first)
        except _TooManyCopies:
            self.notes.append("a lexeme may end where another could go on, since the grammar is large")
        Product.__init__(self, self.meter)
        self._tracked &= self._lazy | self._skip
        self._most_copies = None
        return self._rewritten(skips_first)

    def _rewritten(self, skips_first: bool) -> ir.Rule:
        expected = self.before(self._start, 0) & ~(0 if skips_first else self._skip)
        paths = self.run(self._start, self._start.name, expected, 0)
        return ir.Rule(self._start.name, ir.Seq([self._skipped(expected), alt(paths.values())]))

    def _after_itself(self, rule: ir.Rule) -> int:
        """A left-recursive rule is a loop, whose next turn is expected wherever the rule ends."""
        body, after = body_of(rule), 0
        for option in body.items if isinstance(body, ir.Alt) else [body]:
            if isinstance(option, ir.Seq) and option.items and option.items[0] is rule:
                after |= self._first.of(seq(option.items[1:]))
        return after | self._skip * bool(after & self._own)

    def before(self, node: ir.Node, context: int) -> int:
        first = self._first.of(node)
        return then(first, context) & self._tracked | self._skip * bool(first & self._own)

    def rule(self, rule: ir.Rule, state: int, context: int) -> Paths:
        if self._most_copies is not None and len(self.copies) > self._most_copies:
            raise _TooManyCopies
        first = self._first.of(rule)
        if not first & NULLABLE:
            state = sum(bit for bit in _each(state) if self._troubles.get(bit, 0) & first)
        return super().rule(rule, state, context | self._goes_on.get(rule, 0) & self._tracked)

    def leaf(self, leaf: ir.Node, state: int, context: int) -> Paths:
        bit = self._first.bits[leaf]
        node = self._terminal(bit, state) if bit in self._lexemes else leaf
        return {context: seq([node, self._skipped(context)])}

    def _skipped(self, expected: int) -> ir.Node:
        if not expected & self._skip:
            return ir.EMPTY
        return repeat(self._terminal(self._skip, expected), 0, self._most_skips)

    def _terminal(self, bit: int, expected: int) -> ir.Node:
        key = bit, self._rivals.get(bit, 0) & (expected | bit)
        if key not in self._terminals:
            lexeme, prefixes = self._lexemes[bit], self._prefixes
            rivals = [self._lexemes[rival].pattern for rival in _each(key[1] & self._outruns.get(bit, 0))]
            barred = [prefixes.short_of(prefixes.of(rival)) for rival in rivals]
            more = SOMETHING if bit & self._lazy else ir.ANYTHING
            barred += [ir.Seq([self._lexemes[rival].pattern, more]) for rival in _each(key[1] & self._lazy)]
            if key[1] & self._skip and bit & self._shadowed:
                barred.append(self._lexemes[self._skip].pattern)
            self._terminals[key] = replace(
                lexeme,
                pattern=ir.And([lexeme.pattern, ir.Not(alt(barred))]) if barred else lexeme.pattern,
                encoding=ir.Encoding.IN_CONTEXT if rivals else ir.Encoding.PLAIN,
                runs_on=self._has_parts,
            )
        return self._terminals[key]

    def _find_rivals(self, greedy: bool, not_greedy: set[ir.Terminal]) -> None:
        """Keeps only the rivals that make a difference, given what can follow each lexeme."""
        prefixes, lexemes = self._prefixes, sum(self._lexemes)
        follows = self._follows()
        together = dict.fromkeys(self._lexemes, 0)
        sets = {after for bit, after in follows.items() if bit != self._skip}
        for expected in {*sets, self._first.of(self._start) | self._skip}:
            self.meter.charge(expected.bit_count() * 4)
            for bit in _each(expected & lexemes):
                together[bit] |= expected & lexemes
        openers: dict[charset.CharSet, int] = {}
        for bit, lexeme in self._lexemes.items():
            chars = prefixes.first_chars(lexeme.pattern)
            openers[chars] = openers.get(chars, 0) | bit
        self.meter.charge(len(openers) * (len(openers) + len(self._lexemes)) * 4)
        alike = {a: sum(bits for b, bits in openers.items() if charset.overlap(a, b)) for a in openers}
        for bit, lexeme in self._lexemes.items():
            after = follows.get(bit, 0)
            following = charset.normalize(
                run for chars, bits in openers.items() if bits & after for run in chars
            )
            is_greedy = bool(greedy and following and lexeme not in not_greedy)
            near = alike[prefixes.first_chars(lexeme.pattern)] & (together[bit] | bit)
            outrun = rivals = 0
            for rival in _each(near if is_greedy else near & self._lazy):
                self.meter.charge(4)
                pattern = self._lexemes[rival].pattern
                if is_greedy and self._can_outrun(pattern, lexeme.pattern, following):
                    outrun |= rival
                if rival & self._lazy and self._meet(lexeme.pattern, ir.Seq([pattern, ir.ANYTHING])):
                    rivals |= rival
            if near & self._skip and not bit & (self._lazy | self._skip):
                is_shadowed = self._meet(lexeme.pattern, self._lexemes[self._skip].pattern)
                self._shadowed |= bit * is_shadowed
                rivals |= self._skip * is_shadowed
            self._rivals[bit], self._outruns[bit] = rivals | outrun, outrun
            for rival in _each((rivals | outrun) & ~bit):
                self._tracked |= rival
                self._troubles[rival] = self._troubles.get(rival, 0) | bit

    def _meet(self, one: ir.Node, other: ir.Node) -> bool:
        self.meter.charge(5 * NODE_COST)
        return not self._solver.is_empty(ir.And([one, other]))

    def _can_outrun(self, rival: ir.Node, pattern: ir.Node, following: charset.CharSet) -> bool:
        if isinstance(rival, ir.Text) and isinstance(pattern, ir.Text):
            rest = rival.text[len(pattern.text) :] if rival.text.startswith(pattern.text) else ""
            return charset.overlap(charset.of(rest[:1]), following)
        if not charset.overlap(self._prefixes.alphabet(rival), following):
            return False
        if not self._meet(rival, ir.Seq([pattern, ir.Chars(following), ir.ANYTHING])):
            return False
        # A name goes on wherever a keyword would.
        return rival is pattern or not self._prefixes.includes(pattern, self._prefixes.of(rival))

    def _follows(self) -> dict[int, int]:
        """With the ignored text."""
        follows = self._first.follows()
        found = {
            bit: follows[leaf] | self._skip * bool(follows[leaf] & self._own)
            for leaf, bit in self._first.bits.items()
        }
        return found | ({self._skip: self._own | self._skip} if self._skip else {})


def _each(leaves: int) -> Iterator[int]:
    while leaves:
        yield (lowest := leaves & -leaves)
        leaves ^= lowest
