"""What is taken as a constraint, and which of its notes give a warning."""

import pickle
import warnings

import pytest
from pydantic import BaseModel

import outlines_structured as ost

from .helpers import fits, new_byte_backend

TYPO = {"type": "integer", "maximun": 10}
NARROWED = {"type": "array", "items": {"type": "array"}, "uniqueItems": True}


class Count(BaseModel):
    n: int


def count(n: int):
    return n


@pytest.mark.parametrize("given", [Count, count, Count.model_json_schema(), ost.JsonSchema(Count).text])
def test_every_entry_takes_the_same_things(byte_backend, given):
    for compiled in (
        byte_backend.compile(given),
        byte_backend.compile(ost.Tools([], "hermes", answer=given)),
    ):
        assert fits(compiled, '{"n": 1}') and not fits(compiled, '{"n": ""}')
    assert fits(byte_backend.compile(ost.Gbnf(ost.to_gbnf(given))), '{"n": 1}')
    assert isinstance(byte_backend.get_logits_processor(given), ost.LogitsProcessor)


@pytest.mark.parametrize(
    "constraint",
    [
        TYPO,
        {"type": "string", "format": "datetime"},
        {"$schema": "http://json-schema.org/draft-04/schema#", "const": 1},
        ost.JsonSchema({"$ref": "#/nowhere"}, strict=False),
        ost.Concat("a", ost.OneOf(TYPO)),
        ost.Tools([{"name": "f", "parameters": {"properties": {"a": TYPO}}}], "qwen3_coder"),
        ost.StructuralTag({"type": "json_schema", "json_schema": TYPO}),
        ost.StructuralTag({"type": "any_text", "exclude": ["a"]}),
        ost.Lark('start: %json {"type": "integer", "maximun": 10}'),
        ost.Gbnf('root ::= "a"\nroot ::= "b"'),
        {"type": "string", "x-outlines": {"gbnf": 'root ::= "a" | b\nb ::= "b" b'}},
    ],
)
@pytest.mark.parametrize("start_after", [None, "</think>"])
def test_what_has_no_effect_warns_at_the_users_line(constraint, start_after):
    backend = new_byte_backend()
    for given in (constraint, [constraint, None, constraint]):  # the second is a hit of the cache
        with pytest.warns(ost.ConstraintWarning) as caught:
            backend.get_logits_processor(given, start_after=start_after)
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("constraint", [NARROWED, {"type": "int", "format": "int32"}, ost.Regex("(?<a>b)")])
def test_other_notes_warn_nobody(byte_backend, constraint):
    assert byte_backend.compile(constraint).notes
    with warnings.catch_warnings(action="error"):
        byte_backend.get_logits_processor(constraint)


def test_a_note_keeps_its_kind_in_a_pickle_and_in_a_file(tmp_path):
    schema = {"anyOf": [TYPO, NARROWED]}
    compiled = new_byte_backend(cache_dir=tmp_path).compile(schema)
    assert len(set(map(type, compiled.notes))) == 2
    for again in (pickle.loads(pickle.dumps(compiled)), new_byte_backend().load(*tmp_path.iterdir())):
        assert [(note, type(note)) for note in again.notes] == [(note, type(note)) for note in compiled.notes]


def test_an_error_carries_its_place_through_a_pickle(byte_backend):
    tag = ost.StructuralTag({"type": "grammar", "grammar": 'root ::= "a" b'})
    with pytest.raises(ost.ConstraintError) as caught:
        byte_backend.compile(ost.Concat("a", tag))
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.part, error.pointer, error.line, error.column) == ("in Concat[1]", "/grammar", 1, 14)
    assert str(error).startswith(f"in Concat[1]: at #/grammar: line 1, column 14: {error.cause}\n")
