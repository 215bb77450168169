"""The caches change how fast a mask comes, never what it holds."""

import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import outlines_structured as ost

from ..helpers import mask
from ..pitfalls import PITFALLS, constraint_of
from .helpers import ARITHMETIC, ENGINES, masks_along, new_backend, spanning_vocabulary

VOCABULARY = spanning_vocabulary()
DOCUMENT = '{"a": [1, 12, {"ab": "", "a": [[true]]}], "b": {"a": "x"}}'


def backend_with(engine="tier", **limits):
    return new_backend(VOCABULARY, engine, limits=ost.Limits(**limits))


@pytest.mark.parametrize("cache_bytes", [0, 60_000])
@pytest.mark.parametrize("engine", ENGINES)
def test_the_pitfalls_have_the_same_masks_with_small_caches(engine, cache_bytes):
    roomy, starved = backend_with(), backend_with(engine, cache_bytes=cache_bytes)
    evictions = 0
    for case in PITFALLS:
        pair = [backend.compile(constraint_of(case)) for backend in (roomy, starved)]
        for text in [case["accept"][-1], case["reject"][0]]:
            masks = [masks_along(compiled, VOCABULARY, text[:60]) for compiled in pair]
            assert np.array_equal(*masks), case["id"]
        assert pair[0].stats.evictions == 0
        evictions += pair[1].stats.evictions
    assert evictions > 20


@pytest.mark.parametrize("engine", ENGINES)
def test_a_matcher_rolls_back_past_an_eviction(engine):
    compiled = backend_with(engine, cache_bytes=0).compile(ost.JsonObject())
    expected = masks_along(backend_with().compile(ost.JsonObject()), VOCABULARY, DOCUMENT)
    matcher = compiled.matcher()
    assert all(map(matcher.accept_token, VOCABULARY.encode(DOCUMENT.encode())))
    for before in expected[-2::-1]:
        matcher.rollback(1)
        assert (mask(matcher.fork(), VOCABULARY) == before).all()


@pytest.mark.parametrize("engine, budget", [("tier", 200_000), ("general", 1 << 20)])
def test_many_grammars_stay_within_the_budget(engine, budget):
    backend = backend_with(engine, cache_bytes=budget)
    grammars = [backend.compile(ost.JsonSchema({"required": [f"key {number}"]})) for number in range(200)]
    for number, compiled in enumerate(grammars):
        masks_along(compiled, VOCABULARY, f'{{"key {number}": {DOCUMENT}}}')
        assert sum(each.stats.bytes for each in grammars) + compiled.stats.shared_bytes <= budget
    assert grammars[0].stats.evictions > 0


@pytest.mark.parametrize(
    "constraint, text",
    [
        (ost.JsonObject(), lambda n: '{"a":[' * n + "1" + "]}" * n),
        (ARITHMETIC, lambda n: "(1+" * n + "x" + ")" * n),
        (ost.JsonSchema({"items": {"type": "integer"}, "maxItems": 10000}), lambda n: "[" + "1," * n + "1]"),
        (ost.JsonSchema({"type": "string", "maxLength": 10000}), lambda n: '"' + "a" * n + '"'),
    ],
)
def test_a_mask_seen_before_is_a_look_up_at_any_depth_and_count(constraint, text):
    compiled = backend_with("general").compile(constraint)
    masks_along(compiled, VOCABULARY, text(30))
    before = compiled.stats
    steps = len(masks_along(compiled, VOCABULARY, text(300)))
    assert before.misses > 0
    assert (compiled.stats.misses, compiled.stats.hits) == (before.misses, before.hits + steps)


@pytest.mark.parametrize(
    "constraint, text",
    [
        (ost.Gbnf('root ::= item | item "," root\nitem ::= "x" | "(" root ")"'), lambda n: "x," * n + "x"),
        (ost.Lark('start: "x" start?'), lambda n: "x" * n),
        (ost.Lark('start: "x" start? nothing\nnothing:'), lambda n: "x" * n),
        (ost.Lark('start: start "x" |'), lambda n: "x" * n),
        (ARITHMETIC, lambda n: "(" * n + "1" + ")" * n),
        (ost.JsonObject(), lambda n: "{" + ",".join(f'"k{key}":0' for key in range(n // 4)) + "}"),
    ],
)
def test_long_texts_take_linear_memory_and_bounded_work_a_step(constraint, text):
    used = []
    for length in (1_000, 10_000):
        compiled = backend_with("general", step_work=4_000).compile(constraint)
        assert masks_along(compiled, VOCABULARY, text(length))[-1][-1]
        used.append(compiled.stats.bytes + compiled.stats.shared_bytes)
    assert used[1] < 20 * used[0]


def document_masks(compiled):
    return masks_along(compiled, VOCABULARY, DOCUMENT)


@pytest.mark.parametrize("cache_bytes", [60_000, 1 << 28])
@pytest.mark.parametrize("engine", ENGINES)
def test_threads_share_one_compiled_grammar(engine, cache_bytes):
    expected = document_masks(backend_with().compile(ost.JsonObject()))
    backend = backend_with(engine, cache_bytes=cache_bytes)
    compiled = backend.compile(ost.JsonObject())

    def work(number):
        # Long calls let go of the GIL, so these really overlap with the other threads' steps.
        backend.compile(ost.Regex(rf"\w{{{number + 1}}}\b")).matcher().completion()
        if number % 16 == 0:
            compiled.precompute(max_seconds=0.01)
        return document_masks(compiled)

    with ThreadPoolExecutor(8) as pool:
        assert all(np.array_equal(masks, expected) for masks in pool.map(work, range(64)))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_compiled_grammar_goes_to_a_worker_process(method):
    compiled = backend_with().compile(ost.JsonObject())
    expected = document_masks(compiled)
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert np.array_equal(pool.submit(document_masks, compiled).result(timeout=120), expected)


def test_a_pickled_grammar_keeps_its_notes():
    compiled = backend_with().compile(ost.JsonSchema({"type": "string", "format": "no-such-format"}))
    assert compiled.notes and pickle.loads(pickle.dumps(compiled)).notes == compiled.notes
