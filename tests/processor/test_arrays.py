"""The shapes, widths and failures of a processor call."""

import numpy as np
import pytest

import outlines_structured as ost

from .toy import AB, EOS, A, B, C, ToyBackend, allowed


@pytest.fixture
def processor():
    return ToyBackend().get_regex_logits_processor("ab")


@pytest.mark.parametrize(("ids_shape", "logits_shape"), [((2,), (6,)), ((2,), (1, 6)), ((1, 2), (1, 6))])
def test_one_row_in_any_shape(processor, ids_shape, logits_shape):
    logits = np.arange(6, dtype=np.float32).reshape(logits_shape)
    masked = processor(np.full(ids_shape, C, np.uint32), logits)
    assert masked.shape == logits_shape
    assert masked.ravel().tolist() == [0, -np.inf, -np.inf, 3, -np.inf, -np.inf]
    assert logits.ravel().tolist() == list(range(6))


@pytest.mark.parametrize("width", [5, 6, 32, 33, 100])
def test_logits_wider_or_narrower_than_the_vocabulary(processor, width):
    assert allowed(processor, [C], width=width) == [{A, AB}]


def test_logits_that_lack_needed_tokens(processor):
    with pytest.raises(ost.VocabularyError, match="at least 4 logits"):
        allowed(processor, [C], width=3)
    allowed(processor, [C], width=4)
    with pytest.raises(ost.MatcherError, match="only tokens past the 4 logits"):
        allowed(processor, [C, AB], width=4)


@pytest.mark.parametrize(
    ("ids", "logits", "message"),
    [
        (np.zeros((2, 1), int), np.zeros((3, 6)), "same number of rows"),
        (np.zeros((1, 1), int), np.zeros((1, 1, 6)), "1-D or 2-D"),
        (np.zeros((1, 6)), np.zeros((1, 6)), "input_ids must be integers"),
        ([B], np.zeros(6, int), "must be floating-point"),
        ([B], [0.0] * 6, "no tensor adapter takes a builtins.list"),
    ],
)
def test_bad_arrays_are_named(processor, ids, logits, message):
    with pytest.raises(ost.BackendError, match=message):
        processor(ids, logits)


def test_a_failure_ends_the_text_of_a_host_that_ignores_it(processor):
    logits = np.ones(6, np.float32)
    with pytest.raises(ost.BackendError) as raised:
        processor(np.zeros((2, 1), int), logits)
    assert np.flatnonzero(np.isfinite(logits)).tolist() == [EOS]
    assert processor.error is raised.value
    processor([C], logits)
    assert processor.error is None
