"""Hands outlines-core one regex, and follows the token index that it builds."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from outlines_structured.constraints import Constraint, Gbnf, JsonObject, JsonSchema, Lark, Regex
from outlines_structured.errors import ConstraintError
from outlines_structured.extras import import_extra
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import reachable
from outlines_structured.grammar.export.plain import InexpressibleError
from outlines_structured.grammar.export.plain.nodes import CycleError, Tokens
from outlines_structured.interface import Bitmask
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from .._wrapper import WrapperBackend, WrapperGrammar, WrapperMatcher, read_plain
from .cost import check_cost
from .text import write_regex

_MARK = b"\x01\x02\x02"
_FRAME = r"\x01(?:\x02\x02(?:{})$|)"
"""The engine's automaton is made for searching. This frame, entered by the mark, makes it match whole texts.

- Without the `$` it stops at its first match, and loses `gopher` in `go|gopher`.
- Without a mark it refuses a regex that can reach the `$` at once.
- Without the empty alternative, which matches early and so ends the search, it also builds the states for
  a match that starts at each later place: 2**40 of them for `.{1,40}`.
"""


class RegexBackend(WrapperBackend):
    """Regexes, choices and the schemas that a regex can express, run by outlines-core."""

    _name = "regex"

    def __init__(self, vocabulary: Vocabulary, *, limits: Limits | None = None) -> None:
        super().__init__(vocabulary, limits=limits)
        self._core = import_extra("outlines_core", "regex")
        ids = defaultdict(list)
        for token_id, token in enumerate(vocabulary.tokens):
            if token:
                ids[token].append(token_id)
        # The mark and the engine's one end token get ids past the end of ours.
        ids[_MARK].append(vocabulary.vocab_size)
        self._tokens = self._core.Vocabulary(vocabulary.vocab_size + 1, dict(ids))

    def _read(self, constraint: Constraint) -> ir.Grammar:
        if isinstance(constraint, Lark | Gbnf):
            raise InexpressibleError("it takes no Lark or GBNF grammars")
        grammar = read_plain(constraint, self.vocabulary, self.limits, for_regex=True)
        if isinstance(constraint, JsonObject):
            raise InexpressibleError("JSON mode nests without bound")
        return grammar

    def _compile_plain(self, grammar: ir.Grammar) -> WrapperGrammar:
        for node in reachable(grammar.start):
            if isinstance(node, Tokens):
                raise InexpressibleError(f"it matches only text, and not the token {node.name}")
        try:
            check_cost(grammar.start, self.vocabulary.vocab_size, self.limits)
        except CycleError:
            raise InexpressibleError(
                "it nests without bound, through a recursive $ref or a value that has no type, items or "
                "additionalProperties to hold it"
            ) from None
        try:
            index = self._core.Index(_FRAME.format(write_regex(grammar.start)), self._tokens)
        except ValueError as error:
            raise InexpressibleError(f"outlines-core says: {str(error)[:300]}") from error
        return _Grammar(self.vocabulary, index, tuple(grammar.notes))

    def _compile_unchecked(self, schema: JsonSchema) -> WrapperGrammar:
        blanks = "" if schema.whitespace == "compact" else None
        try:
            regex = Regex(f"(?a){self._core.json_schema.build_regex_from_schema(schema.text, blanks)}")
            grammar = self._read(regex)
        except (ConstraintError, TypeError, ValueError) as error:
            raise InexpressibleError(str(error)) from error
        return self._compile_plain(grammar)


class _Grammar(WrapperGrammar):
    def __init__(self, vocabulary: Vocabulary, index: Any, notes: tuple[str, ...]) -> None:
        self.notes = notes
        super().__init__(vocabulary)
        self.index = index
        self._masks: dict[int, Bitmask] = {}

    def continuation_matcher(self) -> _Matcher:
        start = self.index.get_next_state(self.index.get_initial_state(), self.vocabulary.vocab_size)
        return _Matcher(self, start)

    def mask(self, state: int) -> Bitmask:
        if state not in self._masks:
            words = (self.vocabulary.vocab_size + 31) // 32
            allowed = np.zeros(32 * (words + 1), dtype=np.bool_)
            allowed[self.index.get_allowed_tokens(state) or []] = True
            self._masks[state] = np.packbits(allowed, bitorder="little").view(np.int32)[:words]
        return self._masks[state]


class _Matcher(WrapperMatcher):
    def __init__(self, grammar: _Grammar, start: int) -> None:
        super().__init__(grammar.vocabulary)
        self._grammar = grammar
        self._states = [start]

    def unshare(self) -> None:
        super().unshare()
        self._states = self._states.copy()

    @property
    def is_complete(self) -> bool:
        return bool(self._grammar.index.is_final_state(self._states[-1]))

    def _fill(self, bitmask: Bitmask, row: int) -> None:
        bitmask[row] = self._grammar.mask(self._states[-1])

    def _advance(self, token_id: int) -> bool:
        state = self._grammar.index.get_next_state(self._states[-1], token_id)
        if state is not None:
            self._states.append(state)
        return state is not None

    def _retreat(self, count: int) -> None:
        del self._states[-count:]
