"""Whatever the mask allows reads as calls and an answer that fit, in pieces as in one."""

import os
import re

import jsonschema
import pytest

import outlines_structured as ost
from outlines_structured.chat.named import NAMED

from .helpers import SCHEMAS, TOOLS, VALID, byte_backend, message, read_back, walk

SEEDS = int(os.environ.get("OST_WALKS", "3"))
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
OPTIONS = {
    "auto": {},
    "one call": {"parallel": False, "allowed": ["search"]},
    "required": {"choice": "required", "reasoning": 30},
    "object": {"answer": COUNT},
    "number": {"answer": {"type": "integer"}},
    "text": {"answer": ost.Regex(r"\s?[a-c]{2}")},
}


@pytest.mark.parametrize("format", sorted(NAMED.keys() - {"fallback"}))
@pytest.mark.parametrize("name", OPTIONS)
def test_walks(format, name):
    tools, named = ost.Tools(TOOLS, format, **OPTIONS[name]), NAMED[format]
    calls = [named.write("", message([call])["tool_calls"]) for call in VALID]
    links = [link.text for link in tools.turn.format.links if link.text]
    fragments = [*calls, *links, *re.findall("<[^<]+", calls[0]), '{"n": 1}', "\\d", '"', "}", "\n", "ab"]
    for seed in range(SEEDS):
        text = walk(byte_backend().compile(tools), f"{format}{name}{seed}", fragments)
        found, reply = read_back(tools, text), tools.parse(text)
        for called, arguments in found:
            jsonschema.validate(arguments, SCHEMAS[called])
            assert called in tools.allowed, text
        assert (found or name != "required") and (len(found) < 2 or tools.parallel), text
        if not found and name == "text":
            assert re.fullmatch(tools.answer.pattern, reply.answer), text
        elif not found and tools.answer:
            jsonschema.validate(reply.answer, OPTIONS[name]["answer"])
