"""A small vocabulary with markers in it, and ways to drive a matcher over it."""

import json
from functools import cache

import numpy as np

import outlines_structured as ost
from outlines_structured.chat.arguments import ArgumentsParser
from outlines_structured.vocabulary.encoding import split_references

from ..helpers import BYTES, bits, byte_tokens

SPECIAL = ["<arg_key>", "</arg_value>", '<|"|>', "<|sep|>", "<|open|>", "<call>", "</call>", "<think>"]
PIECES = ["</parameter>", "</", "true", "null", "None", '", "', "\\n", "\\'", "é", "&amp;", "1", "[]", "<f"]
TEXTS = list(BYTES) + [piece.encode() for piece in PIECES if len(piece.encode()) > 1]
IDS = {name: len(TEXTS) + number for number, name in enumerate(SPECIAL)}
EOS = len(TEXTS) + len(SPECIAL)
_LIKELY = np.array([chr(id_) in "ab1 \n\"'\\<>/,:[]{}" or id_ > 255 for id_ in range(EOS + 1)])


@cache
def backend():
    vocabulary = ost.Vocabulary([*TEXTS, *[None] * (len(SPECIAL) + 1)], EOS)
    vocabulary.special_ids = IDS
    return ost.get_backend("native", vocabulary)


def accepts(compiled, text, *, special=False):
    """With `special`, the name of a special token stands for that token. A list is ids."""
    ids = byte_tokens(text, IDS if special else None) if isinstance(text, str) else text
    matcher = compiled.matcher()
    return all(map(matcher.accept_token, [*ids, EOS]))


def walk(compiled, rng, steps=60):
    """A whole text: random tokens, and then the shortest way to the end. A dead end raises."""
    matcher, ids = compiled.matcher(), []
    bitmask = np.zeros((1, EOS // 32 + 1), np.int32)
    while steps > 0:
        matcher.fill_bitmask(bitmask)
        mask = bits(bitmask[0])[: EOS + 1]
        if mask[EOS] and (mask.sum() == 1 or rng.random() < 0.1):
            break
        mask[EOS] = False
        steps -= mask.sum() > 1
        if rng.random() < 0.1 and (ending := _ending(matcher)):
            chosen = ending[: rng.randint(1, 30)]
        else:
            likely = mask & _LIKELY
            chosen = [
                int(rng.choice(np.flatnonzero(likely if likely.any() and rng.random() < 0.8 else mask)))
            ]
        assert all(map(matcher.accept_token, chosen))
        ids += chosen
    ending = _ending(matcher)
    assert all(map(matcher.accept_token, [*ending, EOS]))
    spellings = [*TEXTS, *map(str.encode, SPECIAL)]
    return b"".join(spellings[id_] for id_ in ids + ending).decode(errors="replace")


def _ending(matcher):
    pieces = split_references(matcher.completion())
    return [id_ for piece in pieces for id_ in ([piece] if isinstance(piece, int) else piece) if id_ != EOS]


def parse_arguments(text, schema, style):
    """The values of a whole text of `Arguments(schema, style)`."""
    return json.loads(ArgumentsParser(schema, style).feed(text, is_last=True))
