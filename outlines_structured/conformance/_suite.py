"""What is asked of a backend: right languages, well-behaved matchers, and processors that follow rows."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from random import Random
from typing import Any, ClassVar

import numpy as np
import pytest

from ..constraints import Choice, Constraint, Gbnf, JsonObject, JsonSchema, Lark, Regex
from ..errors import ConstraintError
from ..interface import BaseBackend, CompiledGrammar
from ..interface.matcher import step_batch, tokens_in
from ..interface.registry import get_backend
from ..tensors import apply_bitmask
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

    # The calls for inference engines

    def test_steps_a_batch(self, compiled: CompiledGrammar) -> None:
        other = self._backend().compile(Regex("[xy]z"))
        matchers = [*(after(compiled, b"a") for _ in range(3)), other.matcher(), after(compiled, b"go")]
        bitmask = new_bitmask(6)
        accepted = step_batch(matchers, np.array([ord("b"), -1, ord("z"), ord("x"), EOS]), bitmask)
        assert accepted == [True, True, False, True, True]
        masks = [set(b"bcd!"), set(b"bcd"), set(b"bcd"), set(b"z"), {EOS, OTHER_EOS}]
        assert list(map(tokens_in, bitmask[:5])) == list(map(allowed, matchers)) == masks
        assert (bitmask[5] == -1).all()

    def test_a_batch_that_raises_moves_no_matcher(self, compiled: CompiledGrammar) -> None:
        matchers = [compiled.matcher(), compiled.matcher()]
        for token_ids, rows in (([*b"a", VOCAB_SIZE], 2), ([*b"a", -2], 2), ([*b"ag"], 1)):
            with pytest.raises(IndexError):
                step_batch(matchers, token_ids, new_bitmask(rows))
        with pytest.raises(ValueError):
            step_batch(matchers, [*b"a"], new_bitmask(2))
        assert list(map(allowed, matchers)) == [allowed(compiled.matcher())] * 2

    def test_validates_tokens_and_stays_put(self, compiled: CompiledGrammar) -> None:
        matcher = after(compiled, b"a")
        drafts = [[], [*b"z"], [*b"bzb"], [*b"bcdb"], [*b"b", EOS], [*b"b!", EOS, EOS, *b"b"]]
        assert list(map(matcher.validate_tokens, drafts)) == [0, 0, 1, 3, 1, 4]
        with pytest.raises(IndexError):
            matcher.validate_tokens([*b"b", VOCAB_SIZE])
        assert allowed(matcher) == set(b"bcd")

    @pytest.mark.parametrize("seed", range(4))
    def test_fills_the_masks_of_a_draft_tree(self, seed: int) -> None:
        compiled, random = self._backend().compile(Regex("a(ab|b)*c?")), Random(seed)
        token_ids = random.choices([*b"aabbbc", TOKENS.index(b"ab"), EOS], k=40)
        order = random.sample(range(40), 40) if seed % 2 else list(range(40))
        parents, paths = [-1] * 40, {-1: [*b"a"]}
        for draft in order:
            parents[draft] = random.choice([-1, *list(paths)[-4:]])
            paths[draft] = [*paths[parents[draft]], token_ids[draft]]
        matcher, bitmask = after(compiled, b"a"), new_bitmask(41)
        matcher.fill_draft_bitmasks(bitmask, token_ids, parents)
        for draft in order:
            alone = compiled.matcher()
            expected = allowed(alone) if all(map(alone.accept_token, paths[draft])) else set()
            assert tokens_in(bitmask[draft]) == expected, paths[draft]
        assert (bitmask[40] == -1).all()
        assert allowed(matcher) == allowed(after(compiled, b"a"))

    def test_a_bad_draft_tree_raises_and_stays_put(self, compiled: CompiledGrammar) -> None:
        matcher = after(compiled, b"a")
        for parents in ([-1], [-1, 1], [1, 0], [-1, 2], [-2, 0]):
            with pytest.raises(ValueError):
                matcher.fill_draft_bitmasks(new_bitmask(2), [*b"bc"], parents)
        for token_ids, rows in (([*b"bc"], 1), ([*b"b", VOCAB_SIZE], 2)):
            with pytest.raises(IndexError):
                matcher.fill_draft_bitmasks(new_bitmask(rows), token_ids, [-1, 0])
        assert allowed(matcher) == set(b"bcd")

    def test_applies_a_bitmask_in_place(self, compiled: CompiledGrammar, array: Callable[[Any], Any]) -> None:
        bitmask = new_bitmask(2)
        step_batch([compiled.matcher(), compiled.matcher()], [*b"ag"], bitmask)
        scores = np.arange(VOCAB_SIZE + 40, dtype=np.float32)
        logits = array(np.stack([scores, scores]))
        assert apply_bitmask(logits, array(bitmask)) is logits
        kept = [[score if score in ids else -np.inf for score in scores] for ids in ([*b"bcd"], [*b"o"])]
        assert logits.tolist() == kept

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

    def test_reasons_first_within_a_budget(self) -> None:
        processor = self._backend().get_regex_logits_processor("x", start_after="))", max_reasoning_tokens=2)
        masks = [_finite(processor, b">ok))x"[:end]) for end in range(1, 7)]
        assert masks[0] == masks[1] == set(range(SPECIAL))
        assert masks[2:] == [{*b")", TOKENS.index(b"))")}, {*b")"}, {*b"x"}, {EOS, OTHER_EOS}]

    @pytest.mark.parametrize("start_after", [None, ")"])
    @pytest.mark.parametrize("pickled", [False, True])
    def test_a_copy_of_a_processor_goes_on_by_itself(self, pickled: bool, start_after: str | None) -> None:
        backend, constraint = self._backend(), Regex("ab|ac!")
        if pickled and not _can_be_pickled(backend.compile(constraint)):
            pytest.skip("the backend's compiled grammars cannot be pickled")
        processor = backend.get_logits_processor(constraint, start_after=start_after)
        ids = b">" + (start_after or "").encode() + b"a"
        for end in range(len(ids)):
            _finite(processor, ids[: end + 1])
        twin = pickle.loads(pickle.dumps(processor)) if pickled else deepcopy(processor)
        assert _finite(processor, ids + b"b") == {EOS, OTHER_EOS}
        processor.reset()
        assert _finite(twin, ids + b"c") == {*b"!"}
        assert _finite(twin, ids) == {*b"bc"}


def _finite(processor: Callable[[Any, Any], Any], ids: bytes) -> set[int]:
    return set(np.flatnonzero(np.isfinite(processor([*ids], np.zeros(VOCAB_SIZE, np.float32)))).tolist())


def _can_be_pickled(compiled: CompiledGrammar) -> bool:
    try:
        pickle.dumps(compiled)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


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
