"""The calls for inference engines, where the conformance suite does not reach."""

import numpy as np
import pytest
import torch

import outlines_structured as ost
from outlines_structured.conformance._texts import tokens_in

from ..processor.toy import AB, EOS, VOCABULARY, A, B, C, ToyBackend


def matchers_of_every_kind(pattern):
    backends = [ToyBackend(), *(ost.get_backend(it, VOCABULARY) for it in ("native", "xgrammar", "regex"))]
    return [backend.compile(ost.Regex(pattern)).matcher() for backend in backends]


def test_a_batch_may_mix_backends_and_be_tensors():
    matchers, bitmask = matchers_of_every_kind("abc|b"), torch.full((4, 1), -1, dtype=torch.int32)
    assert ost.step_batch(matchers, torch.tensor([A, AB, C, B]), bitmask) == [True, True, False, True]
    assert list(map(tokens_in, bitmask.numpy())) == [{B}, {C}, {A, B, AB}, {EOS}]
    assert ost.step_batch([], [], bitmask) == []
    with pytest.raises(TypeError, match="matchers only"):
        ost.step_batch([None], [A], bitmask)


def test_every_kind_of_matcher_takes_drafts():
    for matcher in matchers_of_every_kind("abc|b"):
        assert matcher.validate_tokens(torch.tensor([A, B, B])) == 2
        bitmask = torch.full((5, 1), -1, dtype=torch.int32)
        matcher.fill_draft_bitmasks(bitmask, np.array([A, C, B, B, B]), torch.tensor([-1, -1, 0, 1, -1]))
        assert list(map(tokens_in, bitmask.numpy())) == [{B}, set(), {C}, set(), {EOS}]


@pytest.mark.parametrize("mixed", [False, True])
def test_a_step_past_a_limit_moves_no_matcher(byte_vocabulary, mixed):
    healthy = ost.get_backend("regex" if mixed else "native", byte_vocabulary).compile(ost.Regex("ab"))
    starved = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(step_work=1))
    matchers = [healthy.matcher(), starved.compile(ost.Regex("ab")).matcher(), healthy.matcher()]
    with pytest.raises(ost.MatcherError):
        ost.step_batch(matchers, b"aaa", np.zeros((3, 9), np.int32))
    assert matchers[0].validate_tokens(b"ab") == matchers[2].validate_tokens(b"ab") == 2


def test_drafts_from_the_first_token_drop_its_space(sentencepiece_tokenizer):
    backend = ost.get_backend("native", sentencepiece_tokenizer)
    compiled, (yes, no) = backend.compile(ost.Regex("yes no")), sentencepiece_tokenizer.encode("yes no")
    matcher = compiled.matcher()
    assert matcher.validate_tokens([yes, no, no]) == 2
    assert compiled.continuation_matcher().validate_tokens([yes]) == 0
    bitmask = np.zeros((2, 1000), np.int32)
    assert ost.step_batch([matcher], [yes], bitmask) == [True] and no in tokens_in(bitmask[0])
    matcher.fill_draft_bitmasks(bitmask, [yes, no], [-1, -1])
    assert list(map(tokens_in, bitmask)) == [set(), {sentencepiece_tokenizer.eos_id()}]


def test_a_first_token_that_is_named_is_no_text(sentencepiece_tokenizer):
    backend, bitmask = ost.get_backend("native", sentencepiece_tokenizer), np.zeros((1, 1000), np.int32)
    spaced, bare = sentencepiece_tokenizer.piece_to_id(["▁no", "no"])
    for named in (spaced, bare, sentencepiece_tokenizer.bos_id()):
        matcher = backend.compile(ost.Concat(ost.Token(named), "!")).matcher()
        matcher.fill_bitmask(bitmask)
        takes = {id_ for id_ in range(32000) if matcher.validate_tokens([id_])}
        assert tokens_in(bitmask[0]) == takes == {named, sentencepiece_tokenizer.piece_to_id("▁")}
        assert matcher.forced_tokens()[0] == named


EVEN = np.array([[0b0101]], np.int32)


@pytest.mark.parametrize(
    "logits",
    [
        np.ones(4, np.float16),
        np.ones(8)[::2],
        torch.ones(4, dtype=torch.bfloat16),
        torch.ones(8)[::2],
        torch.inference_mode()(torch.ones)(4),
    ],
)
def test_one_row_is_masked_in_place(logits):
    assert ost.apply_bitmask(logits, EVEN[0]) is logits
    assert logits.tolist() == [1, -np.inf, 1, -np.inf]


@pytest.mark.parametrize(
    "logits",
    [np.broadcast_to(np.ones(4), (2, 4)), torch.ones(4).expand(2, 4), torch.ones(2, 4, requires_grad=True)],
)
def test_logits_that_cannot_change_are_copied(logits):
    masked = ost.apply_bitmask(logits, np.vstack([EVEN, 0 * EVEN]))
    assert masked.tolist() == [[1, -np.inf, 1, -np.inf], [-np.inf] * 4]
    assert logits.tolist() == [[1] * 4] * 2


@pytest.mark.parametrize(
    ("logits", "bitmask", "message"),
    [
        (np.ones((2, 4)), EVEN, "same number of rows"),
        (np.ones((1, 1, 4)), EVEN, "1-D or 2-D"),
        (EVEN, np.ones((1, 4)), "after the logits"),
        (np.ones(4, int), EVEN, "floating-point"),
    ],
)
def test_a_misfit_is_named(logits, bitmask, message):
    with pytest.raises(ost.BackendError, match=message):
        ost.apply_bitmask(logits, bitmask)
