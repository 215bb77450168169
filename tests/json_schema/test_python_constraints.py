"""What fits the grammar of a Python type passes Pydantic's validation, and the other way round."""

import collections
import dataclasses
import enum
import ipaddress
import json
import random
import re
import typing
import uuid
import zoneinfo
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal

import annotated_types
import pydantic
import pytest
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    StringConstraints,
    TypeAdapter,
    create_model,
)
from typing_extensions import TypeAliasType, TypedDict

import outlines_structured as ost

if tuple(map(int, pydantic.VERSION.split(".")[:2])) < (2, 14):
    pytest.skip("older versions of Pydantic lack some of these types", allow_module_level=True)

EAST, WEST = timezone(timedelta(hours=5, minutes=30)), timezone(timedelta(hours=-8))


def same(value):
    return value


def within(python_type, **constraints):
    return Annotated[python_type, Field(**constraints)]


def after(python_type, **constraints):
    return Annotated[python_type, AfterValidator(same), Field(**constraints)]


def model(config=None, **fields):
    return create_model("Model", __config__=ConfigDict(**config or {}), **fields)


def aliased(python_type, alias, *default):
    return python_type, Field(*default, validation_alias=alias)


def validates(python_type, text):
    try:
        TypeAdapter(python_type).validate_json(text)
    except (pydantic.ValidationError, TypeError):
        return False
    return True


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Mixed(enum.Enum):
    ONE = 1
    TEXT = "x"
    PAIR = (1, 2)


class Point(BaseModel, frozen=True):
    x: int = Field(ge=0, le=9)
    name: str = Field("", max_length=3)


class Tree(BaseModel):
    kind: Literal["tree"] = Field("tree", alias="Kind")
    children: list[Annotated["Tree | Leaf", Field(discriminator="kind")]] = Field([], max_length=2)


class Leaf(BaseModel):
    kind: Literal["leaf"] = Field("leaf", alias="Kind")


class Extras(BaseModel, extra="allow"):
    __pydantic_extra__: dict[within(str, pattern="^x"), int]
    n: int


@dataclasses.dataclass
class Plain:
    text: str


@pydantic.dataclasses.dataclass(config=ConfigDict(extra="forbid"))
class Derived:
    n: int = Field(validation_alias=AliasPath("a", "n"))
    twice: int = dataclasses.field(default=0, init=False)


class Row(TypedDict):
    first: Annotated[int, Field(validation_alias=AliasPath("cells", 0))]


Small = TypeAliasType("Small", int | float)
Mail = TypeAliasType("Mail", pydantic.EmailStr)

