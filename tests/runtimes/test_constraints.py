"""Tools, parts, reasoning and Outlines' objects, in `generate` and `stream`."""

import json
import pickle
from typing import Literal

import pytest

import outlines_structured as ost
from outlines_structured.cli import main
from outlines_structured.generation.options import Options


def f(x: Literal["a", "b"]):
    """Do it."""


def special_name(model):
    vocabulary = model.vocabulary
    return next(name for name, id_ in vocabulary.special_ids.items() if id_ not in vocabulary.eos_token_ids)


def test_a_call_finishes_by_the_limit_with_and_without_drafts(tiny):
    tools = ost.Tools([f], choice="required")
    drafted, plain = (
        tiny.generate("go", tools, max_tokens=80, close_by_limit=True, drafts=it) for it in (True, False)
    )
    assert drafted.text == plain.text and drafted.stats.forward_passes < plain.stats.forward_passes
    assert drafted.value.tool_calls[0].arguments in ({"x": "a"}, {"x": "b"})
    assert tiny.generate("go", tools, max_tokens=5).value is None


def test_a_stream_and_beams_give_a_call(tiny_torch):
    stream = tiny_torch.stream("go", ost.Tools([f], choice="f"), max_tokens=80, close_by_limit=True, beams=2)
    assert (
        ost.Tools([f], format="fallback").parse("".join(stream)).tool_calls == stream.result.value.tool_calls
    )
    assert [call.name for call in stream.result.value.tool_calls] == ["f"]


def test_the_prompt_has_the_tools_the_calls_and_the_results(tiny):
    call = ost.Reply(None, None, [ost.ToolCall("1", "f", {"x": "b"})]).to_message()
    messages = [{"role": "user", "content": "go"}, call, {"role": "tool", "content": "SUNNY"}]
    prompt = tiny._runtime.tokenizer.decode(tiny.runner.job(messages, ost.Tools([f]), Options()).prompt)
    assert "Do it." in prompt and '{"x": "b"}' in prompt and "SUNNY" in prompt


def test_a_function_is_a_constraint(tiny_torch):
    assert tiny_torch.generate("go", f, max_tokens=30, close_by_limit=True).value in ({"x": "a"}, {"x": "b"})


@pytest.mark.parametrize(
    "options", [{}, {"beams": 2}, {"drafts": False}, {"confidence": True, "show_constraint": True}]
)
def test_parts_keep_their_special_tokens_and_have_values(tiny, options):
    name = special_name(tiny)
    parts = ost.Concat(ost.FreeText(), ost.Token(name), {"const": 7}, name, ost.Quote("one"))
    stream = tiny.stream("go", parts, max_tokens=14, close_by_limit=True, **options)
    text = "".join(stream)
    free, *rest = stream.result.value
    assert rest == [7, "one"] and text.startswith(free + name) and text.endswith(name + "one")
    assert pickle.loads(pickle.dumps(stream.result)).value == stream.result.value


def test_a_structural_tag_is_closed(tiny_torch):
    tag = {"type": "tag", "begin": special_name(tiny_torch), "content": {"type": "any_text"}, "end": "</a>"}
    constraint = ost.StructuralTag({"type": "structural_tag", "format": tag})
    result = tiny_torch.generate("go", constraint, max_tokens=12, close_by_limit=True)
    assert result.value.startswith(tag["begin"]) and result.value.endswith("</a>")


@pytest.mark.parametrize("constraint", [None, ost.Regex("ok")])
def test_reasoning_ends_at_its_budget(tiny_torch, constraint):
    bias = dict.fromkeys(tiny_torch.vocabulary.eos_token_ids, -100)
    options = {"start_after": "</t>", "max_reasoning_tokens": 3, "max_tokens": 12, "logit_bias": bias}
    result = tiny_torch.generate("count", constraint, **options)
    assert result.text and result.reasoning == tiny_torch.generate("count", max_tokens=3).text
    if constraint:
        assert tiny_torch.generate("count", constraint, close_by_limit=True, **options).value == "ok"
    with pytest.raises(ValueError, match="needs start_after"):
        tiny_torch.generate("count", constraint, max_reasoning_tokens=3, chat=False)


def test_the_command_takes_tools(tiny_folder, tmp_path, capsys):
    (tmp_path / "tools.json").write_text(
        '[{"name": "f", "parameters": {"type": "object", "properties": {}}}]'
    )
    flags = [
        "--tools",
        str(tmp_path / "tools.json"),
        "--tool-choice",
        "f",
        "--close-by-limit",
        "--max-tokens",
        "70",
    ]
    assert main(["generate", "go", "--model", tiny_folder, "--runtime", "transformers", *flags]) == 0
    [call] = json.loads(capsys.readouterr().out)["value"]["tool_calls"]
    assert (call["name"], call["arguments"]) == ("f", {})


def test_nests_that_share_much_compare_at_once():
    def nest(leaf):
        for _ in range(2000):
            leaf = ost.Concat(leaf, ost.Repeat(leaf))
        return leaf

    assert [nest("a") == nest("a"), nest("a") == nest("b")] == [True, False]
