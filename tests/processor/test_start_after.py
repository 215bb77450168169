import gc
import random
import re
import weakref

import numpy as np
import pytest

import outlines_structured as ost
from outlines_structured.conformance._texts import tokens_in

from .toy import ToyBackend, allowed

TEXTS = ["<", ">", "1", "2", "[", "]", "e", "<<", "<>", ">1", ">2", "><", "1<<>12", "]1", "e]"]
NAMES = ["[t]", "[e]", "<s"]
SPELLINGS = TEXTS + NAMES
EOS, UNUSED = len(SPELLINGS), len(SPELLINGS) + 1
PATTERN = "12*"


def vocabulary_with(names):
    vocabulary = ost.Vocabulary([text.encode() for text in TEXTS], EOS, vocab_size=UNUSED + 1)
    vocabulary.special_ids = {name: SPELLINGS.index(name) for name in names} | {"[end]": EOS}
    return vocabulary


def is_viable(output, marker, budget, names):
    """The reference: whether the tokens can begin a whole output."""
    if EOS in output:
        end = output.index(EOS)
        answer = "".join(SPELLINGS[id_] for id_ in output[:end]).partition(marker)[2]
        return set(output[end:]) == {EOS} and bool(re.fullmatch(PATTERN, answer))
    if not all(id_ < len(TEXTS) or (id_ < EOS and SPELLINGS[id_] in names) for id_ in output):
        return False
    spellings = [SPELLINGS[id_] for id_ in output]
    text, latest = "".join(spellings), len("".join(spellings[:budget]))
    if marker not in text:
        return any(marker.startswith(text[start:]) for start in range(latest + 1))
    answer = text.partition(marker)[2]
    return text.index(marker) <= latest and bool(re.fullmatch(f"({PATTERN})?", answer))


@pytest.mark.parametrize("name", ["native", "xgrammar", "regex", "toy"])
@pytest.mark.parametrize("budget", [None, 0, 3])
@pytest.mark.parametrize(
    ("marker", "names"),
    [
        ("<<>", []),
        ("<<>", ["[t]"]),
        (">", NAMES),
        ("[e]", ["[t]", "[e]"]),
        ("[e]>", NAMES),
        ("e]", NAMES),
        ("><", NAMES[:2]),
    ],
)
def test_whole_masks_through_forks_and_rollbacks(name, budget, marker, names):
    vocabulary = vocabulary_with(names)
    backend = ToyBackend(vocabulary) if name == "toy" else ost.get_backend(name, vocabulary)
    compiled = backend.compile_output(ost.Regex(PATTERN), marker, budget)
    rng, output, bitmask, matcher = random.Random(0), [], np.zeros((1, 1), np.int32), compiled.matcher()
    for _ in range(150):
        ids = {id_ for id_ in range(UNUSED + 1) if is_viable([*output, id_], marker, budget, names)}
        matcher.fill_bitmask(bitmask)
        assert tokens_in(bitmask[0]) == ids, output
        assert {id_ for id_ in range(UNUSED + 1) if matcher.fork().accept_token(id_)} == ids
        assert (matcher.is_complete, matcher.is_terminated) == (EOS in ids, EOS in output)
        if rng.random() < 0.2:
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


@pytest.mark.parametrize("name", ["native", "toy"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start_after": ""}, "non-empty string"),
        ({"start_after": "<x>"}, "no token has the byte"),
        ({"max_reasoning_tokens": 3}, "needs start_after"),
        ({"start_after": "<", "max_reasoning_tokens": -1}, "max_reasoning_tokens must be a whole number"),
    ],
)
def test_a_marker_or_budget_that_cannot_hold_is_refused(name, options, message):
    vocabulary = vocabulary_with([])
    backend = ToyBackend(vocabulary) if name == "toy" else ost.get_backend(name, vocabulary)
    with pytest.raises(ost.ConstraintError, match=message):
        backend.get_regex_logits_processor(PATTERN, **options)


def test_errors_and_notes_are_those_of_the_constraint_alone(byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary)
    with pytest.raises(ost.ConstraintError, match=r"^line 1, column"):
        backend.get_regex_logits_processor("(a", start_after="!")
    noted = ost.JsonSchema({"type": "string", "format": "no-such-format"})
    assert backend.compile_output(noted, "!").notes == backend.compile(noted).notes != ()


@pytest.mark.parametrize("budget", [None, 3])
def test_it_keeps_no_vocabulary_alive(budget):
    vocabulary = vocabulary_with(NAMES)
    ost.get_backend("native", vocabulary).compile_output(ost.Regex(PATTERN), "<<>", budget).matcher()
    alive = weakref.ref(vocabulary)
    del vocabulary
    gc.collect()
    assert alive() is None