ENFORCED = [
    within(int | float, ge=1, le=5),
    within(int | float | None, gt=0.5, lt=2.5),
    within(int | str, ge=1),
    within(int | Decimal, ge=Decimal("0.1"), multiple_of=2, le=100),
    within(Small, ge=1, le=5),
    within(Literal[1, 5, 9], gt=1),
    within(Literal["a", "abc"], min_length=2),
    within(Literal["a", "b"], pattern="a"),
    within(Level, ge=2),
    Annotated[int, Field(ge=1, le=5), pydantic.WithJsonSchema({"type": "integer"})],
    within(Json[int], gt=3),
    within(Annotated[int | float, pydantic.WithJsonSchema({"type": "number"})], ge=1, le=5),
    within(pydantic.EmailStr, max_length=12),
    within(Any, ge=3),
    within(str | list[int] | dict[str, int], min_length=1, max_length=2),
    within(date | None, ge=date(2024, 2, 28), lt=date(2024, 3, 2)),
    within(date, gt="2999-12-31"),
    within(datetime, gt=datetime(2020, 1, 1, 12), le=datetime(2020, 1, 1, 12, 0, 1, 500)),
    within(time, ge=time(9), lt=time(17, 30)),
    within(timedelta, gt=timedelta(0), le=timedelta(hours=36)),
    within(timedelta, ge=timedelta(days=-400, seconds=0.25), lt=timedelta(seconds=-0.5)),
    within(timedelta, ge=timedelta(days=1)),
    within(float, multiple_of=0.1, ge=-1000, le=1000),
    within(Decimal, max_digits=3, ge=100),
    within(Decimal, max_digits=2, decimal_places=2),
    within(Decimal, decimal_places=5),
    within(Fraction, ge=Fraction(1, 3), le=Fraction(2, 5)),
    within(tuple[int, int], max_length=5),
    within(pydantic.SecretStr, min_length=3, max_length=4),
    within(pydantic.ByteSize, le=1000),
    within(pydantic.Base64Bytes, min_length=2, max_length=4),
    within(typing.Sequence[int], min_length=1),
    within(collections.deque[int], max_length=1),
    within(set[Level], min_length=2),
    Annotated[str, StringConstraints(strip_whitespace=True, min_length=2, max_length=3)],
    Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^\s?.\s?$")],
    Annotated[uuid.UUID, pydantic.types.UuidVersion(5)],
    *(
        complex,
        Fraction,
        pydantic.ByteSize,
        pydantic.Base64Bytes,
        pydantic.Base64UrlBytes,
        pydantic.NameEmail,
    ),
    *(ipaddress.IPv4Network, ipaddress.IPv6Network, ipaddress.IPv4Interface, ipaddress.IPv6Interface),
    *(
        pydantic.IPvAnyNetwork,
        pydantic.IPvAnyInterface,
        pydantic.RedisDsn,
        zoneinfo.ZoneInfo,
        typing.Hashable,
    ),
    *(set[Any], frozenset[Point], Tree, Extras, Derived, Row, tuple[Mail, Mail]),
    *(Json[int], Json[list[bool]], Json[Point], Json[dict[str, int]], Json[Json[int]]),
    *(dict[Literal["a", "b"], int], dict[Literal[True], int], dict[int | bool, int], dict[Small, int]),
    *(dict[Decimal, int], dict[complex, int], dict[date, int], dict[ipaddress.IPv4Address, int]),
    *(dict[within(int, ge=-3, lt=120), int], dict[within(float, gt=0, le=1), int], dict[Fraction, int]),
    *(collections.OrderedDict[int, int], collections.Counter[Level], collections.defaultdict[int, int]),
    model(a=aliased(int, AliasPath("x", "y", 1)), b=aliased(str, AliasPath("x", "z"), "")),
    model(a=aliased(int, AliasPath("x", 0)), b=aliased(bool, AliasPath("x", -1))),
    model(
        {"extra": "forbid"}, a=aliased(int, AliasPath("x", "y"), 0), b=aliased(int, AliasPath("x", "z"), 0)
    ),
    model(a=aliased(int, AliasChoices(AliasPath("x", 0), "y")), x=(list[float], ...)),
    model(a=aliased(int, AliasChoices("y", "b"), 0), b=(str, ...)),
    model(a=aliased(int, AliasChoices(AliasPath("x", 0), AliasPath("y", "z")))),
    model(a=aliased(within(int, le=5), "b"), b=(within(int, ge=3), ...)),
    model(a=aliased(int, AliasPath("b", "n")), b=(dict[str, float], ...)),
    model({"extra": "allow", "validate_by_name": True}, a=aliased(int, AliasChoices("b", "c"), 0)),
    model({"validate_by_alias": False, "validate_by_name": True}, a=aliased(int, AliasPath("x", 0))),
    model({"str_max_length": 2, "str_min_length": 1}, a=(Plain, ...), b=(dict[str, str], ...)),
    model({"str_strip_whitespace": True, "str_min_length": 1, "str_max_length": 1}, a=(list[str], ...)),
    model({"regex_engine": "python-re"}, a=(within(str, pattern=r"^(?!a)\w$"), ...)),
    model({"allow_inf_nan": False}, a=(float, ...)),
    model({"val_json_bytes": "base64"}, a=(within(bytes, max_length=5), ...)),
    model({"val_json_bytes": "hex"}, a=(within(bytes, min_length=1), ...)),
    model({"ser_json_timedelta": "float", "strict": True}, a=(timedelta, ...), b=(dict[int, Decimal], ...)),
    model({"json_schema_mode_override": "serialization"}, a=(Json[int], Field(serialization_alias="b"))),
    model({"strict": True}, a=(set[Level], ...), b=(ipaddress.IPv4Network, ...), c=(complex, ...)),
]

NARROWED = [
    (within(datetime, ge=datetime(2020, 1, 1, tzinfo=EAST), lt=datetime(2020, 1, 5, tzinfo=WEST)), "zones"),
    (within(time, ge=time(2, tzinfo=EAST), le=time(23, tzinfo=EAST)), "zones"),
    (within(float, multiple_of=0.1), "1,000,000"),
    (within(float, multiple_of=2.5), "rounding"),
    (within(Decimal, multiple_of=Decimal("0.05")), "loses digits"),
    (within(bytes, max_length=2), "ASCII"),
    (pydantic.Base64Str, "ASCII"),
    (pydantic.Base64UrlStr, "ASCII"),
    (pydantic.PostgresDsn, "one host"),
    (Json, "nests at most"),
    (Json[dict], "nests at most"),
    (Mixed, "does not read [1, 2]"),
    (dict[Literal[1, 2], int], "does not read 1, 2"),
    (dict[Literal[1, "a"], int], "does not read 1 "),
    (dict[Mixed, int], "does not read 1 "),
    (dict[int | None, int], "None"),
    (dict[tuple[int, int], int], "container"),
    (list[type[int]], "class"),
    *(
        (python_type, "the validator same")
        for python_type in (
            after(int, gt=0, le=3, multiple_of=3),
            after(within(int, multiple_of=2, ge=5), multiple_of=3, ge=0),
            after(float | None, ge=0, allow_inf_nan=False),
            after(Decimal, max_digits=4, decimal_places=2, gt=0),
            after(str, pattern="^a", min_length=2, max_length=3),
            after(within(str, pattern="a$"), pattern="^b"),
            after(Annotated[str, StringConstraints(to_upper=True)], pattern="^[aA]$"),
            after(set[int], min_length=1, max_length=2),
            after(dict[str, int], min_length=1),
            after(date, gt=date(2020, 1, 1), lt=date(2020, 2, 1)),
            after(datetime, gt=datetime(2020, 1, 1)),
            after(datetime, lt=datetime(2020, 1, 1, tzinfo=UTC)),
            after(timedelta, le=timedelta(minutes=5)),
            dict[after(int, ge=0), int],
        )
    ),
]


