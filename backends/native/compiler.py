"""From a constraint or a saved file to a compiled grammar, for one vocabulary."""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

from outlines_structured.constraints import Constraint, JsonSchema
from outlines_structured.errors import ConstraintError, SavedGrammarError
from outlines_structured.grammar import ir
from outlines_structured.grammar.meter import Meter
from outlines_structured.grammar.readers.constraint import ReadPart, read_constraint
from outlines_structured.interface.cache import CompileCache
from outlines_structured.lazy import lazy
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary
from outlines_structured.vocabulary.encoding import split_references

from . import _engine, saved
from .compiled import NativeGrammar
from .skeletons import SkeletonReaders, notes_of
from .warm_up import load_readers, warm_up

_ALL_BYTES = [bytes([byte]) for byte in range(256)]
_MOST_PARTS = 4096
_unpickled: WeakValueDictionary[tuple[str, Limits], Compiler] = WeakValueDictionary()
"""The compilers of unpickled grammars. Those grammars own them, so an entry goes with the last one."""


def solver(limits: Limits) -> ir.Solver:
    """A solver for the readers, with the meter of one compile."""
    return _engine.Solver(Meter(limits))


def _new_engine(vocabulary: Vocabulary, limits: Limits) -> _engine.Engine:
    return _engine.Engine(
        vocabulary.tokens,
        vocabulary.eos_token_ids,
        vocabulary.vocab_size,
        limits.compile_work,
        limits.step_work,
        limits.mean_step_work,
        limits.cache_bytes,
        limits.text_bytes,
    )


class Compiler:
    def __init__(self, vocabulary: Vocabulary, limits: Limits) -> None:
        load_readers()
        self.vocabulary = vocabulary
        self._limits = limits
        self._engine = _new_engine(vocabulary, limits)
        self._parts: CompileCache[ReadPart] = CompileCache(limits, _MOST_PARTS)
        self.skeletons = SkeletonReaders(self._engine, limits)
        warm_up(self.skeletons, vocabulary)

    @lazy
    def digest(self) -> str:
        return saved.vocabulary_digest(self.vocabulary)

    def compile(self, constraint: Constraint) -> NativeGrammar:
        read = self.skeletons.compile(constraint) if isinstance(constraint, JsonSchema) else None
        if read is None:
            return self.compile_in_full(constraint)
        compiled, notes = read
        return NativeGrammar(self, compiled, constraint, notes_of(notes) if notes else ())

    def compile_in_full(self, constraint: Constraint) -> NativeGrammar:
        """With the readers in Python, which take every constraint."""
        patterns = solver(self._limits)
        grammar = read_constraint(constraint, patterns, self.vocabulary, self._parts)
        compiled = self._engine.compile(grammar, patterns.meter.work_left)
        if compiled is None:
            raise self._explain_emptiness(grammar)
        return NativeGrammar(self, compiled, constraint, tuple(grammar.notes), grammar.names_tokens)

    def decode(self, data: bytes, origin: str) -> NativeGrammar:
        found = saved.decode(data, origin)
        if not found.vocabulary_digest.is_met_by(self.digest):
            raise SavedGrammarError(
                f"{origin} was made for another tokenizer, another vocab_size or other end-of-sequence ids; "
                "compile the constraint again with this backend"
            )
        compiled = (
            self.compile(found.constraint)
            if found.tables is None
            else self._load(found, found.tables, origin)
        )
        if found.examples is not None:
            compiled.precompute(examples=found.examples)
        return compiled

    def _load(self, found: saved.SavedGrammar, tables: bytes, origin: str) -> NativeGrammar:
        try:
            compiled = self._engine.load(tables)
        except ConstraintError:
            raise
        except ValueError as error:
            raise saved.damaged(origin, error) from error
        if compiled is None:
            raise saved.damaged(origin, "its grammar is empty")
        names_tokens = found.vocabulary_digest.special_tokens is not None
        return NativeGrammar(self, compiled, found.constraint, found.notes, names_tokens)

    def _explain_emptiness(self, grammar: ir.Grammar) -> ConstraintError:
        def compile_without(missing: int | None) -> _engine.CompiledGrammar | None:
            tokens = [b"" if token[0] == missing else token for token in _ALL_BYTES]
            engine = _new_engine(Vocabulary(tokens, len(tokens)), self._limits)
            return engine.compile(grammar, self._limits.compile_work)

        unhindered = compile_without(None)
        if unhindered is None:
            return ConstraintError("no text fits this constraint: its language is empty; loosen it")
        # A byte that every sentence needs is in this one too.
        pieces = split_references(_engine.Matcher(unhindered).completion())
        sentence = b"".join(piece for piece in pieces if isinstance(piece, bytes))
        written = b"".join(self.vocabulary.tokens)
        missing = [byte for byte in dict.fromkeys(sentence) if byte not in written]
        missing = [byte for byte in missing if compile_without(byte) is None] or missing
        names = [
            f"{chr(byte)!r} (byte {byte:#04x})" if byte < 0x80 else f"byte {byte:#04x}" for byte in missing
        ]
        lacking = ", ".join(names) or f"some character of {sentence.decode()[:80]!r}"
        return ConstraintError(
            f"the tokenizer has no token for {lacking}, and so cannot write any text that fits; "
            "use another model or another constraint"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_compiler, (self.digest, self.vocabulary, self._limits)


def _shared_compiler(digest: str, vocabulary: Vocabulary, limits: Limits) -> Compiler:
    """The grammars that a worker process is sent share one engine for each vocabulary."""
    compiler = _unpickled.get((digest, limits))
    # The digest leaves out how the first token reads, which no table depends on.
    if compiler is None or compiler.vocabulary.first_texts != vocabulary.first_texts:
        compiler = _unpickled[digest, limits] = Compiler(vocabulary, limits)
    return compiler
