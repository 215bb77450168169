"""Whole masks of nested parts, against a trivial matcher."""

import pickle
import random

import pytest

import outlines_structured as ost
from outlines_structured.vocabulary.encoding import split_references

from ..grammar.samples import seeds
from ..helpers import allowed_tokens
from . import matcher as trivial
from .nests import LEAVES, VOCABULARY, compiled_nests


@pytest.fixture(scope="module")
def backend():
    return ost.get_backend("native", VOCABULARY)


def shown(ids):
    return [VOCABULARY.tokens[id] or id for id in ids]


def assert_mask(matcher, state, nest, history):
    allowed, expected = allowed_tokens(matcher, VOCABULARY), trivial.allowed(state)
    place = f"{nest} after {shown(history)}"
    assert allowed == expected, f"{place}: {shown(allowed - expected)}, not {shown(expected - allowed)}"
    assert matcher.is_complete == trivial.is_complete(state), place
    assert matcher.is_terminated == (state == trivial.ENDED), place
    for id in range(VOCABULARY.vocab_size):
        assert matcher.accept_token(id) == (id in allowed), f"{place}: accept_token of {shown([id])}"
        matcher.rollback(id in allowed)
    return sorted(allowed)


def assert_completion(matcher, state, nest, history):
    ending = []
    for piece in split_references(matcher.completion()):
        ending += [piece] if isinstance(piece, int) else [VOCABULARY.tokens.index(bytes([b])) for b in piece]
    for id in ending:
        state = trivial.after(state, id)
    assert trivial.is_complete(state), f"{nest} after {shown(history)}: {shown(ending)} does not finish"


def assert_every_state(nest, compiled, most):
    """Breadth first. Each state is checked by every way into it, and left once."""
    queue, seen = [(compiled.matcher(), trivial.start(nest), ())], set()
    for matcher, state, history in queue:
        if state in seen or len(seen) == most:
            assert allowed_tokens(matcher, VOCABULARY) == trivial.allowed(state), (
                f"{nest} after {shown(history)}"
            )
            continue
        seen.add(state)
        assert_completion(matcher, state, nest, history)
        for id in assert_mask(matcher, state, nest, history):
            queue.append((matcher.fork(), trivial.after(state, id), (*history, id)))
            queue[-1][0].accept_token(id)
    trivial.forget()


def walk(nest, compiled, rng, steps=25):
    matcher, states, history = compiled.matcher(), [trivial.start(nest)], []
    for _ in range(steps):
        allowed = assert_mask(matcher, states[-1], nest, history)
        assert_completion(matcher, states[-1], nest, history)
        if history and (matcher.is_terminated or rng.random() < 0.15):
            count = rng.randint(1, min(3, len(history)))
            matcher.rollback(count)
            del history[-count:], states[-count:]
            continue
        matcher = matcher.fork() if rng.random() < 0.2 else matcher
        forced = matcher.forced_tokens()
        history.append(forced[0] if forced else rng.choice(allowed))
        assert matcher.accept_token(history[-1]), f"{nest} dictates {shown(history)}"
        states.append(trivial.after(states[-1], history[-1]))
    trivial.forget()


@pytest.mark.parametrize("leaf", LEAVES, ids=range(len(LEAVES)))
def test_a_leaf_means_the_same_alone_and_beside_any_other(backend, leaf):
    assert_every_state(leaf, backend.compile(leaf), 30)
    for other in [leaf, *random.Random(repr(leaf)).sample(list(LEAVES), 3), ost.FreeText(max_tokens=1)]:
        for nest in (ost.Concat(leaf, other), ost.Repeat(ost.OneOf(other, leaf), 2, 3)):
            assert_every_state(nest, backend.compile(nest), 6)


def test_every_state_of_random_nests(backend):
    for nest, compiled, _ in compiled_nests(backend, seeds(120)):
        assert_every_state(nest, compiled, 12)


def test_random_walks_meet_no_dead_end(backend):
    for nest, compiled, rng in compiled_nests(backend, (f"walk {seed}" for seed in seeds(120))):
        walk(nest, compiled, rng)


@pytest.mark.parametrize("cache_bytes", [0, 20_000])
def test_starved_caches_give_the_same_masks(cache_bytes):
    starved = ost.get_backend("native", VOCABULARY, limits=ost.Limits(cache_bytes=cache_bytes))
    for nest, compiled, rng in compiled_nests(starved, seeds(25)):
        walk(nest, compiled, rng, 8)


def test_precomputed_saved_and_pickled_grammars_give_the_same_masks(tmp_path):
    writer, reader = ost.get_backend("native", VOCABULARY), ost.get_backend("native", VOCABULARY)
    for nest, compiled, rng in compiled_nests(writer, seeds(40)):
        compiled.precompute(max_seconds=0.01)
        compiled.save(tmp_path / "nest.ostg")
        for copy in (compiled, reader.load(tmp_path / "nest.ostg"), pickle.loads(pickle.dumps(compiled))):
            assert copy.constraint == nest
            walk(nest, copy, rng, 8)
