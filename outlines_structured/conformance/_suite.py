"""What is asked of a backend: right languages, well-behaved matchers, and processors that follow rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Any, ClassVar

import numpy as np
import pytest

from ..backend.base import BaseBackend, CompiledGrammar
from ..backend.registry import get_backend
from ..constraints import Choice, Constraint, Gbnf, JsonObject, JsonSchema, Lark, Regex
from ..errors import ConstraintError
from ..vocabulary import Vocabulary
from ._cases import BASIC, TRAPS, Case
from ._texts import (
    EOS,
    OTHER_EOS,
    PAST_THE_END,
    SPECIAL,
    TOKENS,
    VOCAB_SIZE,
    WORDS,
    accepts,
    after,
    allowed,
    longest_tokens,
    new_bitmask,
    new_vocabulary,
    random_text,
)

_WALKS = 12
_MALFORMED = (
    Regex("(a"),
    JsonSchema({"type": "object", "$ref": "#/none"}),
    Gbnf("root ::= x"),
    Lark("start: x"),
)
_ARRAY_MAKERS = {"numpy": "array", "torch": "tensor", "mlx.core": "array"}


def _name(case: Case) -> str:
    return case.name


class BackendSuite:
    """Set `backend` to a registered name or a `BaseBackend` class, and `constraints` to the kinds it takes.

    Every backend must take regexes, which the tests of the matcher are written in.
    """

    backend: ClassVar[str | type[BaseBackend]]
    constraints: ClassVar[Sequence[type[Constraint]]] = (JsonSchema, JsonObject, Regex, Choice, Lark, Gbnf)

    def _backend(self, vocabulary: Vocabulary | None = None) -> BaseBackend:
        vocabulary = vocabulary or new_vocabulary()
        return (
            get_backend(self.backend, vocabulary)
            if isinstance(self.backend, str)
            else self.backend(vocabulary)
        )

    @pytest.fixture
    def compiled(self) -> CompiledGrammar:
        return self._backend().compile(Regex("go(pher)?|a[b-d]{1,3}!"))

    @pytest.fixture(params=_ARRAY_MAKERS)
    def array(self, request: pytest.FixtureRequest) -> Callable[[Any], Any]:
        maker: Callable[[Any], Any] = getattr(
            pytest.importorskip(request.param), _ARRAY_MAKERS[request.param]
        )
        return maker

    # Languages

    @pytest.mark.parametrize("case", BASIC, ids=_name)
    def test_takes_the_basic_cases(self, case: Case) -> None:
        if type(case.constraint) not in self.constraints:
            with pytest.raises(ConstraintError):
                self._backend().compile(case.constraint)
            return
        compiled = self._backend().compile(case.constraint)
        for text in case.good:
            assert accepts(compiled, text.encode()), text
            assert accepts(compiled, longest_tokens(text.encode())), text
        assert _check_never_wrong(compiled, case), "no walk through the masks came to an end"

    @pytest.mark.parametrize("case", TRAPS, ids=_name)
    def test_enforces_or_refuses(self, case: Case) -> None:
        try:
            compiled = self._backend().compile(case.constraint)
        except ConstraintError:
            return
        _check_never_wrong(compiled, case)
        assert compiled.notes or all(accepts(compiled, text.encode()) for text in case.good), (
            "narrowed, no note"
        )

    @pytest.mark.parametrize("constraint", _MALFORMED, ids=lambda constraint: type(constraint).__name__)
    def test_refuses_a_malformed_constraint(self, constraint: Constraint) -> None:
        with pytest.raises(ConstraintError):
            self._backend().compile(constraint)

    def test_names_a_byte_that_the_vocabulary_lacks(self) -> None:
        with pytest.raises(ConstraintError, match=r"\{"):
            self._backend(new_vocabulary(without=b"{")).compile(Regex("a[{]"))

    @pytest.mark.parametrize("pattern", [".", ".*", ".{1,40}"])
    def test_writes_only_utf8(self, pattern: str) -> None:
        compiled = self._backend().compile(Regex(pattern))
        for data in (
            b"\x80",
            b"\xc3",
            b"\xc0\xaf",
            b"\xe0\x80\xaf",
            b"\xed\xa0\x80",
            b"\xf0\x80\x80\xaf",
            b"\xff",
        ):
            assert not accepts(compiled, data), data

    # Matchers

    def test_allows_every_token_that_fits(self, compiled: CompiledGrammar) -> None:
        fitting = {b"g", b"go", b"gopher", b"a", b"ab"}
        assert allowed(compiled.matcher()) == {id_ for id_, token in enumerate(TOKENS) if token in fitting}

    def test_a_refused_token_changes_nothing(self, compiled: CompiledGrammar) -> None:
        matcher = after(compiled, b"ab")
        for token_id in (ord("z"), TOKENS.index(b"ab"), SPECIAL, PAST_THE_END, EOS):
            assert not matcher.accept_token(token_id)
        assert allowed(matcher) == set(b"bcd!")
        matcher.rollback(1)
        assert allowed(matcher) == set(b"bcd")

    def test_special_tokens_are_no_text(self) -> None:
        matcher = self._backend().compile(Regex(r"[\s\S]+!")).matcher()
        assert max(allowed(matcher)) < SPECIAL
        assert not any(map(matcher.accept_token, (SPECIAL, EOS, OTHER_EOS, PAST_THE_END)))

    @pytest.mark.parametrize("end", [EOS, OTHER_EOS])
    def test_ends(self, compiled: CompiledGrammar, end: int) -> None:
        matcher = after(compiled, b"go")
        assert (matcher.is_complete, matcher.is_terminated) == (True, False)
        assert allowed(matcher) == {ord("p"), EOS, OTHER_EOS}
        assert matcher.accept_token(end)
        assert (matcher.is_complete, matcher.is_terminated) == (True, True)
        assert allowed(matcher) == {EOS, OTHER_EOS}
        assert not matcher.accept_token(ord("p"))
        assert matcher.accept_token(EOS)
        matcher.rollback(2)
        assert not matcher.is_terminated
        assert allowed(matcher) == {ord("p"), EOS, OTHER_EOS}

    def test_rolls_back_any_distance(self) -> None:
        compiled = self._backend().compile(Regex("x(ab)*"))
        token_ids = [*b"x", *b"ab" * 150, EOS]
        for count in (0, 1, 2, 200, len(token_ids)):
            matcher = after(compiled, token_ids)
            matcher.rollback(count)
            assert allowed(matcher) == allowed(after(compiled, token_ids[: len(token_ids) - count]))

    def test_a_fork_is_independent_and_keeps_the_history(self, compiled: CompiledGrammar) -> None:
        matcher = after(compiled, b"ab")
        twin = matcher.fork()
        assert matcher.accept_token(ord("!"))
        assert allowed(twin) == set(b"bcd!")
        twin.rollback(2)
        assert allowed(twin) == allowed(compiled.matcher())
        assert matcher.is_complete

    def test_reset(self, compiled: CompiledGrammar) -> None:
        matcher = after(compiled, [*b"go", EOS])
        matcher.reset()
        assert not matcher.is_terminated
        assert allowed(matcher) == allowed(compiled.matcher())

    def test_forced_tokens_are_forced(self) -> None:
        compiled = self._backend().compile(Regex("name: é(a|b)"))
        matcher = compiled.matcher()
        forced = matcher.forced_tokens()
        assert "name: é".encode().startswith(b"".join(TOKENS[token_id] for token_id in forced))
        assert allowed(matcher) == allowed(compiled.matcher())
        assert after(compiled, "name: éa".encode()).forced_tokens() == []

    def test_fills_one_row(self, compiled: CompiledGrammar) -> None:
        bitmask = new_bitmask(3)
        after(compiled, b"gop").fill_bitmask(bitmask, 1)
        assert (bitmask[[0, 2]] == -1).all()
        assert bitmask[1].tolist() == [
            1 << (ord("h") & 31) if word == ord("h") >> 5 else 0 for word in range(WORDS)
        ]

    def test_bad_arguments_raise(self, compiled: CompiledGrammar) -> None:
        matcher = after(compiled, b"a")
        for token_id in (-1, VOCAB_SIZE):
            with pytest.raises(IndexError):
                matcher.accept_token(token_id)
        for row in (-1, 2):
            with pytest.raises(IndexError):
                matcher.fill_bitmask(new_bitmask(2), row)
        for count in (-1, 2):
            with pytest.raises(ValueError):
                matcher.rollback(count)
        read_only = new_bitmask()
        read_only.flags.writeable = False
        wrong: list[Any] = [read_only, new_bitmask()[0], new_bitmask()[:, 1:], new_bitmask().astype(np.int64)]
        for bitmask in wrong:
            with pytest.raises(ValueError):
                matcher.fill_bitmask(bitmask, 0)
        assert allowed(matcher) == set(b"bcd")

    def test_threads_share_a_compiled_grammar(self) -> None:
        def walks(run: Callable[..., Any]) -> list[bytes | None]:
            compiled = self._backend().compile(Regex("([a-z]{1,9},|[0-9]é)+"))
            return list(run(lambda seed: random_text(compiled, Random(seed)), range(16)))

        with ThreadPoolExecutor(4) as threads:
            assert walks(threads.map) == walks(map)

    # Logits processors, in each tensor library

    def test_masks_one_row(self, array: Callable[[Any], Any]) -> None:
        processor = self._backend().get_regex_logits_processor("[x-z]!")
        scores = np.arange(VOCAB_SIZE, dtype=np.float32)
        logits = array(scores)
        result = processor(array([1, 2]), logits)
        assert (type(result), result.dtype, result.shape) == (type(logits), logits.dtype, logits.shape)
        assert result.tolist() == [score if score in [*b"xyz"] else -np.inf for score in scores]

    def test_follows_each_row_by_its_history(self, array: Callable[[Any], Any]) -> None:
        processor = self._backend().get_regex_logits_processor("x1|y2[#$]")
        ends = [EOS, OTHER_EOS]

        def step(*rows: Sequence[int], prompt: bytes = b">") -> list[list[int]]:
            logits = array(np.zeros((len(rows), VOCAB_SIZE + 40), dtype=np.float32))
            result = processor(array([[*prompt, *row] for row in rows]), logits)
            return [np.flatnonzero(np.isfinite(row)).tolist() for row in result.tolist()]

        assert step(b"", b"") == [[*b"xy"]] * 2
        assert step(b"x", b"y") == [[*b"1"], [*b"2"]]
        assert step(b"y2", b"x1") == [[*b"#$"], ends], "beams changed places"
        assert step(b"y2$", [*b"x1", EOS]) == [ends, ends]
        assert step([*b"y2$", EOS], [*b"x1", EOS, SPECIAL]) == [ends, ends], "padding follows the end"
        assert step(b"", prompt=b"another prompt") == [[*b"xy"]]
        assert step(b"y", prompt=b"another prompt") == [[*b"2"]]
        assert step(b"y2", prompt=b"another prompt") == [[*b"#$"]]
        assert step(b"x", prompt=b"another prompt") == [[*b"1"]], "a draft was taken back"


def _check_never_wrong(compiled: CompiledGrammar, case: Case) -> int:
    """Returns how many random texts were finished and judged."""
    for text in case.bad:
        assert not accepts(compiled, text.encode()), text
        assert not accepts(compiled, longest_tokens(text.encode())), text
    random = Random(0)
    walks = (random_text(compiled, random) for _ in range(_WALKS))
    texts = [data for data in walks if data is not None]
    for data in texts:
        assert case.is_valid(data.decode()), data
    return len(texts)
