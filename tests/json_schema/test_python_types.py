import datetime
import enum
import ipaddress
import pickle
import random
import uuid
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NotRequired, TypedDict

import pydantic
import pytest
import typing_extensions
from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

import outlines_structured as ost


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = Field(9, ge=1, le=9)


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"
    friend: "Dog | None" = None


class Owner(BaseModel):
    name: str = Field(alias="fullName", max_length=5)
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    colours: set[Colour] = Field(min_length=2)


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    n: int


@dataclass
class Point:
    x: float
    y: Annotated[float, Field(gt=0, lt=1)] = 0.5


class Movie(TypedDict):
    title: str
    year: NotRequired[int]


class Shelf(typing_extensions.TypedDict):
    movies: list[Movie]


class Pair(NamedTuple):
    left: int
    right: bool = False


TYPES = [
    *(Owner, Open, Point, Movie, Shelf, Pair, Colour, Level, Literal["a", 1, None], int | str | None),
    *(list[int], set[float], frozenset[tuple[int, int]], tuple[int, ...], pydantic.RootModel[dict[str, int]]),
    *(dict[int, bool], dict[float, None], dict[Level, int], dict[Colour, int], dict[uuid.UUID, int]),
    *(datetime.date, datetime.time, datetime.datetime, datetime.timedelta, pydantic.NaiveDatetime),
    *(pydantic.AwareDatetime, uuid.UUID, pydantic.UUID4, Path, bytes, Decimal, pydantic.FiniteFloat),
    *(pydantic.HttpUrl, pydantic.AnyUrl, pydantic.FileUrl, pydantic.EmailStr, pydantic.IPvAnyAddress),
    *(ipaddress.IPv4Address, ipaddress.IPv6Address),
    Annotated[Decimal, Field(gt=0, le=5)],
    Annotated[Decimal, Field(max_digits=5, decimal_places=2)],
    Annotated[Decimal, Field(max_digits=3)],
    dict[Annotated[str, Field(pattern="^a")], int],
]


@pytest.mark.parametrize("python_type", TYPES, ids=lambda python_type: repr(python_type)[:50])
def test_what_fits_passes_the_types_own_validation(language, python_type):
    constraint = ost.JsonSchema(python_type)
    compiled, rng = language(constraint), random.Random(0)
    for _ in range(40):
        constraint.parse(compiled.walk(rng))


def test_the_value_is_an_instance():
    assert ost.JsonSchema(Point).parse('{"x": 1}') == Point(1.0)
    assert ost.JsonSchema({"type": "object"}).parse('{"x": 1}') == {"x": 1}


def test_a_class_allows_further_keys_only_if_it_keeps_them(language):
    assert language(Open).has({"n": 1, "more": 2})
    assert language(Movie).has({"title": "x"})
    assert not language(Movie).has({"title": "x", "more": 2})
    assert not language(Point).has({"x": 1, "more": 2})
    assert not language(Cat).has({"more": 2})


def test_a_type_travels_by_pickle_when_it_can():
    class Local(BaseModel):
        n: int

    assert pickle.loads(pickle.dumps(ost.JsonSchema(Point))).parse('{"x": 1}') == Point(1.0)
    assert pickle.loads(pickle.dumps(ost.JsonSchema(Local))) == ost.JsonSchema(Local)


def test_a_class_with_no_schema_is_refused():
    class Opaque:
        pass

    with pytest.raises(ost.ConstraintError, match="Opaque"):
        ost.JsonSchema(Opaque)


def test_a_rebuilt_class_is_read_again(language):
    class Item(BaseModel):
        n: int

    @dataclass
    class Box:
        item: Item

    assert ost.JsonSchema(Item).text is ost.JsonSchema(Item).text
    assert language(Box).has({"item": {"n": 1}})
    Item.model_fields["n"].annotation = bool
    Item.model_rebuild(force=True)
    assert language(Item).has({"n": True}) and not language(Item).has({"n": 2})
    assert language(Box).has({"item": {"n": True}})
    assert ost.JsonSchema(Item).parse('{"n": true}').n is True


def test_a_class_is_refused_until_it_is_fully_defined(language):
    class Early(BaseModel):
        late: "Late"

    with pytest.raises(ost.ConstraintError, match="Early"):
        ost.JsonSchema(Early)

    class Late(BaseModel):
        n: int

    Early.model_rebuild()
    assert language(Early).has({"late": {"n": 1}})


def test_a_type_of_outlines_in_a_field_is_a_whole_match(language):
    types = pytest.importorskip("outlines.types")

    class Host(BaseModel):
        address: types.ipv4
        pins: list[types.Regex("[0-9]{4}|none")]

    compiled = language(Host)
    texts = [
        f'{{"address": "{a}", "pins": ["{b}"]}}' for a in ("1.2.3.4", "x1.2.3.4") for b in ("1234", "12345")
    ]
    assert [text in compiled for text in texts] == [True, False, False, False]
    assert not compiled.notes


class Corner(TypedDict):
    x: int


@dataclass
class Shape:
    corners: list[Corner]
    name: str = ""


@pytest.mark.parametrize("type_", [Shape, list[Shape]])
def test_a_typed_dict_may_stand_in_a_dataclass(language, type_):
    text, value = '{"corners": [{"x": 1}]}', Shape([{"x": 1}])
    text, value = (text, value) if type_ is Shape else (f"[{text}]", [value])
    assert text in language(type_) and text.replace("1", "[]") not in language(type_)
    assert ost.JsonSchema(type_).parse(text) == value


def test_a_hidden_field_is_written_only_if_nothing_else_can_fill_it(language):
    class Ticket(BaseModel):
        owner: SkipJsonSchema[str]
        tags: list[SkipJsonSchema[int]]
        size: int | SkipJsonSchema[None]
        seen: SkipJsonSchema[bool] = False

    class Filled(Ticket):
        @model_validator(mode="before")
        @classmethod
        def fill(cls, data):
            return {"owner": "me", "tags": []} | data

    whole = '{"owner": "", "tags": [1], "size": 1}'
    texts = [whole, '{"size": 1}', whole.replace("1}", "null}"), whole.replace("}", ', "seen": true}')]
    assert [text in language(Ticket) for text in texts] == [True, False, False, False]
    assert [text in language(Filled) for text in texts] == [False, True, False, False]