def name(value):
    """Without addresses, which differ between the workers of pytest-xdist."""
    return re.sub(r" at 0x\w+", "", repr(value))[-60:]


def check_walks(compiled, python_type, count=25):
    adapter, rng = TypeAdapter(python_type), random.Random(0)
    for _ in range(count):
        adapter.validate_json(compiled.walk(rng))


@pytest.mark.parametrize("python_type", ENFORCED, ids=name)
def test_what_fits_validates(language, python_type):
    compiled = language(python_type)
    check_walks(compiled, python_type)
    assert "only when" not in compiled.notes


@pytest.mark.parametrize(("python_type", "note"), NARROWED, ids=name)
def test_what_fits_validates_and_a_note_says_what_is_left_out(language, python_type, note):
    compiled = language(python_type)
    check_walks(compiled, python_type)
    assert note in compiled.notes


class Ordered(BaseModel):
    low: int
    high: int

    @pydantic.model_validator(mode="after")
    def in_order(self):
        assert self.low <= self.high
        return self


@dataclasses.dataclass
class Checked:
    n: int

    def __post_init__(self):
        assert self.n


@pytest.mark.parametrize(
    ("python_type", "note"),
    [
        (pydantic.PastDate, "in the past"),
        (pydantic.FutureDatetime, "in the future"),
        (pydantic.FilePath, "validate_file"),
        (pydantic.ImportString, "import_string"),
        (Annotated[int, annotated_types.Predicate(bool)], "validator"),
        (Annotated[int, pydantic.BeforeValidator(same)], "same"),
        (Annotated[int, pydantic.PlainValidator(same)], "same"),
        (Annotated[str, AfterValidator(int), Field(gt=0)], "gt=0"),
        (Checked, "initialiser"),
        (Ordered, "in_order"),
        (list[Ordered], "in_order"),
        (Annotated[int, AfterValidator(same), pydantic.WithJsonSchema({"type": "integer"})], "same"),
        (Json[Tree], "JSON inside"),
        (set[Leaf], "hashed"),
        (dict[pydantic.RootModel[int], int], "hashed"),
        (set[tuple[list[int]]], "hashed"),
        (within(set[uuid.UUID], min_length=2), "count once"),
        (within(pydantic.HttpUrl, max_length=30), "normalised"),
        (
            Annotated[
                Annotated[int, pydantic.Tag("a")] | Annotated[str, pydantic.Tag("b")],
                pydantic.Discriminator(same),
            ],
            "discriminator",
        ),
    ],
    ids=name,
)
def test_what_no_grammar_can_check_is_noted(language, python_type, note):
    assert note in language(python_type).notes


@pytest.mark.parametrize(
    ("python_type", "values"),
    [
        (within(int | float, ge=1, le=5), [0, 1, 2.5, 5, 9]),
        (within(Decimal, max_digits=3), [999, 1000, 1.25, 0.125, 12.25]),
        (dict[within(int, ge=1, le=12), int], [{"0": 1}, {"1": 1, "12": 1}, {"13": 1}]),
        (date, ["0001-01-01", "9999-12-31", "2023-02-29"]),
        (within(datetime, gt=datetime(2020, 1, 1)), ["9999-12-31T23:59:59Z", "2020-01-01T00:00:00"]),
        (complex, ["1+2j", "-1.5j", "3", "x", "1+"]),
        (Json[Point], ['{"x": 1}', '{"x":1,"name":"é"}', '{"x": 10}', "{}", "x"]),
        (Json, ['{"a": [1, null]}', "[", '"x"']),
        (ipaddress.IPv4Network, ["10.16.0.0/12", "10.8.0.0/12", "0.0.0.0/0", "1.2.3.4/32", "1.2.3.4/29"]),
        (model(a=aliased(int, AliasPath("x", "y", 0))), [{"x": {"y": [1]}}, {"a": 1}, {"x": {"y": []}}]),
        (model(a=aliased(int, AliasChoices(AliasPath("x", 0), "y"))), [{"y": 1}, {"a": 1}]),
        (within(timedelta, le=timedelta(hours=2)), ["PT120M", "PT121M", "PT7200S", "PT1H59M", "P1D", "-P1D"]),
    ],
    ids=name,
)
def test_the_grammar_and_pydantic_agree(language, python_type, values):
    compiled = language(python_type)
    verdicts = [validates(python_type, json.dumps(value)) for value in values]
    assert [compiled.has(value) for value in values] == verdicts
    assert set(verdicts) == {True, False}


