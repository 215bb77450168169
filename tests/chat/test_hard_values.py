"""Values that are easy to misspell, as each template renders them."""

import json
import re

import pytest

import outlines_structured as ost
from outlines_structured.chat.named import NAMED

from .helpers import allows, byte_backend, message, read_back, specials_of, tokenizer_with
from .test_trl import TEMPLATES, rendered

STRINGS = [
    "",
    " a ",
    'a "b"',
    "it's",
    "'\"",
    "a\\b\\",
    "a\nb\n",
    "\t\r",
    "é 東京 😀",
    "a<b>&c",
    "\u2028\x7f\xa0",
]
KEYS = ["a", "two words", "é", "a-b.c", "it's", "f(x)", "a,b", "1"]
VALUES = {
    "string": [*STRINGS, "None", "null", "1", "[]", '{"a": 1}'],
    "number": [0, -3, 1.0, 1e-07, -2.5e-10, 1e22, 12345678901234],
    "boolean": [True, False],
    "null": [None],
    "array": [[], [[]], [{}], [None, True, False, 1e-07], [[None], {"a": None}], *([it] for it in STRINGS)],
    "object": [{}, {"a": None, "b": {"c": [False, None], "d": {}}}, *({key: "x"} for key in KEYS)],
}
PARAMETERS = {
    **{f"{kind}_": ({"type": kind}, values) for kind, values in VALUES.items()},
    # Some templates paste in the ASCII JSON of `message`, and an enum's member has no spelling with \uXXXX.
    "listed": ({"enum": STRINGS}, [it for it in STRINGS if it.isascii()]),
    "matched": ({"type": "string", "pattern": "^[^z]*$"}, STRINGS),
    "untyped": ({}, ["a", "", 1e-07, True, None, [None], {"a": True}]),
    "unique": ({"type": "array", "items": {"type": "string"}, "uniqueItems": True}, [STRINGS[1:]]),
}
TOOLS = [{"name": "get", "parameters": {"properties": {key: it for key, (it, _) in PARAMETERS.items()}}}]
CALLS = [
    ("get", {}),
    ("get", {key: values[0] for key, (_, values) in PARAMETERS.items()}),
    *(("get", {key: it}) for key, (_, values) in PARAMETERS.items() for it in values),
]


def check(tools, specials, render):
    grammar = byte_backend(specials).compile(tools)
    style = tools._format.style
    end = style.string_end if style and style.raw_strings else None  # which no raw string can hold
    calls = [
        it for it in CALLS if not any(isinstance(one, str) and end and end in one for one in it[1].values())
    ]
    pasted = re.search(r"""(['"])a\\b\1""", render(("get", {"string_": "a\\b"})))
    if style and "python" in style.values and pasted:
        # The template escapes nothing, so only some of what it renders is the Python that its model writes.
        spoiling = {pasted[1], "\\", "\r"}
        calls = [
            it
            for it in calls
            if not any(isinstance(one, str) and {*one} & spoiling for one in it[1].values())
        ]
    texts = [(render(call), call) for call in calls]
    assert [text for text, _ in texts if not allows(grammar, text, specials)] == []
    assert [text for text, call in texts if _exact(read_back(tools, text)) != _exact([call])] == []


def _exact(calls):
    """In which 1, 1.0 and True differ."""
    return json.dumps(calls, sort_keys=True)


@pytest.mark.parametrize("name", TEMPLATES)
def test_template(name):
    tokenizer = tokenizer_with(TEMPLATES[name])
    if rendered(tokenizer, CALLS[:1]) is None:
        pytest.skip("it renders no call")
    tools = ost.Tools(TOOLS, format=tokenizer)
    check(tools, specials_of(TEMPLATES[name]), lambda call: rendered(tokenizer, [call]))


@pytest.mark.parametrize("format", NAMED)
def test_named_format(format):
    tools = ost.Tools(TOOLS, format=format)
    check(tools, (), lambda call: NAMED[format].write("", message([call])["tool_calls"]))
