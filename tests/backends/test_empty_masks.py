"""A mask that allows nothing is an error, on every backend and through every call that fills one."""

import numpy as np
import pytest

import outlines_structured as ost

ONE_TOKEN = [b"abcdefghijklm!"]
DEAD_ENDS = [
    (ONE_TOKEN, ost.Regex("[a-m]+"), []),
    (ONE_TOKEN, ost.Regex("[a-m]{1,5}"), []),
    ([b"<", *ONE_TOKEN], ost.Regex("<[a-m]+"), [0]),
    ([b'"', b"abcdefghijklm\n"], ost.JsonSchema({"type": "string", "minLength": 1}), [0]),
]


@pytest.mark.parametrize("name", ["native", "xgrammar", "regex"])
@pytest.mark.parametrize(("tokens", "constraint", "history"), DEAD_ENDS)
def test_an_empty_mask_is_an_error(name, tokens, constraint, history):
    backend = ost.get_backend(name, ost.Vocabulary(tokens, len(tokens)))
    try:
        compiled = backend.compile(constraint)
    except ost.ConstraintError:
        assert name != "native"  # an engine that explores every state may see the dead end at once
        return
    bitmask, matcher = np.zeros((1, 1), np.int32), compiled.matcher()
    if history:
        with pytest.raises(ost.MatcherError, match="no token"):
            matcher.fill_draft_bitmasks(bitmask, history, [-1])
        assert matcher.accept_token(history[0])
    for _ in range(2):  # the second time the state is known
        with pytest.raises(ost.MatcherError, match="no token"):
            matcher.fill_bitmask(bitmask, 0)
        with pytest.raises(ost.MatcherError, match="no token"):
            ost.step_batch([matcher], [-1], bitmask)


def test_a_processor_does_not_forbid_every_token_in_silence():
    backend = ost.get_backend("native", ost.Vocabulary(ONE_TOKEN, 1))
    processor = backend.get_logits_processor(ost.Regex("[a-m]+"))
    with pytest.raises(ost.MatcherError, match="no token"):
        processor(np.zeros((1, 1), np.int64), np.zeros((1, 2), np.float32))
