"""What `generate` and `stream` make of a model's turn, on real templates."""

import pickle

import pytest

import outlines_structured as ost
from outlines_structured.generation.model import Model

from ..server.scripted import ScriptedRuntime, xml_call

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TURNS = {
    "gptoss": "<|channel|>analysis<|message|>Hm, so.<|end|><|start|>assistant<|channel|>final<|message|>",
    "qwen3_6": "Hm, so.\n</think>\n\n",
    "qwen3": "<think>\nHm, so.\n</think>\n\n",
}


def scripted(template, script, backend="native"):
    runtime = ScriptedRuntime(template)
    runtime.script = script
    return Model(runtime, backend, None)


@pytest.mark.parametrize("template", TURNS)
@pytest.mark.parametrize(
    ("constraint", "backend", "value"),
    [(None, "native", None), (COUNT, "native", {"n": 7}), (ost.Regex(r"..n.: 7."), "regex", '{"n": 7}')],
)
def test_reasoning_is_apart(template, constraint, backend, value):
    stream = scripted(template, TURNS[template] + '{"n": 7}', backend).stream("Go.", constraint)
    assert "".join(stream) == stream.result.text == '{"n": 7}'
    assert (stream.result.reasoning, stream.result.value) == ("Hm, so.", value)


@pytest.mark.parametrize("template", TURNS)
@pytest.mark.parametrize("constraint", [None, ost.Choice(["Yes"])])
def test_a_budget_closes_the_reasoning(template, constraint):
    model = scripted(template, TURNS[template].partition("Hm")[0].strip() + "x" * 100)
    result = model.generate("Go.", constraint, max_reasoning_tokens=20, max_tokens=90)
    assert result.reasoning == "x" * 20 and result.text[0] in "xY"


def test_a_marker_that_is_begun_when_the_budget_ends_is_not_written_again():
    options = {"start_after": "END", "max_reasoning_tokens": 4}
    result = scripted("qwen2_5", "Hm ENDYes").generate("Go.", **options)
    assert (result.reasoning, result.text) == ("Hm ", "Yes")


def test_a_free_model_may_call_after_its_budget():
    tools = ost.Tools([{"name": "knock", "parameters": {"type": "object", "properties": {}}}], reasoning=2)
    reply = scripted("qwen3_6", "Hm" + xml_call("knock")).generate("Go.", tools, enforce=False).value
    assert (reply.reasoning, [call.name for call in reply.tool_calls]) == ("Hm", ["knock"])


def test_reasoning_does_not_count_towards_the_answer():
    model = scripted("qwen3", TURNS["qwen3"] + "Yes")
    assert model.generate("Go.", ost.Regex("(?s).{3,}")).value == "Yes"
    result = model.generate("Go.", ost.Regex("(?s).{9,}"), repair=False)
    assert (result.reasoning, result.value[:3], len(result.value)) == ("Hm, so.", "Yes", 9)


def test_a_composed_result_pickles_without_a_backend():
    result = scripted("qwen2_5", "n=12").generate("Go.", ost.Concat("n=", ost.JsonSchema(int)))
    assert len(data := pickle.dumps(result)) < 2000 and pickle.loads(data).value == [12]


def test_a_token_that_an_imported_rule_names_stays_in_the_text(tmp_path):
    (tmp_path / "marks.lark").write_text('mark: "a" <|im_start|>')
    grammar = ost.Lark("start: mark\n%import marks.mark", import_paths=[tmp_path], dialect="llguidance")
    assert scripted("qwen2_5", "a<|im_start|>").generate("Go.", grammar).text == "a<|im_start|>"
