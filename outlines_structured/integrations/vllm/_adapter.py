"""The native engine in the shape of vLLM's `StructuredOutputBackend` and `StructuredOutputGrammar`.

vLLM calls a grammar several times for each request, step and draft, and the engine's own work is about a
microsecond. So those methods do little else.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Hashable, Sequence
from threading import Lock
from typing import Any
from weakref import WeakValueDictionary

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
    StructuralTag,
    Vocabulary,
    grammar_constraint,
)
from outlines_structured.interface.native import NativeBackend

from .._masks import fill_dead_end, log_dead_end
from .._schemas import schema_constraint

_backends: dict[Hashable, BaseBackend] = {}
_MOST_BACKENDS = 4  # a front end is never told that its engine has ended
_backends_lock = Lock()
_compiling: WeakValueDictionary[str, Lock] = WeakValueDictionary()


def compile_request(tokenizer: Any, vocab_size: int, kind: str, spec: str, config: Any) -> CompiledGrammar:
    """`kind` names a member of `StructuredOutputOptions`, and `config` is a `StructuredOutputsConfig`."""
    constraint = _read_request(kind, spec, compact=config.disable_any_whitespace)
    backend = _native(tokenizer, vocab_size)
    # The samples of one request reach vLLM's threads together. All but the first find it in the cache.
    with _compiling.setdefault(spec, Lock()):
        return backend.compile(constraint)


def _native(tokenizer: Any, vocab_size: int) -> BaseBackend:
    # The front end has a shallow copy of the engine's tokenizer. In one process they share a backend.
    key = getattr(tokenizer, "_tokenizer", tokenizer), vocab_size, tokenizer.eos_token_id
    with _backends_lock:
        if key not in _backends:
            if len(_backends) >= _MOST_BACKENDS:
                del _backends[next(iter(_backends))]
            # Only the tokenizer's own end token stops every request. Each request brings the others.
            inner = getattr(tokenizer, "mistral", tokenizer)
            _backends[key] = NativeBackend(
                Vocabulary.from_tokenizer(inner, vocab_size=vocab_size, eos_token_ids=tokenizer.eos_token_id)
            )
        return _backends[key]


def _read_request(kind: str, spec: str, *, compact: bool) -> Constraint:
    match kind:
        case "JSON":
            return schema_constraint(spec, compact=compact)
        case "JSON_OBJECT":
            return JsonSchema({"type": "object"}, whitespace="compact") if compact else JsonObject()
        case "REGEX":
            return Regex(spec)
        case "CHOICE":
            return Choice(json.loads(spec))
        case "STRUCTURAL_TAG":
            return StructuralTag(spec)
    return grammar_constraint(spec)


class Backend:
    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        self.vllm_config = vllm_config
        self.tokenizer = tokenizer
        self.vocab_size = vocab_size

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: set[int] | None = None
    ) -> Grammar:
        config = self.vllm_config.structured_outputs_config
        compiled = compile_request(self.tokenizer, self.vocab_size, request_type.name, grammar_spec, config)
        # vLLM decodes an answer after its prompt, and so keeps the first token's space.
        matcher = compiled.continuation_matcher()
        return Grammar(matcher, _native(self.tokenizer, self.vocab_size).vocabulary, stop_token_ids or ())

    def allocate_token_bitmask(self, max_num_seqs: int) -> Any:
        import torch

        return torch.full((max_num_seqs, (self.vocab_size + 31) // 32), -1, dtype=torch.int32)

    def destroy(self) -> None:
        with _backends_lock:
            _backends.clear()


class Grammar:
    """The request's own stop tokens count as end tokens, even the ones that spell text.

    One may also come as the last token of the grammar's own text, as when a tag ends with it.
    """

    __slots__ = ("_bitmask", "_ended", "_eos", "_matcher", "_rows", "_size", "_stops", "_words")

    def __init__(self, matcher: Matcher, vocabulary: Vocabulary, stop_token_ids: Collection[int]) -> None:
        self._matcher = matcher
        self._size = vocabulary.vocab_size
        self._eos = vocabulary.eos_token_ids[0]
        self._stops = {
            id_: (id_ >> 5, 1 << (id_ & 31), not vocabulary.tokens[id_])
            for id_ in stop_token_ids
            if 0 <= id_ < self._size and id_ != self._eos
        }
        """For each, its word and its bit in a mask, and whether it is a special token."""
        self._ended = False
        self._bitmask = None

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        count = self._advance(tokens)
        if count == len(tokens) or self._ended:
            return True
        self.rollback(count)
        return False

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        count = self._advance(tokens)
        self.rollback(count)
        return tokens[:count]

    def rollback(self, num_tokens: int) -> None:
        if num_tokens:
            self._matcher.rollback(num_tokens)
            self._ended = False

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        if bitmask is not self._bitmask:  # vLLM keeps one, and a view of it takes longer than a mask
            self._bitmask, self._rows = bitmask, bitmask.numpy()
            self._words = memoryview(self._rows.view("uint32"))
        try:
            self._matcher.fill_bitmask(self._rows, batch_index)
            if self._stops:
                self._place_stops(batch_index)
        except MatcherError as error:
            fill_dead_end(self._rows[batch_index], self._eos, error)

    def is_terminated(self) -> bool:
        return self._ended

    def reset(self) -> None:
        self._matcher.reset()
        self._ended = False

    def _place_stops(self, row: int) -> None:
        words, removed = self._words, False
        complete = words[row, self._eos >> 5] >> (self._eos & 31) & 1
        for token_id, (word, bit, _) in self._stops.items():
            if complete:
                words[row, word] |= bit
            elif words[row, word] & bit and not self._completes(token_id):
                words[row, word] ^= bit
                removed = True
        if removed and not self._rows[row].any():
            raise MatcherError("every token that fits is one of the request's stop tokens")

    def _completes(self, stop_token_id: int) -> bool:
        """vLLM cuts a stop token from the text, so one that spells text would leave it unfinished."""
        is_special = self._stops[stop_token_id][2]
        return is_special and self._matcher.validate_tokens([stop_token_id, self._eos]) == 2

    def _advance(self, tokens: Sequence[int]) -> int:
        """Accepts tokens up to the first that does not fit, or through the end token. Returns how many."""
        count, matcher = 0, self._matcher
        if self._ended:
            return 0
        try:
            for token_id in tokens:
                if token_id == self._eos or token_id in self._stops:
                    self._ended = matcher.accept_token(self._eos) or (
                        token_id != self._eos and self._completes(token_id) and matcher.accept_token(token_id)
                    )
                    return count + self._ended
                if not (0 <= token_id < self._size and matcher.accept_token(token_id)):
                    break
                count += 1
        except MatcherError as error:
            log_dead_end(error)
        return count
