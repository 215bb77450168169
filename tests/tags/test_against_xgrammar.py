"""xgrammar defines structural tags, so it is the oracle: on random tags, and on its own for models."""

import json
import random
from functools import cache

import pytest

import outlines_structured as ost

from .samples import random_format
from .walking import EOS, IDS, SPECIAL, TEXTS, accepts, backend, walk

xgrammar = pytest.importorskip("xgrammar")


@cache
def compiler():
    tokens = [*TEXTS, *map(str.encode, SPECIAL), b""]
    return xgrammar.GrammarCompiler(xgrammar.TokenizerInfo(tokens, stop_token_ids=[EOS]), max_threads=1)


def oracle_for(tag):
    compiled = compiler().compile_structural_tag(json.dumps(tag))

    def oracle(text):
        matcher = xgrammar.GrammarMatcher(compiled)
        fits = matcher.accept_string(text) if isinstance(text, str) else all(map(matcher.accept_token, text))
        return fits and matcher.accept_token(EOS)

    return oracle


@pytest.mark.parametrize("seed", range(3))
def test_random_formats(seed):
    rng, verdicts = random.Random(seed), set()
    for _ in range(40):
        tag = {"type": "structural_tag", "format": random_format(rng, rng.randint(1, 2))}
        compiled, oracle = backend().compile(ost.StructuralTag(tag)), oracle_for(tag)
        texts = ["".join(rng.choices("ab1<>", k=rng.randint(0, 6))) for _ in range(100)]
        for text in (walk(compiled, rng, steps=8) for _ in range(5)):
            texts += [text, text[1:], text[:-1], text + rng.choice(texts), text + text]
        for text in texts:
            verdicts.add(oracle(text))
            assert accepts(compiled, text) == oracle(text), (json.dumps(tag), text)
    assert verdicts == {True, False}


def test_an_excluded_text_may_not_end_in_a_trigger():
    rules = [["ab", {"type": "const_string", "value": "1"}]]
    tag = {"type": "structural_tag", "format": {"type": "dispatch", "rules": rules, "excludes": ["1a"]}}
    compiled, oracle = backend().compile(ost.StructuralTag(tag)), oracle_for(tag)
    texts = ["bab1", "1ab1", "1bab1"]
    assert [accepts(compiled, text) for text in texts] == list(map(oracle, texts)) == [True, False, True]


def token(name):
    return {"type": "token", "token": name}


CALL = {
    "type": "tag",
    "begin": token("<call>"),
    "content": {"type": "regex", "pattern": "a+"},
    "end": token("</call>"),
}
TRIGGERED = {
    "type": "token_triggered_tags",
    "trigger_tokens": ["<call>"],
    "tags": [CALL],
    "exclude_tokens": ["b"],
}
DISPATCH = {
    "type": "token_dispatch",
    "rules": [["b", {"type": "const_string", "value": "a"}]],
    "exclude_tokens": ["<call>"],
}


@pytest.mark.parametrize(
    "content",
    [
        token(ord("a")),
        {"type": "exclude_token", "exclude_tokens": ["a", IDS["<call>"]]},
        {"type": "any_tokens", "exclude_tokens": ["b"]},
        *(
            TRIGGERED | {"at_least_one": one, "stop_after_first": stop}
            for one in (True, False)
            for stop in (True, False)
        ),
        DISPATCH,
        DISPATCH | {"loop": False},
    ],
)
def test_formats_of_tokens(content):
    rng, verdicts = random.Random(0), set()
    tag = {
        "type": "structural_tag",
        "format": {"type": "tag", "begin": "", "content": content, "end": token("<think>")},
    }
    compiled, oracle = backend().compile(ost.StructuralTag(tag)), oracle_for(tag)
    pieces = [
        *([id_] for id_ in (*b"abc", IDS["<call>"], IDS["<think>"])),
        [IDS["<call>"], *b"a", IDS["</call>"]],
    ]
    for _ in range(300):
        ids = [id_ for piece in rng.choices(pieces, k=rng.randint(0, 4)) for id_ in piece] + [IDS["<think>"]]
        verdicts.add(oracle(ids))
        assert accepts(compiled, ids) == oracle(ids), ids
    assert verdicts == {True, False}
    for _ in range(10):
        walk(compiled, rng, steps=10)


PARAMETERS = {
    "type": "object",
    "properties": {
        "s": {"type": "string"},
        "n": {"type": "integer", "minimum": 1},
        "e": {"enum": ["x", "y"]},
        "o": {"type": "object", "properties": {"l": {"type": "array", "items": {"type": "boolean"}}}},
    },
    "required": ["s", "n"],
}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in "fg"]


@pytest.mark.parametrize("model", sorted(xgrammar.builtin_structural_tag._structural_tag_registry))
def test_the_tags_of_models(model):
    rng = random.Random(model)
    for choice in ("auto", "required"):
        tag = xgrammar.get_model_structural_tag(model, TOOLS, choice, reasoning=choice == "auto")
        compiled, oracle = backend().compile(ost.StructuralTag(tag)), oracle_for(tag.model_dump())
        for _ in range(6):
            text = walk(compiled, rng)
            cut = rng.randint(0, len(text))
            for one in (text, text[:cut], text[:cut] + text[cut + 1 :]):
                assert accepts(compiled, one) == oracle(one), repr(one)
