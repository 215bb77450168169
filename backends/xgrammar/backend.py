"""Hands xgrammar a plain grammar as EBNF, and follows its matcher."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from outlines_structured.constraints import JsonSchema
from outlines_structured.extras import import_extra
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import reachable
from outlines_structured.grammar.export.plain import InexpressibleError
from outlines_structured.grammar.export.plain.ebnf import write_ebnf
from outlines_structured.grammar.export.plain.nodes import Tokens
from outlines_structured.interface import Bitmask
from outlines_structured.lazy import lazy
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from .._wrapper import WrapperBackend, WrapperGrammar, WrapperMatcher
from .loops import with_cacheable_loops

_MAX_COUNT = 2**31 - 1
_MAX_BLANKS = 32
_HISTORY_FOR_SPLIT = 8


class XGrammarBackend(WrapperBackend):
    """JSON Schema, JSON mode, regexes, choices and grammars, run by xgrammar."""

    _name = "xgrammar"

    def __init__(self, vocabulary: Vocabulary, *, limits: Limits | None = None) -> None:
        super().__init__(vocabulary, limits=limits)
        self._xgrammar = import_extra("xgrammar", "xgrammar")
        # It takes an empty token for a special one, and never allows it.
        self._compiler = self._new_compiler(list(vocabulary.tokens))

    @lazy
    def _compiler_of_tokens(self) -> Any:
        """It will not accept an empty token even where a grammar names it. So each gets a byte of no text."""
        return self._new_compiler([token or b"\xff" for token in self.vocabulary.tokens])

    def _new_compiler(self, tokens: list[bytes]) -> Any:
        info = self._xgrammar.TokenizerInfo(tokens, stop_token_ids=list(self.vocabulary.eos_token_ids))
        return self._xgrammar.GrammarCompiler(
            info, max_threads=1, cache_limit_bytes=self.limits.cache_bytes, enable_dynamic_compilation=True
        )

    def _compile_plain(self, grammar: ir.Grammar) -> WrapperGrammar:
        names_tokens = False
        for node in reachable(grammar.start):
            names_tokens |= isinstance(node, Tokens)
            if isinstance(node, ir.Repeat) and (count := node.max or node.min) > _MAX_COUNT:
                raise InexpressibleError(f"a count of {count} (as in maxLength or maxItems) is too large")
        grammar = with_cacheable_loops(grammar)
        # Its masks assume that nothing follows the root, so no rule may call that.
        text = write_ebnf(ir.Rule("root", grammar.start), self._write_tokens)
        compiler = self._compiler_of_tokens if names_tokens else self._compiler
        compiled = self._run(compiler.compile_grammar, text)
        compiled.notes = tuple(grammar.notes)
        compiled.names_tokens = names_tokens
        return compiled

    def _write_tokens(self, tokens: Tokens) -> str:
        ids = [id_ for first, last in tokens.ranges for id_ in range(first, last + 1)]
        if not set(self.vocabulary.eos_token_ids).isdisjoint(ids):
            raise InexpressibleError(f"it names the end-of-sequence token {tokens.name}")
        return f"Token({', '.join(map(str, ids))})"

    def _compile_unchecked(self, schema: JsonSchema) -> WrapperGrammar:
        spacing: dict[str, Any] = {"max_whitespace_cnt": _MAX_BLANKS}
        if schema.whitespace == "compact":
            spacing = {"any_whitespace": False, "separators": (",", ":")}
        elif schema.whitespace != "flexible":
            spacing = {"any_whitespace": False, "indent": schema.whitespace}
        any_order = schema.key_order == "any"
        return self._run(
            self._compiler.compile_json_schema, schema.text, strict_mode=False, any_order=any_order, **spacing
        )

    def _run(self, compile_text: Callable[..., Any], text: str, **options: Any) -> _Grammar:
        try:
            compiled = compile_text(text, **options)
        except RuntimeError as error:
            raise InexpressibleError(f"xgrammar says: {str(error).strip()[:300]}") from error
        return _Grammar(self.vocabulary, self._xgrammar.GrammarMatcher(compiled))


class _Grammar(WrapperGrammar):
    names_tokens = False

    def __init__(self, vocabulary: Vocabulary, at_start: Any) -> None:
        super().__init__(vocabulary)
        self._at_start = at_start

    def continuation_matcher(self) -> _Matcher:
        return (_TokenMatcher if self.names_tokens else _Matcher)(self.vocabulary, self._at_start.fork())


class _Matcher(WrapperMatcher):
    def __init__(self, vocabulary: Vocabulary, engine: Any) -> None:
        super().__init__(vocabulary)
        self._engine = engine

    def unshare(self) -> None:
        super().unshare()
        self._engine = self._engine.fork()

    @property
    def is_complete(self) -> bool:
        return bool(self._engine.is_completed())

    def forced_tokens(self) -> list[int]:
        forced = b"" if self.is_complete else self._engine.find_jump_forward_string().encode()
        return self._vocabulary.forced_tokens(self._history[-_HISTORY_FOR_SPLIT:], forced, self._can_continue)

    def _can_continue(self, data: bytes) -> bool:
        if not self._engine.accept_string(data):
            return False
        self._engine.rollback(1)
        return True

    def _fill(self, bitmask: Bitmask, row: int) -> None:
        self._engine.fill_next_token_bitmask(bitmask, int(row))

    def _advance(self, token_id: int) -> bool:
        return bool(self._engine.accept_token(token_id))

    def _retreat(self, count: int) -> None:
        self._engine.rollback(int(count))


class _TokenMatcher(_Matcher):
    """For a grammar that names tokens. The engine is shown the special ones too."""

    def accept_token(self, token_id: int) -> bool:
        if super().accept_token(token_id):
            return True
        vocabulary = self._vocabulary
        is_special = not vocabulary.tokens[token_id] and token_id not in vocabulary.eos_token_ids
        if self._ends or not is_special or not self._advance(int(token_id)):
            return False
        self._history.append(int(token_id))
        return True

    def forced_tokens(self) -> list[int]:
        """The engine would dictate the spelling of a marker, and overlook its token."""
        return []