@pytest.mark.parametrize("kind", [date, datetime, time, timedelta])
def test_bounds_in_time_are_exact(language, kind):
    rng = random.Random(1)
    steps = [
        timedelta(**{unit: 1})
        for unit in ("microseconds", "milliseconds", "seconds", "minutes", "hours", "days")
    ]
    origin = datetime(2023, 12, 31, 23, 59, 59)

    def value(moment):
        return {date: moment.date(), datetime: moment, time: moment.time(), timedelta: moment - origin}[kind]

    for _ in range(12):
        ends = [origin + rng.choice(steps) * rng.randint(-500, 500) for _ in range(2)]
        low, high = sorted(map(value, ends))
        names = ("ge", "le") if low == high else (rng.choice(["ge", "gt"]), "le")
        python_type = within(kind, **dict(zip(names, (low, high), strict=True)))
        if rng.random() < 0.3:
            python_type = within(kind, lt=high)
        compiled, adapter = language(python_type), TypeAdapter(kind)
        for moment in (end + sign * step for end in ends for step in steps for sign in (-1, 0, 1)):
            text = adapter.dump_json(value(moment)).decode()
            assert (text in compiled) == validates(python_type, text), (python_type, text)
        check_walks(compiled, python_type, 5)


RUST = [
    *(r"^\w+$", r"^\s$", r"^\S\W?$", r"^\d+$", r"^\D$", r"^.$", r"(?s)^.$", r"a$", r"(?m)^a$", r"(?mR)^a$"),
    *(
        r"\ba\b",
        r"a\B",
        r"\<a",
        r"a\b{end}",
        r"(?-u:\b)a",
        r"\Aa\z",
        r"(?i)^[^k]$",
        r"^(?i:ß|s)a$",
        r"(a(?i)b)a",
    ),
    *(r"^[\w&&[^a\d]]+$", r"^[a-z--k]$", r"^[[:alpha:]]+$", r"^[]a]$", r"^[a-k~~b-s]$", r"^\pL\p{Greek}?$"),
    *(
        r"^a++a$",
        r"^a{1, 2}{2}$",
        r"(?x)^ a \  [b ] # note",
        r"^(?<n.m>a)|\x{e9}\u00df?$",
        r"^[a-z_.-]+\.$",
        "^}]$",
    ),
]
PYTHON = [
    *(
        re.compile("^ab$", re.I),
        re.compile("^a.$", re.S),
        re.compile("^a$", re.M),
        re.compile(r"^\w+$", re.A),
    ),
    *(re.compile(r"^ a [b ] \  # note", re.X), re.compile(r"^\w\s?$"), re.compile(r"^[^k]\Z", re.I)),
    *(
        re.compile(r"^a{,2}(?#note)b{$"),
        re.compile(r"(?<!a)b(?!$)"),
        re.compile(r"^a++a|\B"),
        re.compile(r"[]\d]"),
    ),
    *(re.compile(r"\N{LATIN SMALL LETTER SHARP S}|\141"), re.compile(r"(?a)^\w(?u:\w)\b")),
]
LETTERS = [*"aaaabbABkKsS_1 .\n\r]{}", *"é\u212aßẞſ٤²α\u0301\ufeff\x85\x1c\u2028"]


@pytest.mark.parametrize("pattern", RUST + PYTHON, ids=name)
def test_a_pattern_means_what_it_does_to_pydantic(language, pattern):
    python_type = within(str, pattern=pattern)
    compiled, adapter, rng = language(python_type), TypeAdapter(python_type), random.Random(0)
    texts = ["", "Größe", "aaaa", *LETTERS, *("".join(rng.choices(LETTERS, k=2 + n % 2)) for n in range(200))]
    for text in texts:
        assert compiled.has(text) == adapter.validator.isinstance_python(text), text
    check_walks(compiled, python_type, 5)


def test_a_common_pattern_stays_short():
    assert json.loads(ost.JsonSchema(within(str, pattern=r"^[a-z_]+\.\d{2}$")).text)["pattern"] == (
        r"^[a-z_]+\.[\p{Nd}]{2}$"
    )
    assert len(ost.JsonSchema(within(str, pattern=r"^\w\W$")).text) < 500
