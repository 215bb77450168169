"""A custom tool's input in a Python call, and the place that an error or a note names."""

import pytest

import outlines_structured as ost

from .helpers import allows, byte_backend, read_back

NEVER = {"name": "never", "parameters": {"properties": {"n": {"enum": []}}, "required": ["n"]}}
NARROWED = {"name": "say", "parameters": {"properties": {"n": {"enum": ["a", "</arg_value><arg_key>"]}}}}


@pytest.mark.parametrize("good", ['1 "plus" 23', "1 'plus' 2", "1 \"plus\" 2 'plus' 3"])
def test_a_lark_input_in_a_python_string(good):
    definition = 'start: N ((" \\"plus\\" " | " \'plus\' ") N)+\nN: /[0-9]+/'
    format = {"type": "grammar", "syntax": "lark", "definition": definition}
    tools = ost.Tools([{"type": "custom", "name": "add", "format": format}], format="pythonic")
    grammar, text = byte_backend().compile(tools), f"[add(input={good!r})]"
    assert allows(grammar, text) and not allows(grammar, "[add(input='1 + 23')]")
    assert read_back(tools, text) == [("add", {"input": good})]


@pytest.mark.parametrize(
    ("around", "place"), [(lambda it: it, ""), (lambda it: ost.Concat("a", it), "in Concat[1]: ")]
)
def test_the_place_is_only_what_the_user_wrote(around, place):
    with pytest.raises(ost.ConstraintError) as raised:
        byte_backend().compile(around(ost.Tools([NEVER], format="glm")))
    assert str(raised.value).startswith(f"{place}the tool 'never': ")
    (note,) = byte_backend().compile(around(ost.Tools([NARROWED], format="glm"))).notes
    assert note.startswith(f"{place}the tool 'say': narrowed")
