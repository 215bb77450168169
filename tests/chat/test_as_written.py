"""Turns as models write them, which their templates do not render.

Each row of the corpus names a template of `trl`. The rows are model-written, after the kinds of output that
the trackers of llama.cpp, vLLM and Ollama report.
"""

import json
from functools import cache
from pathlib import Path

import pytest

import outlines_structured as ost

from ..helpers import feed
from .helpers import QUESTION, allows, byte_backend, read_back, specials_of, tokenizer_with, trl_templates

CORPUS = Path(__file__).parents[1] / "data" / "calls-as-written.jsonl"
ROWS = [json.loads(line) for line in CORPUS.read_text(encoding="utf-8").splitlines()]
TEMPLATES = trl_templates()
TEXT = {"type": "string"}
WRITE = {
    "path": TEXT | {"minLength": 1},
    "text": TEXT,
    "mode": {"enum": ["new"]},
    "lines": {"type": "integer"},
}
TOOLS = [
    {"name": "look", "parameters": {"properties": {"place": TEXT}, "required": ["place"]}},
    {"name": "write", "parameters": {"properties": WRITE, "required": ["path", "text"]}},
    {"name": "tag", "parameters": {"properties": {"dc:title": TEXT}}},
]


@cache
def tools_for(name):
    template = TEMPLATES.get(name) or pytest.skip("trl is not installed")
    return ost.Tools(TOOLS).prompt(tokenizer_with(template), QUESTION)[1]


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_turn(row):
    tools, text = tools_for(row["format"]), row["text"]
    if row.get("masked"):
        assert not feed(byte_backend().compile(tools).matcher(), text)
        return
    for specials in ((), specials_of(TEMPLATES[row["format"]])):
        assert allows(byte_backend(specials).compile(tools), text, specials)
    assert read_back(tools, text) == [tuple(call) for call in row["calls"]]
    reply = tools.parse(text)
    assert (reply.content, reply.reasoning) == (row["content"], row["reasoning"])
