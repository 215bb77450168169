"""Templates on a tokenizer that is not their own, and the texts that they render."""

import json
import random
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

from ..helpers import BYTES, fits, new_byte_backend

EOS = "</s>"
WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where"},
        "days": {"type": "integer", "minimum": 1, "maximum": 7, "description": "How long"},
        "unit": {"type": "string", "enum": ["C", "F"], "description": "Which"},
    },
    "required": ["city"],
}
SEARCH = {
    "type": "object",
    "properties": {
        "terms": {"type": "array", "items": {"type": "string"}, "maxItems": 3, "description": "What"},
        "exact": {"type": "boolean", "description": "How"},
        "near": {
            "type": "object",
            "description": "Where",
            "properties": {"x": {"type": "number"}, "on": {"type": "boolean"}, "tag": {"type": "string"}},
        },
    },
    "required": ["terms"],
}
SCHEMAS = {"get": {"type": "object", "properties": {}}, "get_weather": WEATHER, "search": SEARCH}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Does it.", "parameters": schema}}
    for name, schema in SCHEMAS.items()
]
VALID = [
    ("get_weather", {"city": "São Paulo", "days": 3, "unit": "C"}),
    ("get_weather", {"unit": "F", "city": "123"}),
    ("search", {"terms": ["a b", "true"], "exact": True, "near": {"x": -1.5, "on": False, "tag": "t"}}),
    ("get", {}),
]
INVALID = [
    ("get_weather", {"city": "Paris", "days": 30}),
    ("get_weather", {"city": "Paris", "unit": "K"}),
    ("get_weather", {"city": "Paris", "required": ["city"]}),
    ("get_weather", {"days": 2}),
    ("search", {"terms": ["a", "b", "c", "d"]}),
    ("get", {"city": "Paris"}),
    ("get_time", {"city": "Paris"}),
]
QUESTION = [{"role": "user", "content": "Question?"}]
_SPECIAL = re.compile(r"<[|｜][^<>\s]+>|<[^<>\s]+\|>|\[[A-Z_/]{4,}\]")


def trl_templates():
    """By name. The package is not imported, for it wants more than these files do."""
    spec = find_spec("trl")
    folder = Path(spec.origin).parent / "chat_templates" if spec else Path("/nonexistent")
    return {path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.jinja"))}


def tokenizer_with(template):
    inner = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    return PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token=EOS, chat_template=template
    )


byte_backend = cache(new_byte_backend)


def specials_of(template):
    return tuple(sorted(set(_SPECIAL.findall(template))))


def allows(grammar, text, specials=()):
    return fits(grammar, text, {name: 257 + at for at, name in enumerate(specials)})


def message(calls, content="", as_text=False, **fields):
    listed = [
        {
            "id": f"abcdefgh{at}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(values) if as_text else values},
        }
        for at, (name, values) in enumerate(calls)
    ]
    return {"role": "assistant", "content": content, **({"tool_calls": listed} if calls else {}), **fields}


def read_back(tools, text):
    """The calls of a text, which must read the same when it comes a character at a time."""
    reply, parser = tools.parse(text), tools.parser()
    deltas = [delta for char in text for delta in parser.feed(char)] + parser.close()
    assert parser.reply == reply
    for kind in ("content", "reasoning"):
        assert "".join(it.text for it in deltas if it.kind == kind) == (getattr(reply, kind) or "")
    calls = [(call.name, call.arguments) for call in reply.tool_calls]
    streamed = [
        (
            call.text,
            json.loads(
                "".join(it.text for it in deltas if it.kind == "arguments" and it.index == call.index)
            ),
        )
        for call in deltas
        if call.kind == "call"
    ]
    assert streamed == calls
    return calls


def walk(grammar, seed, fragments, specials=()):
    """A random sentence. It likes the format's own fragments, also in places where they do not belong."""
    rng, matcher = random.Random(seed), grammar.matcher()
    mask = np.zeros((1, (257 + len(specials) + 31) // 32), np.int32)
    names = list(BYTES) + [b""] + [name.encode() for name in specials]
    text = b""
    for step in range(20_000):
        matcher.fill_bitmask(mask)
        allowed = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()
        if 256 in allowed and rng.random() < (0.1 if step < 150 else 0.9):
            return text.decode()
        ids = []
        if len(allowed) > 20 and rng.random() < 0.6:
            fragment = rng.choice(fragments).encode()
            ids = list(fragment if rng.random() < 0.8 else fragment[: rng.randrange(len(fragment))])
        if not ids or ids[0] not in allowed:
            plain = [id_ for id_ in allowed if id_ != 256]
            likely = [id_ for id_ in plain if not 127 <= id_ < 256] if rng.random() < 0.9 else plain
            if not plain:
                return text.decode()
            ids = [rng.choice(likely or plain)]
        for id_ in ids:
            if not matcher.accept_token(id_):
                break
            text += names[id_]
    raise AssertionError(f"the walk does not end: {text[-200:]!r}")
