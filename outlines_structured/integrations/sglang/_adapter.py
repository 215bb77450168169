"""The native engine in the shape of SGLang's `BaseGrammarObject`, and its requests as constraints.

Nothing here imports SGLang. `_backend` joins it to SGLang's own classes.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Self

from outlines_structured import (
    CompiledGrammar,
    Constraint,
    MatcherError,
    Regex,
    StructuralTag,
    Vocabulary,
    grammar_constraint,
)

from .._masks import fill_dead_end, log_dead_end
from .._schemas import schema_constraint


def read_request(kind: str, spec: str, *, compact: bool) -> Constraint:
    match kind:
        case "json":
            return schema_constraint("true" if spec == "$$ANY$$" else spec, compact=compact)
        case "regex":
            return Regex(spec)
        case "structural_tag":
            return _read_tag(spec)
    return grammar_constraint(spec)


def _read_tag(text: str) -> StructuralTag:
    """SGLang writes null for a missing schema, and gives the older form an `at_least_one`."""
    try:
        tag = json.loads(text)
    except (ValueError, RecursionError):
        return StructuralTag(text)  # which names the place
    match tag:
        case {"structures": list(structures)} if all(isinstance(one, dict) for one in structures):
            tags = [
                {
                    "begin": one.get("begin"),
                    "content": {"type": "json_schema", "json_schema": one.get("schema")},
                    "end": one.get("end"),
                }
                for one in structures
            ]
            options = {key: tag[key] for key in ("triggers", "at_least_one") if key in tag}
            tag = {"format": {"type": "triggered_tags", "tags": tags, **options}}
    pending = [tag]
    while pending:
        match node := pending.pop():
            case list():
                pending += node
            case {"type": "json_schema" | "qwen_xml_parameter"} if node.get("json_schema") is None:
                node["json_schema"] = {}
            case dict():
                pending += (node.get(key) for key in ("format", "content", "elements", "tags", "rules"))
    return StructuralTag(tag if isinstance(tag, dict) else text)


class Grammar:
    def __init__(self, compiled: CompiledGrammar, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._compiled = compiled
        self.vocabulary = vocabulary
        # SGLang decodes an answer after its prompt, and so keeps the first token's space.
        self.matcher = compiled.continuation_matcher()
        self.current_token: int | None = None

    def copy(self) -> Self:
        """At the empty text, whatever this one has accepted."""
        return type(self)(self._compiled, self.vocabulary)

    def accept_token(self, token: int) -> None:
        if self.matcher.is_terminated:
            return
        if not self._accept(token):
            raise ValueError(f"the grammar does not allow token {token} here")  # SGLang catches only this
        self.current_token = token

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.matcher.is_terminated:
            return False
        for count, token in enumerate(tokens):
            if not self._accept(token):
                self.matcher.rollback(count)
                return False
        if tokens:
            self.current_token = tokens[-1]
        return True

    def rollback(self, k: int) -> None:
        self.matcher.rollback(k)

    def is_terminated(self) -> bool:
        return self.matcher.is_terminated

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        _fill(self, vocab_mask.numpy(), idx)

    @staticmethod
    def fill_vocab_mask_batched(entries: Iterable[tuple[int, Any]], vocab_mask: Any) -> None:
        rows = vocab_mask.numpy()
        for row, grammar in entries:
            if isinstance(grammar, Grammar):
                _fill(grammar, rows, row)
            else:  # inside SGLang's reasoning wrapper
                grammar.fill_vocab_mask(vocab_mask, row)

    def _accept(self, token: int) -> bool:
        try:
            return 0 <= token < self.vocabulary.vocab_size and self.matcher.accept_token(token)
        except MatcherError as error:
            log_dead_end(error)
            return False


def _fill(grammar: Grammar, rows: Any, row: int) -> None:
    try:
        grammar.matcher.fill_bitmask(rows, row)
    except MatcherError as error:
        fill_dead_end(rows[row], grammar.vocabulary.eos_token_ids[0], error)
