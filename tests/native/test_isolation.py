"""What one grammar does, or fails to do, leaves the others as they were."""

import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import outlines_structured as ost

from ..helpers import mask
from .helpers import ARITHMETIC, ENGINES, masks_along, new_backend, spanning_vocabulary

VOCABULARY = spanning_vocabulary()
SUM = "if ab(12, 1) then (a+1)*2"
HARD_TO_COMPILE = ost.Lark("start: A B\nA: /(a|b)*a(a|b){24}/\nB: /[ab]+c/")
HARD_TO_STEP = ost.Regex("(?s).*[a-m].{30}[n-z].{30}")
WORDS_AS_KEYS = ost.JsonSchema({"propertyNames": {"pattern": r"^\S+\b"}})
ENDLESS = 1 << 50  # As a limit on work.


def backend_with(vocabulary=VOCABULARY, engine="tier", **limits):
    return new_backend(vocabulary, engine, limits=ost.Limits(**limits))


def step_until_refused(backend):
    matcher = backend.compile(HARD_TO_STEP).matcher()
    for token in random.Random(0).choices(backend.vocabulary.encode(b"a n"), k=10_000):
        mask(matcher, backend.vocabulary)
        matcher.accept_token(token)


@pytest.mark.parametrize(
    "failure",
    [
        lambda backend: backend.compile(ost.Lark('start: /[a-z]+/ "ing"')),
        lambda backend: backend.compile(HARD_TO_COMPILE),
        step_until_refused,
    ],
    ids=["refused", "past the compile limit", "past the step limit"],
)
def test_an_error_leaves_the_tables_of_others(gpt2_vocabulary, failure):
    backend = backend_with(
        gpt2_vocabulary,
        compile_work=2_000_000,
        step_work=1_000_000,
        mean_step_work=1000,
        cache_bytes=48 << 20,
    )
    healthy = backend.compile(ARITHMETIC)
    expected = masks_along(healthy, gpt2_vocabulary, SUM)
    before = healthy.stats
    with pytest.raises(ost.Error):
        failure(backend)
    assert np.array_equal(masks_along(healthy, gpt2_vocabulary, SUM), expected)
    after = healthy.stats
    assert (after.misses, after.bytes, after.evictions) == (before.misses, before.bytes, 0)


@pytest.mark.parametrize(
    "engine, constraint, text",
    [
        ("general", ARITHMETIC, SUM),
        ("general", ost.Lark('start: "(" NAME (NAME | "é" NAME) ")"\nNAME: /\\w{1,3}?(?<!b)x/'), "(axé1x)"),
        *[(engine, WORDS_AS_KEYS, '{"a":1,"\\u00e9ab":"é"}') for engine in ENGINES],
    ],
)
def test_work_that_is_stopped_at_any_point_leaves_the_shared_tables_right(engine, constraint, text):
    expected = masks_along(backend_with().compile(constraint), VOCABULARY, text)
    stopped = finished = 0
    for limit in (round(1.15**power) for power in range(30, 78)):
        compiled = backend_with(engine=engine, step_work=limit).compile(constraint)
        # Each attempt finds what the earlier ones left behind, and so is stopped somewhere else.
        for _ in range(30):
            with suppress(ost.MatcherError):
                assert np.array_equal(masks_along(compiled, VOCABULARY, text), expected)
                finished += stopped > 0
                break
            stopped += 1
    assert stopped > 20 and finished > 5


def test_a_grammar_that_fills_the_shared_lexicon_gets_its_own(gpt2_vocabulary):
    backend = backend_with(gpt2_vocabulary, cache_bytes=32 << 20, mean_step_work=ENDLESS)
    healthy = backend.compile(ARITHMETIC)
    masks_along(healthy, gpt2_vocabulary, SUM)
    greedy = backend.compile(HARD_TO_STEP)
    matcher = greedy.matcher()
    tokens = iter(random.Random(0).choices(gpt2_vocabulary.encode(b"a n"), k=1000))
    while not greedy.stats.evictions:
        mask(matcher, gpt2_vocabulary)
        assert matcher.accept_token(next(tokens))
    assert healthy.stats.evictions == 0 and healthy.stats.bytes > 0


class Stop(Exception):
    pass


@contextmanager
def during_endless_work(action):
    """Runs `action` on another thread while the body runs, and then interrupts the body by a signal."""

    def stop(*_):
        raise Stop

    def run():
        try:
            threading.Event().wait(0.2)
            return action()
        finally:
            os.kill(os.getpid(), signal.SIGUSR1)

    earlier = signal.signal(signal.SIGUSR1, stop)
    try:
        with ThreadPoolExecutor(1) as pool:
            with pytest.raises(Stop):
                outcome = pool.submit(run)
                yield
            outcome.result()
    finally:
        signal.signal(signal.SIGUSR1, earlier)


def test_threads_go_on_beside_a_compile_and_a_signal_ends_it():
    backend = backend_with(compile_work=200_000_000)
    expected = masks_along(backend_with().compile(ARITHMETIC), VOCABULARY, SUM)

    def compile_and_step():
        assert np.array_equal(masks_along(backend.compile(ARITHMETIC), VOCABULARY, SUM), expected)

    # Were the other thread held up, the compile would end in its LimitError and not in Stop.
    with during_endless_work(compile_and_step):
        backend.compile(HARD_TO_COMPILE)
    compile_and_step()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_the_child_of_a_fork_can_use_a_grammar_that_a_thread_was_working_on():
    constraint = ost.Lark('start: e\ne: e e | "x"')
    expected = masks_along(backend_with().compile(constraint), VOCABULARY, "xxx")
    compiled = backend_with(step_work=ENDLESS, mean_step_work=ENDLESS).compile(constraint)

    def fork():
        if (child := os.fork()) == 0:
            with suppress(BaseException):
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                signal.alarm(60)
                os._exit(not np.array_equal(masks_along(compiled, VOCABULARY, "xxx"), expected))
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0

    with during_endless_work(fork):
        compiled.matcher().accept_bytes(b"x" * 100_000)


def test_threads_that_share_a_small_budget_get_the_same_masks(gpt2_vocabulary):
    jobs = [(ARITHMETIC, SUM), (ost.JsonObject(), '{"a": [1, {"b": "c"}]}'), (HARD_TO_STEP, "an apple")]
    jobs += [(ost.Regex(rf"(\w+\W){{1,{count}}}"), "one, two") for count in range(3, 6)]

    def run(backend, job):
        return masks_along(backend.compile(job[0]), gpt2_vocabulary, job[1])

    alone, crowded = backend_with(gpt2_vocabulary), backend_with(gpt2_vocabulary, cache_bytes=2 << 20)
    expected = [run(alone, job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        for number, masks in enumerate(pool.map(lambda job: run(crowded, job), jobs * 3)):
            assert np.array_equal(masks, expected[number % len(jobs)])
