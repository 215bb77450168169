"""Whatever order a host calls in, each row gets the mask of its own output."""

import copy
import random

import pytest

import outlines_structured as ost

from .toy import AB, EOS, PAD, A, B, C, ToyBackend, ToyMatcher, allowed, expected

PATTERN = "(ab|ca?c|bbb)+"
START = expected(PATTERN, [])
PROMPT = [PAD, C, C, B]


@pytest.fixture
def backend():
    return ToyBackend()


@pytest.fixture
def processor(backend):
    return backend.get_regex_logits_processor(PATTERN)


def follow(processor, prompt, output):
    for length in range(len(output) + 1):
        assert allowed(processor, prompt + output[:length]) == [expected(PATTERN, output[:length])]


def extended(output, rng, avoid=frozenset()):
    choices = sorted(expected(PATTERN, output) - avoid)
    return [*output, PAD if EOS in output else rng.choice(choices)]


@pytest.mark.parametrize("seed", range(5))
def test_one_row_at_a_time_in_any_order(processor, seed):
    rng = random.Random(seed)
    seen = [(prompt, []) for prompt in ([A], [B, B], PROMPT, [PAD, PAD, C, B])]
    for prompt, _ in seen:
        assert allowed(processor, prompt) == [START]
    for _ in range(400):
        prompt, output = rng.choice(seen[-3:] if rng.random() < 0.7 else seen)
        if rng.random() < 0.8:
            output = extended(output, rng)
        if rng.random() < 0.2:
            broken = [*output, PAD]
            assert allowed(processor, prompt + output) and allowed(processor, prompt + broken)
        seen.append((prompt, output))
        assert allowed(processor, prompt + output) == [expected(PATTERN, output)]


@pytest.mark.parametrize("seed", range(5))
def test_beams_reorder_split_and_rewind(processor, seed):
    rng = random.Random(seed)
    rows = [(prompt, []) for prompt in (PROMPT, PROMPT, PROMPT, [PAD, PAD, C, B], [A, C, C, B])]
    for _ in range(60):
        masks = allowed(processor, *(prompt + output for prompt, output in rows))
        assert masks == [expected(PATTERN, output) for _, output in rows]
        keep = max(0, len(rows[0][1]) - rng.choice([0, 0, 0, 0, 0, 3]))
        rows = [(prompt, extended(output[:keep], rng)) for prompt, output in rng.choices(rows, k=5)]


@pytest.mark.parametrize("prompt", [PROMPT, []])
def test_the_same_prompt_starts_again(processor, prompt):
    follow(processor, prompt, [AB, C, C, EOS, PAD, A])
    follow(processor, prompt, [A, B, B, B, B])


def test_a_second_turn_holds_the_first_answer(processor):
    follow(processor, PROMPT, [AB, EOS])
    follow(processor, [*PROMPT, AB, EOS, C, B], [C, A, C])


def test_a_shorter_prompt_may_run_through_an_older_one(processor):
    follow(processor, [PAD, C, A], [AB])
    follow(processor, [PAD], [C, A, C, AB])


@pytest.mark.parametrize("forbidden", [C, PAD, -1])
def test_a_forbidden_token_ends_its_row_and_is_an_error(processor, forbidden):
    follow(processor, PROMPT, [A])
    for more in ([], [B], [B, EOS]):
        assert allowed(processor, [*PROMPT, A, forbidden, *more]) == [{EOS}]
        assert f"token 2 of the output, id {forbidden}," in str(processor.error)
    assert allowed(copy.deepcopy(processor), [*PROMPT, A, forbidden, B]) == [{EOS}]
    follow(processor, [B], [A])
    assert processor.error is None


def test_a_forbidden_draft_is_forgotten_when_the_host_drops_it(processor):
    follow(processor, PROMPT, [A])
    assert allowed(processor, [*PROMPT, A, C]) == allowed(processor, [*PROMPT, A, C, B]) == [{EOS}]
    assert allowed(processor, [*PROMPT, A, B]) == [expected(PATTERN, [A, B])]
    assert processor.error is None


def test_an_error_outlasts_the_other_rows(processor):
    other = [A, C, C, B]
    allowed(processor, PROMPT, other)
    assert allowed(processor, [*PROMPT, PAD], [*other, A]) == [{EOS}, {B}]
    assert allowed(processor, [*other, A, B]) == [expected(PATTERN, [A, B])]
    assert isinstance(processor.error, ost.MatcherError)


def test_a_beam_that_only_fills_the_batch_is_no_error(processor):
    follow(processor, PROMPT, [A])
    assert allowed(processor, [*PROMPT, A, B], [*PROMPT, A, C])[1] == {EOS}
    assert processor.error is None
    allowed(processor, [*PROMPT, A, B, A], [*PROMPT, A, C, EOS])  # so it was a sample after all
    assert isinstance(processor.error, ost.MatcherError)


def test_reset_forgets(processor):
    follow(processor, PROMPT, [A])
    processor.reset()
    assert allowed(processor, [*PROMPT, A]) == [START]


def test_a_paused_stream_outlasts_a_long_one(processor):
    follow(processor, PROMPT, [C])
    follow(processor, [B], [AB, EOS] + [PAD] * 600)
    assert allowed(processor, [*PROMPT, C, A]) == [{C}]


def test_a_constraint_for_each_prompt(backend):
    processor = backend.get_logits_processor([ost.Regex("ab"), None, ost.Regex("ac")])
    everything = set(range(40))
    assert allowed(processor, *[PROMPT] * 3, width=40) == [{A, AB}, everything, {A}]
    two_beams_each = allowed(processor, *[[*PROMPT, A]] * 6, width=40)
    assert two_beams_each == [{B}, {B}, everything, everything, {C}, {C}]
    with pytest.raises(ost.BackendError, match="4 rows cannot be shared among 3"):
        allowed(processor, *[PROMPT] * 4)


def test_interleaved_rows_each_move_one_token_a_step(backend, processor):
    output = [AB] * 40
    for step in range(len(output)):
        for delay in range(0, step + 1, 10):
            allowed(processor, PROMPT + output[: step - delay])
    calls = sum(len(range(0, step + 1, 10)) for step in range(len(output)))
    assert backend.moves <= calls + 10 + 20 + 30


def test_dead_beams_and_old_generations_are_freed(backend, processor):
    rng, outputs = random.Random(0), [[]] * 4
    for _ in range(80):
        allowed(processor, *(PROMPT + output for output in outputs))
        outputs = [extended(output, rng, avoid={EOS}) for output in rng.choices(outputs, k=4)]
    assert len(backend.live_matchers) < 40
    for number in range(300):
        follow(processor, [1000 + number], [AB] * 9)
    assert len(backend.live_matchers) < 60


def test_an_interrupted_call_can_be_repeated(processor, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    follow(processor, PROMPT, [C])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ToyMatcher, "fill_bitmask", interrupt)
        allowed(processor, [*PROMPT, C, A])
    assert allowed(processor, [*PROMPT, C, A]) == [{C}]
