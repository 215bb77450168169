"""A processor in a pickle, a deep copy and the child of a fork. The conformance suite has the plain cases."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy

import pytest

import outlines_structured as ost

from .toy import AB, EOS, PAD, VOCABULARY, A, B, C, ToyBackend, ToyMatcher, allowed

NAMES = ["native", "xgrammar", "regex"]

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def under_way(backend):
    processor = backend.get_logits_processor([ost.Regex("abc"), ost.Regex("b"), None])
    for end in (1, 2, 3):
        allowed(processor, *(row[:end] for row in ([C, A, B], [C, B, EOS], [C, C, C])))
    return processor


def goes_on(processor):
    masks = allowed(processor, [C, A, B, C], [C, B, EOS, PAD], [C, C, C, C])
    rewound = allowed(processor, [C, A], [C, B], [C, C])
    return masks == [{EOS}, {EOS}, set(range(6))] and rewound[:2] == [{B}, {EOS}]


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_goes_on_in_a_copy(name):
    processor = under_way(ost.get_backend(name, VOCABULARY))
    twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(processor))))
    assert goes_on(twice) and goes_on(deepcopy(processor)) and goes_on(processor)


def test_a_batch_goes_on_in_another_process():
    processors = [under_way(ost.get_backend(name, VOCABULARY)) for name in ("native", "regex")]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert all(pool.map(goes_on, processors))


def test_a_deep_copy_shares_a_grammar_that_cannot_be_copied():
    backend = ToyBackend()
    backend.handle = threading.Lock()
    assert goes_on(deepcopy(under_way(backend)))


def in_a_child(check):
    def run():
        assert check()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join(30)
    child.kill()
    return child.exitcode == 0


def test_a_fork_in_the_middle_of_a_step(monkeypatch):
    processor, inside, forked = under_way(ToyBackend()), threading.Event(), threading.Event()
    fill = ToyMatcher.fill_bitmask

    def wait_and_fill(*arguments):
        if not inside.is_set():  # the first row has taken its token, and the second has not
            inside.set()
            forked.wait()
        fill(*arguments)

    monkeypatch.setattr(ToyMatcher, "fill_bitmask", wait_and_fill)
    thread = threading.Thread(target=goes_on, args=[processor])
    thread.start()
    try:
        assert inside.wait(30) and in_a_child(lambda: goes_on(processor))
    finally:
        forked.set()
        thread.join()


@pytest.mark.parametrize("name", NAMES)
def test_forks_while_a_thread_compiles_and_steps(name):
    backend, done = ost.get_backend(name, VOCABULARY), threading.Event()
    processor = backend.get_regex_logits_processor("abc")

    def work():
        fresh = backend.get_regex_logits_processor("a+b?")
        masks = [allowed(processor, [C, A, B][:end]) for end in (1, 2, 3)]
        return masks == [[{A, AB}], [{B}], [{C}]] and allowed(fresh, [C]) == [{A, AB}]

    thread = threading.Thread(target=lambda: any(not work() for _ in iter(done.is_set, True)))
    thread.start()
    try:
        assert all(in_a_child(work) for _ in range(5)) and thread.is_alive()
    finally:
        done.set()
        thread.join()
