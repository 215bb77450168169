"""Schemas that are small for the work that they ask, because of what they repeat or spell out."""

import pytest

import outlines_structured as ost

LONG = "k" * 50_000
WORDS = [f"v{number}" for number in range(2000)]
SHARED = {"$ref": "#/$defs/shared"}


def each(count, subschema, shared=True):
    return {"$defs": {"shared": shared}, "properties": {f"p{n}": subschema(n) for n in range(count)}}


COSTLY = {
    "patterns that are each within the limit": each(30, lambda n: {"pattern": f"(?>.{{0,{200 + n}}}a)"}),
    "classes to fold": {"pattern": "(?i)" + "".join(f"[a{chr(0x100 + n)}]" for n in range(1000))},
    "spellings of a script": {"pattern": "".join(rf"\p{{Greek{' ' * n}}}" for n in range(10))},
    "bounds of many digits": each(30, lambda n: {"minimum": 10**300 + n}),
    "numerals of many digits": {"enum": [10**300 + n for n in range(3000)]},
    "notes under a long key": {"properties": {LONG: each(100, lambda n: {"format": "unknown"})}},
    "a long key in each branch": {"required": [LONG], "anyOf": [{"required": [word]} for word in WORDS[:50]]},
    "a long constant in each union": each(50, lambda n: {"anyOf": [SHARED, {"const": n}]}, {"const": LONG}),
    "an enum in each union": each(100, lambda n: {"anyOf": [SHARED, {"const": f"x{n}"}]}, {"enum": WORDS}),
    "an enum in each branch": {"$defs": {"shared": {"enum": WORDS}}, "oneOf": [SHARED] * 100 + [True]},
    "exceptions to each string": each(
        100, lambda n: {**SHARED, "maxLength": n + 9}, {"not": {"enum": WORDS}}
    ),
    "a long base for each $id": {
        "$id": f"https://a.test/{LONG}/",
        "$defs": {word: {"$id": word} for word in WORDS[:50]},
        "$ref": "v1",
    },
}


@pytest.mark.parametrize("name", COSTLY)
def test_the_work_counts_towards_the_limit(name, byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(compile_work=1_000_000))
    with pytest.raises(ost.LimitError, match=r"Limits\.compile_work") as caught:
        backend.compile(ost.JsonSchema(COSTLY[name]))
    assert caught.value.pointer is not None


def test_equal_bounds_are_paid_for_once(language):
    assert language(each(2000, lambda n: {"maximum": 1.7976931348623157e308})).has({"p7": 1.5})


def test_a_common_multiple_cannot_outgrow_what_python_prints(language):
    with pytest.raises(ost.LimitError, match="multipleOf"):
        language({"allOf": [{"multipleOf": 10**300 + n} for n in range(20)]})


def test_the_parts_of_a_constraint_share_one_limit(byte_vocabulary):
    backend = ost.get_backend("native", byte_vocabulary, limits=ost.Limits(compile_work=100_000))
    parts = [{"properties": {f"{part}-{n}": {"type": "null"} for n in range(500)}} for part in range(8)]
    backend.compile(ost.Concat(*parts[:2]))
    with pytest.raises(ost.LimitError, match="steps to read"):
        backend.compile(ost.Concat(*parts))
