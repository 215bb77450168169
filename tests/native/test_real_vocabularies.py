"""Whole masks on real tokenizers, where the splitter's short cuts come into play.

The reference tries each token's bytes on the parser, with no trie, split or classifier. The property
tests compare that path with outside oracles.
"""

import numpy as np
import pytest

import outlines_structured as ost

from ..helpers import mask
from .helpers import ARITHMETIC, ENGINES, new_backend


def string(**keywords):
    return ost.JsonSchema({"type": "array", "items": {"type": "string", **keywords}})


def unique(**items):
    return ost.JsonSchema({"type": "array", "items": items, "uniqueItems": True})


OPEN_OBJECT = ost.JsonSchema(
    {"properties": {"name": {"type": "string"}, "/": {}, "a.": {}}, "type": "object"}
)
SHORT_KEYS = ost.JsonSchema({"type": "object", "propertyNames": {"pattern": "^[a-z.]{1,3}$"}})

CASES = [
    (ost.JsonObject(), ["", '{"":"', '{"a":1,"a', '{".":[[{"/":1,', '{"a":1,"\\u006', '{"é":"\\']),
    (OPEN_OBJECT, ['{"', '{"name', '{"name":"x', '{"b":1,"a', '{"b":1,"name', '{"b":1,']),
    (SHORT_KEYS, ['{"the":1,"', '{"the":1,"t', '{"a.":1,"a']),
    (string(minLength=4, maxLength=9), ["[", '["', '["é', '["abcdefg', '["abcdefghi']),
    (string(minLength=300, maxLength=5000), ['["', '["' + "x" * 297, '["' + "x" * 4996]),
    (string(pattern="^[a-z_]{2,12}$"), ['["', '["abcdefgh']),
    (string(pattern="^.{1,20}$"), ['["', '["' + "x" * 14]),
    (string(pattern="[0-9a-f]{12}"), ['["', '["x0123456789']),
    (string(pattern=r"^(\S+\s+){0,7}\S+$", maxLength=40), ['["', '["a b c d e f g', '["' + "x" * 27]),
    (string(format="email"), ['["a', '["a@b']),
    (unique(type="string"), ['["", "a', '["a","a', '[".","']),
    (unique(enum=["a", "b", "."]), ['["a', '["a","b",".', '["b","a']),
    (unique(type="integer"), ["[1", "[12,1", "[1,2,"]),
    (ost.Regex(r"\w+ [^\n]{0,30}\."), ["", "é", "a " + "x" * 20]),
    (ost.Regex(r"(?:(?!the)[\s\S])*"), ["", "t"]),
    (ARITHMETIC, ["", "f(((x", "1", "if", "if x ", "(" * 200 + "1."]),
    (ost.Gbnf('root ::= ([a-z]+ | "(" root ")")+ "s."'), ["", "((ab", "as"]),
    (string(pattern=r"^(\S+\s+){0,30}\S+$"), ['["a', '["' + "a " * 20, '["' + "a " * 29]),
    (string(format="uri", maxLength=400), ['["a:b', '["a:' + "b" * 200, '["a:' + "b" * 370]),
    (string(pattern="^[a-z]{1,60}$"), ['["a', '["' + "a" * 27, '["' + "a" * 45]),
    (ost.Repeat(ost.OneOf(OPEN_OBJECT, ost.Regex(r"\w+ ?")), max=3), ["", "a b ", "{}"]),
    (ost.Concat(ost.FreeText(excludes="th"), ost.Regex("[a-z]{0,3}"), "."), ["", "at", "ath"]),
    (ost.Concat(ost.FreeText("</b>", excludes=["=>", "é."]), "\n"), ["", "<", "</b", "=", "é"]),
]


@pytest.fixture(scope="module", params=["gpt2_vocabulary", "llama3_vocabulary"])
def backends(request):
    return [new_backend(request.getfixturevalue(request.param), engine) for engine in ENGINES]


@pytest.mark.parametrize("constraint, texts", CASES, ids=range(len(CASES)))
def test_a_mask_holds_just_the_tokens_whose_bytes_fit(backends, constraint, texts):
    vocabulary = backends[0].vocabulary
    for text in texts:
        on_the_tier, matcher = (backend.compile(constraint).matcher() for backend in backends)
        assert (
            matcher.accept_bytes(text.encode())
            == on_the_tier.accept_bytes(text.encode())
            == len(text.encode())
        )
        first = set(matcher.next_bytes())
        fits = matcher.can_continue
        expected = np.array(
            [bool(token) and token[0] in first and fits(token) for token in vocabulary.tokens]
        )
        expected[list(vocabulary.eos_token_ids)] = matcher.is_complete
        for one in (matcher, on_the_tier):
            wrong = np.flatnonzero(mask(one, vocabulary) != expected)
            assert [vocabulary.tokens[token] for token in wrong[:10]] == [], text
