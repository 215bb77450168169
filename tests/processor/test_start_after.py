import random

import numpy as np
import pytest

import outlines_structured as ost
from outlines_structured.backend.start_after import StartAfter

from .toy import ToyBackend, allowed, expected

TOKENS = [b"<", b">", b"1", b"2", b"<<", b"<>", b">1", b">2", b"><", b"1<<>12", None]
VOCABULARY = ost.Vocabulary(TOKENS, 10, vocab_size=12)
MARKER, PATTERN = "<<>", "12*"


def expected_after_marker(output):
    whole = f"(?:(?!{MARKER}).)*{MARKER}{PATTERN}"
    candidates = expected(whole, output, VOCABULARY)

    def fits(id_):
        """Partial matching alone is too hopeful about the look-ahead."""
        _, marker, rest = b"".join(VOCABULARY.tokens[i] for i in [*output, id_]).partition(MARKER.encode())
        return not marker or expected(PATTERN, [TOKENS.index(bytes([b])) for b in rest], VOCABULARY)

    return set(filter(fits, candidates))


@pytest.mark.parametrize("seed", range(5))
def test_whole_masks_through_forks_and_rollbacks(seed):
    rng, output, bitmask = random.Random(seed), [], np.zeros((1, 1), np.int32)
    matcher = StartAfter(ToyBackend(VOCABULARY).compile(ost.Regex(PATTERN)), VOCABULARY, MARKER).matcher()
    for _ in range(300):
        ids = expected_after_marker(output)
        matcher.fill_bitmask(bitmask)
        assert {id_ for id_ in range(32) if bitmask[0, 0] >> id_ & 1} == ids
        assert {id_ for id_ in range(12) if matcher.fork().accept_token(id_)} == ids
        assert (matcher.is_complete, matcher.is_terminated) == (10 in ids, 10 in output)
        if rng.random() < 0.25:
            count = rng.randint(0, len(output))
            matcher.rollback(count)
            del output[len(output) - count :]
        else:
            output.append(rng.choice(sorted(ids)))
            matcher.accept_token(output[-1])


@pytest.mark.parametrize("marker", ["<|im_start|>", "</think>", "<|im_start|>user"])
def test_the_marker_is_a_special_token_or_text(smollm_tokenizer, marker):
    backend = ost.get_backend("native", smollm_tokenizer)
    processor = backend.get_regex_logits_processor("7", start_after=marker)
    ids = smollm_tokenizer.encode(f"A prompt may hold {marker}")
    for id_ in smollm_tokenizer.encode(f"<|endoftext|>Let me see. {marker}"):
        [mask] = allowed(processor, ids, width=len(smollm_tokenizer))
        assert id_ in mask and len(mask) > 49000 and smollm_tokenizer.eos_token_id not in mask
        ids.append(id_)
    assert allowed(processor, ids, width=len(smollm_tokenizer)) == [set(smollm_tokenizer.encode("7"))]


@pytest.mark.parametrize(("marker", "message"), [("", "non-empty string"), ("<x>", "no token has the byte")])
def test_a_marker_that_cannot_be_written_is_refused(marker, message):
    with pytest.raises(ost.ConstraintError, match=message):
        ToyBackend(VOCABULARY).get_regex_logits_processor(PATTERN, start_after=marker)
