"""The native engine in the shape of vLLM's `StructuredOutputBackend` and `StructuredOutputGrammar`.

An exception from a grammar would stop vLLM's engine for everyone. So a matcher that cannot go on offers
only an end token and then refuses it, which makes vLLM fail that one request.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from outlines_structured import (
    BaseBackend,
    Choice,
    CompiledGrammar,
    Constraint,
    JsonObject,
    JsonSchema,
    Matcher,
    MatcherError,
    Regex,
    Vocabulary,
    get_backend,
    grammar_constraint,
)

_log = logging.getLogger(__name__)


def compile_request(tokenizer: Any, vocab_size: int, kind: str, spec: str, config: Any) -> CompiledGrammar:
    """`kind` names a member of `StructuredOutputOptions`, and `config` is a `StructuredOutputsConfig`."""
    constraint = _read_request(kind, spec, compact=config.disable_any_whitespace)
    return _native(tokenizer, vocab_size).compile(constraint)


@lru_cache(maxsize=4)
def _native(tokenizer: Any, vocab_size: int) -> BaseBackend:
    # Only the tokenizer's own end token stops every request. Each request brings the others.
    inner = getattr(tokenizer, "mistral", tokenizer)
    backend: BaseBackend = get_backend(
        "native", inner, vocab_size=vocab_size, eos_token_ids=tokenizer.eos_token_id
    )
    return backend


def _read_request(kind: str, spec: str, *, compact: bool) -> Constraint:
    match kind:
        case "JSON":
            return JsonSchema(spec, whitespace="compact" if compact else "flexible")
        case "JSON_OBJECT":
            return JsonSchema({"type": "object"}, whitespace="compact") if compact else JsonObject()
        case "REGEX":
            return Regex(spec)
        case "CHOICE":
            return Choice(json.loads(spec))
    return grammar_constraint(spec)


class Backend:
    fallback_class: ClassVar[Any]
    """vLLM's own backend, for structural tags: those are xgrammar's own language."""

    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        self.vllm_config = vllm_config
        self.tokenizer = tokenizer
        self.vocab_size = vocab_size

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> Any:
        if request_type.name == "STRUCTURAL_TAG":
            return self._fallback.compile_grammar(request_type, grammar_spec, stop_token_ids)
        config = self.vllm_config.structured_outputs_config
        compiled = compile_request(self.tokenizer, self.vocab_size, request_type.name, grammar_spec, config)
        # vLLM decodes an answer after its prompt, and so keeps the first token's space.
        matcher = compiled.continuation_matcher()
        return Grammar(matcher, _native(self.tokenizer, self.vocab_size).vocabulary, stop_token_ids or ())

    def allocate_token_bitmask(self, max_num_seqs: int) -> Any:
        import torch

        return torch.full((max_num_seqs, (self.vocab_size + 31) // 32), -1, dtype=torch.int32)

    def destroy(self) -> None:
        _native.cache_clear()
        if "_fallback" in vars(self):
            self._fallback.destroy()

    @cached_property
    def _fallback(self) -> Any:
        return self.fallback_class(self.vllm_config, tokenizer=self.tokenizer, vocab_size=self.vocab_size)


class Grammar:
    """The request's own stop tokens count as end tokens, even the ones that spell text."""

    def __init__(self, matcher: Matcher, vocabulary: Vocabulary, stop_token_ids: Collection[int]) -> None:
        self._matcher = matcher
        self._ids = range(vocabulary.vocab_size)
        self._eos = vocabulary.eos_token_ids[0]
        self._stops = {id_ for id_ in stop_token_ids if id_ in self._ids} - {self._eos}

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        count = self._advance(tokens)
        if count == len(tokens) or self._matcher.is_terminated:
            return True
        self._matcher.rollback(count)
        return False

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        count = self._advance(tokens)
        self._matcher.rollback(count)
        return tokens[:count]

    def rollback(self, num_tokens: int) -> None:
        self._matcher.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        rows = bitmask.numpy()
        try:
            self._matcher.fill_bitmask(rows, batch_index)
            if self._stops:
                self._place_stops(rows[batch_index].view(np.uint32))
        except MatcherError as error:
            _log.error("A structured output cannot go on: %s", error)
            rows[batch_index] = 0
            rows[batch_index].view(np.uint32)[self._eos >> 5] = 1 << (self._eos & 31)

    def is_terminated(self) -> bool:
        return self._matcher.is_terminated

    def reset(self) -> None:
        self._matcher.reset()

    def _place_stops(self, words: Any) -> None:
        complete, removed = self._matcher.is_complete, False
        for token_id in self._stops:
            bit = 1 << (token_id & 31)
            if complete:
                words[token_id >> 5] |= bit
            elif words[token_id >> 5] & bit:
                words[token_id >> 5] ^= bit
                removed = True
        if removed and not words.any():
            raise MatcherError("every token that fits is one of the request's stop tokens")

    def _advance(self, tokens: Sequence[int]) -> int:
        """Accepts tokens up to the first that does not fit, or through the end token. Returns how many."""
        for count, token_id in enumerate(tokens):
            if self._matcher.is_terminated or token_id not in self._ids:
                return count
            try:
                if not self._matcher.accept_token(self._eos if token_id in self._stops else token_id):
                    return count
            except MatcherError as error:
                _log.error("A structured output cannot go on: %s", error)
                return count
        return len(tokens)
