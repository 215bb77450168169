"""Drafts, `$ref` and its kin."""

import pytest

import outlines_structured as ost

INT = {"type": "integer"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
DRAFT_2019 = {"$schema": "https://json-schema.org/draft/2019-09/schema"}
DRAFT_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
SMALL = {"definitions": {"n": INT}, "$ref": "#/definitions/n", "maximum": 5}
LIST = {"$id": "list", "items": {"$dynamicRef": "#item"}, "$defs": {"any": {"$dynamicAnchor": "item"}}}
TREE = {"$id": "tree", "$recursiveAnchor": True, "additionalProperties": {"$recursiveRef": "#"}}


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (SMALL, 5, 6),
        (DRAFT_2020 | SMALL, 5, 6),
        (DRAFT_7 | SMALL, 6, "x"),
        (DRAFT_4 | {"const": 1, "type": "integer"}, 2, "x"),
        (DRAFT_4 | {"items": [INT], "additionalItems": False}, [1], [1, 2]),
        ({"items": [INT], "additionalItems": False}, [1], [1, 2]),
        ({"type": "integer", "nullable": True}, None, "x"),
        (DRAFT_2020 | {"type": "integer", "nullable": True}, 1, None),
        ({"$defs": {"a/b~c d": INT}, "$ref": "#/$defs/a~1b~0c%20d"}, 1, "x"),
        ({"$defs": {"n": {"$anchor": "here", **INT}}, "$ref": "#here"}, 1, "x"),
        (DRAFT_4 | {"definitions": {"n": {"id": "#here", **INT}}, "items": {"$ref": "#here"}}, [1], ["x"]),
        ({"$id": "https://a.test/x/y", "$defs": {"n": {"$id": "../z", **INT}}, "$ref": "/z"}, 1, "x"),
        (
            {"$defs": {"n": False}, "items": {"$id": "in", "$defs": {"n": INT}, "$ref": "#/$defs/n"}},
            [1],
            ["x"],
        ),
        ({"$ref": "list", "$defs": {"list": LIST, "n": {"$dynamicAnchor": "item", **INT}}}, [1], ["x"]),
        (
            DRAFT_2019 | {"$recursiveAnchor": True, "$ref": "tree", "maxProperties": 1, "$defs": {"t": TREE}},
            {"a": {"b": 1}},
            {"a": {"b": 1, "c": 2}},
        ),
        ({"propertyNames": {"$ref": "#"}, "maxLength": 1}, {"a": 1}, {"ab": 1}),
        ({"type": "integer", "$defs": {"unused": {"$ref": "#/nowhere", "type": "strng"}}}, 1, "x"),
    ],
)
def test_meaning(language, schema, valid, invalid):
    compiled = language(schema)
    assert compiled.has(valid)
    assert not compiled.has(invalid)


def test_a_keyword_that_its_draft_ignores_is_noted(language):
    assert "#/maximum: maximum has no effect beside $ref in draft 7" in language(DRAFT_7 | SMALL).notes


def test_remote_references_come_from_the_callers_mapping(language):
    schema = {"items": {"$ref": "https://a.test/dir/first#/$defs/n"}}
    references = {
        "https://a.test/dir/first": {"$defs": {"n": {"$ref": "second"}}},
        "https://a.test/dir/second": '{"type": "integer"}',
    }
    compiled = language(schema, references=references)
    assert compiled.has([1])
    assert not compiled.has(["x"])
    with pytest.raises(ost.ConstraintError, match=r"#/items/\$ref.*references=") as caught:
        language(schema)
    assert caught.value.pointer == "/items/$ref"
