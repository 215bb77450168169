"""SGLang's `BaseGrammarBackend` on the native engine."""

from __future__ import annotations

import logging
from typing import Any

from outlines_structured import BackendError, ConstraintError, Vocabulary, apply_bitmask
from outlines_structured.interface.native import NativeBackend

from ._adapter import Grammar, read_request
from ._host import SGLANG

_PACKAGE = "sglang.srt.constrained"
_BaseGrammar, _BaseBackend, _Invalid, _Stats = (
    SGLANG.find(f"{_PACKAGE}.base_grammar_backend", name)
    for name in ("BaseGrammarObject", "BaseGrammarBackend", "InvalidGrammarObject", "GrammarStats")
)
# SGLang keeps its handling of packed masks on each device here: pinned memory, copies and kernels.
_devices = SGLANG.find(f"{_PACKAGE}.xgrammar_backend", "XGrammarGrammarBackend")
_UNSUPPORTED = ("constrained_json_whitespace_pattern", "constrained_json_max_whitespace_cnt")


def create_backend(tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    _check_interface()
    serving = SGLANG.find("sglang.srt.runtime_context", "get_serving")()
    for name in _UNSUPPORTED:
        if getattr(serving, name) is not None:
            raise BackendError(
                f"outlines-structured has its own bound on whitespace; leave out --{name.replace('_', '-')}, "
                "or pass --constrained-json-disable-any-whitespace"
            )
    backend = Backend(tokenizer, vocab_size, eos_token_ids, serving.constrained_json_disable_any_whitespace)
    logging.getLogger("sglang.srt.plugins").info(
        "Structured outputs run on the native engine of outlines-structured"
    )
    if not serving.reasoning_parser:
        return backend
    # SGLang wraps only its built-in backends, and those only if it can tell where reasoning ends.
    parser = SGLANG.find("sglang.srt.parser.reasoning_parser", "ReasoningParser")(
        model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer
    )
    if not parser.detector.get_think_end_token_ids(tokenizer):
        return backend
    wrapper = SGLANG.find(f"{_PACKAGE}.reasoner_grammar_backend", "ReasonerGrammarBackend")
    return wrapper(backend, parser, tokenizer, enable_strict_thinking=serving.enable_strict_thinking)


class _Masks:
    @staticmethod
    def move_vocab_mask(vocab_mask: Any, device: Any) -> Any:
        return _devices.move_vocab_mask(vocab_mask, device)

    @staticmethod
    def apply_vocab_mask(logits: Any, vocab_mask: Any) -> None:
        if logits.is_cpu:
            if (masked := apply_bitmask(logits, vocab_mask)) is not logits:
                logits.copy_(masked)
        else:
            _devices.apply_vocab_mask(logits, vocab_mask)

    def allocate_vocab_mask(self, vocab_size: int, batch_size: int, device: Any) -> Any:
        return _devices.allocate_vocab_mask(vocab_size, batch_size, device)


class GrammarObject(Grammar, _Masks, _BaseGrammar):  # type: ignore[misc, valid-type]
    def copy(self) -> GrammarObject:
        fresh = super().copy()
        fresh.grammar_stats = _Stats(dispatch_type=self.grammar_stats.dispatch_type, is_cache_hit=True)
        return fresh


class Backend(_Masks, _BaseBackend):  # type: ignore[misc, valid-type]
    is_support_token_filter = True

    def __init__(
        self, tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None, compact: bool
    ) -> None:
        super().__init__()
        eos = sorted(eos_token_ids) if eos_token_ids else None
        self._native = NativeBackend(
            Vocabulary.from_tokenizer(tokenizer, vocab_size=vocab_size, eos_token_ids=eos)
        )
        self._compact = compact

    def dispatch_json(self, key_string: str) -> Any:
        return self._compile("json", key_string)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile("ebnf", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile("structural_tag", key_string)

    def set_token_filter(
        self,
        vocab_mask: Any,
        token_ids: list[int],
        batch_idx: int,
        is_allowed: bool = True,
        reset_vocab_mask: bool = True,
    ) -> None:
        _devices.set_token_filter(vocab_mask, token_ids, batch_idx, is_allowed, reset_vocab_mask)

    def _compile(self, kind: str, spec: str) -> Any:
        try:
            compiled = self._native.compile(read_request(kind, spec, compact=self._compact))
        except ConstraintError as error:
            return _Invalid(str(error))
        grammar = GrammarObject(compiled, self._native.vocabulary)
        grammar.grammar_stats = _Stats(dispatch_type=kind)
        return grammar


def _check_interface() -> None:
    for theirs, ours in ((_BaseGrammar, (Grammar, _Masks)), (_BaseBackend, (Backend,))):
        for class_ in ours:
            for name in vars(class_):
                if not name.startswith("_") and callable(method := getattr(class_, name)):
                    if not hasattr(theirs, name):
                        raise SGLANG.mismatch(f"it lacks {theirs.__name__}.{name}")
                    SGLANG.require_same_parameters(getattr(theirs, name), method)
