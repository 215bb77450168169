"""Tools as they are really declared, and running them."""

import datetime
import enum
import json
import pickle
import typing
import weakref
from functools import partial
from pathlib import Path

import pytest
from pydantic import BaseModel, Field, field_validator

import outlines_structured as ost

from ..helpers import fits


def hermes(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


@pytest.fixture
def takes(byte_backend):
    def takes(declared, name="f", **arguments):
        tools = ost.Tools([declared], "hermes", choice="required")
        return fits(byte_backend.compile(tools), hermes(name, **arguments))

    return takes


@pytest.mark.parametrize(
    "fields",
    [
        {"parameters": {"city": "string"}, "required": ["city"]},
        {"parameters": {"city": {"type": "string", "required": True}}},
        {"parameter": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}},
    ],
)
def test_loose_parameters_are_enforced_and_shown(takes, fields):
    declared = {"type": "function", "function": {"name": "f", **fields}}
    assert takes(declared, city="Oslo") and not takes(declared, city=1) and not takes(declared)
    shown = json.loads(ost.Tools([declared]).tools[0].shown)
    assert (shown["properties"], shown["required"]) == ({"city": {"type": "string"}}, ["city"])


def test_an_empty_properties_leaves_only_an_inner_object_open(takes):
    empty = {"type": "object", "properties": {}}
    inner = {
        "one": empty,
        "many": {"type": "array", "items": empty},
        "shut": empty | {"additionalProperties": False},
    }
    declared = {"name": "f", "parameters": {"type": "object", "properties": inner}}
    assert takes(declared, one={"a": 1}, many=[{"b": [2]}]) and not takes(declared, shut={"a": 1})
    assert not takes({"name": "f", "parameters": empty}, a=1)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("[a-z&&[^aeiou]]+", "bcd", "a]"),
        ("[[:digit:]]+", "12", "d]"),
        (r"a/b\/\\/", "a/b/\\/", "a/b"),
        ("a\nb", "a\nb", "ab"),
    ],
)
def test_the_regex_of_a_custom_tool_is_rusts(takes, pattern, good, bad):
    declared = {
        "type": "custom",
        "name": "f",
        "format": {"type": "grammar", "syntax": "regex", "definition": pattern},
    }
    assert takes(declared, input=good) and not takes(declared, input=bad)


@pytest.mark.parametrize("name", ["none", "auto", "required"])
def test_a_tool_with_the_name_of_a_choice_can_be_forced(byte_backend, name):
    for choice in ({"name": name}, {"type": "function", "function": {"name": name}}):
        grammar = byte_backend.compile(
            ost.Tools([{"name": name}, {"name": "other"}], "hermes", choice=choice)
        )
        texts = (hermes(name), hermes("other"), f"{hermes(name)}\n{hermes(name)}", "Prose.")
        assert [fits(grammar, text) for text in texts] == [True, False, False, False]
    with pytest.raises(ost.ConstraintError, match="not among"):
        ost.Tools([{"name": "other"}], choice={"name": name})


class Size(enum.Enum):
    SMALL = "s"


class Guest(BaseModel):
    name: str

    @field_validator("name")
    @classmethod
    def is_known(cls, name):
        if name == "?":
            raise ValueError("who is that")
        return name


class Point(typing.TypedDict):
    x: int


def run(function, name, **arguments):
    tools = ost.Tools([function], "hermes")
    return tools.run(tools.parse(hermes(name, **arguments)).tool_calls[0])


def test_run_gives_a_function_its_own_types():
    def book(
        day: datetime.date, file: Path, size: Size, guests: list[Guest], at: Point, nights: int = Field(3)
    ):
        return day, file, size, guests, at, nights

    found = run(book, "book", day="2031-05-04", file="a/b", size="s", guests=[{"name": "Ann"}], at={"x": 1})
    assert found == (datetime.date(2031, 5, 4), Path("a/b"), Size.SMALL, [Guest(name="Ann")], {"x": 1}, 3)


def test_run_with_positional_and_bound_parameters():
    def scale(n: int, by: int = 2, plus: int = 0, /, *, unit: str):
        return f"{n * by + plus}{unit}"

    assert run(partial(scale, unit="m"), "scale", n=3, plus=1) == "7m"


def test_run_makes_an_instance_of_a_class_or_says_why_not():
    tools = ost.Tools([Guest, {"name": "f"}], "hermes")
    assert tools.run(ost.ToolCall("1", "Guest", {"name": "Ann"})) == Guest(name="Ann")
    with pytest.raises(ost.ConstraintError, match="who is that"):
        tools.run(ost.ToolCall("1", "Guest", {"name": "?"}))
    with pytest.raises(ost.ConstraintError, match="as a function"):
        tools.run(ost.ToolCall("1", "f", {}))
    assert pickle.loads(pickle.dumps(tools)) == tools


def test_only_a_small_declaration_is_kept():
    """A server reads each one that its clients send."""
    small, large = ({"name": "f", "description": "a" * size} for size in (100, 1 << 20))
    assert ost.Tools([small]).tools[0] is ost.Tools([dict(small)]).tools[0]
    kept = weakref.ref(ost.Tools([large]).tools[0])
    assert kept() is None
