"""A model that writes scraps of prose and JSON at random cannot make repair fail, or leave the constraint."""

import json
import os
import re
import zlib
from random import Random

import jsonschema
import pytest
import torch

import outlines_structured as ost

from .scripted import Scripted
from .test_repair import DATE, DOCUMENT, tool

SCRAPS = [
    *("The", "No", "Yes", "is", "1", "2", "0", "15", "May", "2023", "None", "null", "true", "red", "Red"),
    *("and", "a", "b", "d", "Rent", "due", "é", "```", "<tool_call>", "\\", "\\\\", '":', '",', '"}', "[]"),
    *',."{}[]-',
]
ITEM = {
    "type": "object",
    "properties": {"a": {"enum": ["red", 2]}},
    "required": ["a"],
    "additionalProperties": False,
}
SCHEMAS = [
    {"type": "integer", "maximum": 100},
    {"type": "boolean"},
    DATE,
    {"type": "string", "maxLength": 9},
    {"type": "array", "items": {"type": "string"}},
    {"type": "array", "items": {"type": "number"}, "minItems": 1},
    {"type": "array", "items": ITEM},
    {"type": "object", "properties": {"a": DATE, "b": {"type": ["integer", "null"]}}, "required": ["a", "b"]},
    ITEM,
]
CONSTRAINTS = [
    *SCHEMAS,
    ost.Regex("[A-Z][a-z]+"),
    ost.Regex(r"(\d+, )*red"),
    ost.Quote(DOCUMENT),
    ost.Concat("Say ", ost.JsonSchema(ITEM), ost.Choice(["!", "."])),
    *(ost.Tools([tool(a=DATE)], answer=answer) for answer in (ITEM, int, ost.Choice(["red", "No"]))),
    ost.Tools([tool(a=DATE, b={"type": "integer"})], format="qwen3_coder", choice="required"),
]
OPTIONS = [{}, {}, {"close_by_limit": True}, {"confidence": True}, {"seed": 1}, {"chat": False}]


@pytest.fixture(scope="module")
def erratic(smollm_tokenizer):
    scripted = Scripted(smollm_tokenizer)
    texts = [*SCRAPS, *(f" {it}" for it in SCRAPS), " ", "\n"]
    pool = sorted(
        {*smollm_tokenizer.encode("".join(texts)), *(smollm_tokenizer.encode(it)[0] for it in texts)}
    )
    pool += [smollm_tokenizer.eos_token_id]

    def logits_after(tokens):
        seed = zlib.crc32(repr((scripted.runtime.scripts, tokens[-2:])).encode())
        logits = torch.zeros(scripted.runtime.vocabulary.vocab_size)
        logits[pool] = 12 + 3 * torch.randn(len(pool), generator=torch.Generator().manual_seed(seed))
        return logits

    scripted.runtime.logits_after = logits_after
    return scripted


@pytest.mark.parametrize("seed", range(int(os.environ.get("OST_ERRATIC_CASES", len(CONSTRAINTS)))))
def test_the_text_fits(erratic, seed):
    constraint, options = CONSTRAINTS[seed % len(CONSTRAINTS)], Random(seed).choice(OPTIONS)
    result = erratic.generate(str(seed), constraint, "Is it ", max_tokens=64, **options)
    assert result.stats.tokens <= 64
    if result.finish_reason == "length" and "close_by_limit" not in options:
        assert result.value is None
    elif isinstance(constraint, dict):
        jsonschema.validate(json.loads(result.text), constraint, format_checker=jsonschema.FormatChecker())
    elif isinstance(constraint, ost.Regex):
        assert re.fullmatch(constraint.pattern, result.text)
    elif isinstance(constraint, ost.Quote):
        assert result.text in DOCUMENT
    elif isinstance(constraint, ost.Tools):
        assert result.value.tool_calls or result.value.answer is not None
    else:
        assert result.value[0]["a"] in ("red", 2)
