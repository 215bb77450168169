"""Does the work that nearly every schema needs when a backend is made, so that no request waits for it."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import cache

import numpy as np

from outlines_structured.constraints import JsonSchema, Lark, OneOf
from outlines_structured.errors import MatcherError
from outlines_structured.grammar.meter import Meter
from outlines_structured.grammar.readers.constraint import read_constraint
from outlines_structured.limits import Limits
from outlines_structured.vocabulary import Vocabulary

from . import _engine
from .precomputing import follow
from .skeletons import SkeletonReaders

_FEWEST_TOKENS = 10_000
"""With fewer, nothing takes long enough to be worth doing ahead."""
_LONG_STRING = 256
_FORMATS = {
    "date": "2024-05-17",
    "date-time": "2024-05-17T09:30:00Z",
    "time": "09:30:00Z",
    "email": "ann.lee@example.com",
    "uri": "https://example.com/a/b.html",
    "uuid": "3f2b8c1e-9d4a-4e7b-a1c6-0b5d2e8f7a93",
}
_DRAFTS = [f"http://json-schema.org/draft-0{number}/schema#" for number in (4, 6, 7)]
_DRAFTS += ["https://json-schema.org/draft/2020-12/schema"]


@cache
def load_readers() -> None:
    """Once in a process: imports the usual readers, and builds the usual formats and classes."""
    grammar = Lark('start: /[\\d\\s]\\w/ "a"i CNAME\n%import common.CNAME')
    formats = {"anyOf": [{"format": name} for name in _FORMATS]}
    read_constraint(OneOf(formats, grammar), _engine.Solver(Meter(Limits())))


def warm_up(readers: SkeletonReaders, vocabulary: Vocabulary) -> None:
    """Writes one document with the usual kinds of value. The reader and the lexicon keep what that takes."""
    if len(vocabulary.tokens) < _FEWEST_TOKENS:
        return
    values: list[tuple[object, object]] = [
        ({"type": "string"}, "Some text, too."),
        ({}, {"a": [1, True, None]}),
        *(({"type": "string", "format": name}, text) for name, text in _FORMATS.items()),
    ]
    for kind, number in (("integer", 1700000000250), ("number", 1250.756125)):
        values += [({"type": kind} | bound, number) for bound in ({}, {"minimum": 0}, {"minimum": 1})]
        values += [({"type": "array", "items": {"type": kind}}, [0, -number])]
    # A counted string passes through the states of all smaller counts.
    values += [({"type": "string", "minLength": 1, "maxLength": _LONG_STRING}, "a" * _LONG_STRING)]
    properties = {f"key {index}": schema for index, (schema, _) in enumerate(values)}
    document = dict(zip(properties, (value for _, value in values), strict=True))
    for draft in _DRAFTS:
        readers.compile(JsonSchema({"$schema": draft, "type": "null"}))
    if read := readers.compile(JsonSchema({"type": "object", "properties": properties})):
        list(follow(read[0], vocabulary, json.dumps(document)))
        _follow_bytes(read[0], vocabulary, json.dumps(document, indent=2))


def _follow_bytes(compiled: _engine.CompiledGrammar, vocabulary: Vocabulary, text: str) -> None:
    """Asks for the mask after each byte, since another text has its tokens end in other places."""
    matcher = _engine.Matcher(compiled)
    bitmask = np.zeros((1, (vocabulary.vocab_size + 31) // 32), np.int32)
    with suppress(MatcherError):
        for byte in text.encode():
            matcher.fill_bitmask(bitmask)
            matcher.accept_bytes(bytes([byte]))
