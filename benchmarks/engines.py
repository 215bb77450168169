"""Each engine behind one interface, called in the quickest way that it offers to Python."""

import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

import outlines_structured as ost


class Cursor(NamedTuple):
    """The calls of one matcher. They are bound ahead, so that a timing holds no wrapper of ours."""

    fill: Callable[[], object]
    accept: Callable[[int], object]
    is_complete: Callable[[], bool] | None = None
    """For an engine whose masks have no end-of-sequence token."""


class Engine(ABC):
    """Making one is the engine's set-up for a tokenizer. Masks go to `bitmask`."""

    modules: ClassVar[tuple[str, ...]]
    """To import before anything is timed."""

    def __init__(self, tokenizer: Any) -> None:
        self.bitmask = np.zeros((1, (len(tokenizer) + 31) // 32), np.int32)

    @abstractmethod
    def compile(self, kind: str, source: str) -> Any:
        """Raises for what the engine does not take. The kind "json_object" has no source."""

    @abstractmethod
    def start(self, compiled: Any) -> Cursor: ...


class Native(Engine):
    modules = ("outlines_structured.backends.native",)

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.backend: Any = ost.get_backend("native", tokenizer)

    def compile(self, kind: str, source: str) -> Any:
        if kind == "json_object":
            return self.backend.compile(ost.JsonObject())
        constraint = {"json_schema": ost.JsonSchema, "regex": ost.Regex, "lark": ost.Lark, "gbnf": ost.Gbnf}
        return self.backend.compile(constraint[kind](source))

    def start(self, compiled: Any) -> Cursor:
        matcher = compiled.matcher()
        return Cursor(partial(matcher.fill_bitmask, self.bitmask), matcher.accept_token)


class Precomputed(Native):
    """Another backend precomputes and saves; this one loads. Compile time and memory cover both."""

    def compile(self, kind: str, source: str) -> Any:
        compiled = super().compile(kind, source)
        compiled.precompute()
        with tempfile.TemporaryDirectory() as folder:
            compiled.save(Path(folder, "grammar"))
            loader: Any = ost.get_backend("native", self.backend.vocabulary)
            return loader.load(Path(folder, "grammar"))


class LLGuidance(Engine):
    modules = ("llguidance", "llguidance.hf")

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.api = import_module("llguidance")
        self.tokenizer = import_module("llguidance.hf").from_tokenizer(tokenizer)
        # With its default limit it gives up on the grammars of some programming languages.
        self.limits = self.api.LLParserLimits(step_max_items=10_000_000)

    def compile(self, kind: str, source: str) -> Any:
        kind, source = _as_schema(kind, source)
        grammar = self.api.grammar_from(kind, source)
        matcher = self.api.LLMatcher(self.tokenizer, grammar, log_level=0, limits=self.limits)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def start(self, compiled: Any) -> Cursor:
        # Unlike a new matcher, one that is reset keeps the lexer states that it has built.
        compiled.reset()
        fill = partial(compiled.unsafe_compute_mask_ptr, self.bitmask.ctypes.data, self.bitmask.nbytes)
        return Cursor(fill, compiled.consume_token)


class XGrammar(Engine):
    modules = ("torch", "xgrammar")
    lazy = False

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.api = import_module("xgrammar")
        self.tensor = import_module("torch").from_numpy(self.bitmask)
        info = self.api.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer))
        self.compiler = self.api.GrammarCompiler(
            info, max_threads=1, cache_limit_bytes=1 << 30, enable_dynamic_compilation=self.lazy
        )

    def compile(self, kind: str, source: str) -> Any:
        kind, source = _as_schema(kind, source)
        if kind == "json_schema":
            return self.compiler.compile_json_schema(source, strict_mode=False)
        return getattr(self.compiler, "compile_grammar" if kind == "gbnf" else f"compile_{kind}")(source)

    def start(self, compiled: Any) -> Cursor:
        matcher = self.api.GrammarMatcher(compiled)
        return Cursor(partial(matcher.fill_next_token_bitmask, self.tensor), matcher.accept_token)


class LazyXGrammar(XGrammar):
    lazy = True


class GlrMask(Engine):
    modules = ("glrmask",)

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.api = import_module("glrmask")
        self.vocabulary = self.api.Vocab.from_id_to_bytes(_text_tokens(tokenizer))

    def compile(self, kind: str, source: str) -> Any:
        kind, source = _as_schema(kind, source)
        return getattr(self.api.Grammar, f"from_{kind}")(source).compile(self.vocabulary)

    def start(self, compiled: Any) -> Cursor:
        state = compiled.start()
        return Cursor(partial(state.fill_mask, self.bitmask[0]), state.commit_token, state.is_accepting)


class OutlinesCore(Engine):
    modules = ("outlines_core",)

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self.api = import_module("outlines_core")
        self.vocabulary = self.api.Vocabulary(tokenizer.eos_token_id, {})
        for id_, token in _text_tokens(tokenizer).items():
            self.vocabulary.insert(token, id_)

    def compile(self, kind: str, source: str) -> Any:
        kind, source = _as_schema(kind, source)
        if kind == "json_schema":
            source = self.api.json_schema.build_regex_from_schema(source)
        elif kind != "regex":
            raise ValueError("outlines-core takes only regular languages")
        return self.api.Index(source, self.vocabulary)

    def start(self, compiled: Any) -> Cursor:
        guide = self.api.Guide(compiled)
        fill = partial(
            guide.write_mask_into, self.bitmask.ctypes.data, self.bitmask.size, self.bitmask.itemsize
        )
        return Cursor(fill, partial(guide.advance, return_tokens=False))


def _as_schema(kind: str, source: str) -> tuple[str, str]:
    return ("json_schema", '{"type": "object"}') if kind == "json_object" else (kind, source)


def _text_tokens(tokenizer: Any) -> dict[int, bytes]:
    return {id_: token for id_, token in enumerate(ost.Vocabulary.from_tokenizer(tokenizer).tokens) if token}


ENGINES: dict[str, type[Engine]] = {
    "native": Native,
    "native-precomputed": Precomputed,
    "llguidance": LLGuidance,
    "xgrammar": XGrammar,
    "xgrammar-lazy": LazyXGrammar,
    "glrmask": GlrMask,
    "outlines-core": OutlinesCore,
}


def import_engine(name: str) -> type[Engine]:
    for module in ENGINES[name].modules:
        import_module(module)
    return ENGINES[name]
