"""Every field of the SDK's request types is honoured, a hint, or refused with a reason."""

from importlib import import_module

import pytest

from outlines_structured.generation.options import OPTION_NAMES
from outlines_structured.server import bodies, responses_body
from outlines_structured.server.fields import REFUSED

COUNTERPARTS = {
    "chat.completion_create_params.CompletionCreateParamsStreaming": bodies.ChatBody,
    "completion_create_params.CompletionCreateParamsStreaming": bodies.CompletionBody,
    **{
        f"chat.ChatCompletion{role}MessageParam": bodies.Message
        for role in ("System", "Developer", "User", "Assistant", "Tool")
    },
    "chat.ChatCompletionMessage": bodies.Message,
    "chat.ChatCompletionContentPartTextParam": bodies.TextPart,
    "chat.ChatCompletionContentPartRefusalParam": bodies.RefusalPart,
    "chat.ChatCompletionStreamOptionsParam": bodies.StreamOptions,
    "chat.ChatCompletionFunctionToolParam": bodies.FunctionTool,
    "chat.ChatCompletionCustomToolParam": bodies.CustomTool,
    "chat.chat_completion_custom_tool_param.Custom": bodies.Custom,
    "chat.ChatCompletionAllowedToolChoiceParam": bodies.AllowedChoice,
    "chat.ChatCompletionAllowedToolsParam": bodies.AllowedTools,
    "chat.ChatCompletionMessageFunctionToolCallParam": bodies.FunctionCall,
    "chat.ChatCompletionMessageCustomToolCallParam": bodies.CustomCall,
    "chat.ParsedFunction": bodies.CalledFunction,
    "shared_params.FunctionDefinition": bodies.Function,
    "shared_params.ResponseFormatJSONSchema": bodies.ResponseFormat,
    "shared_params.response_format_json_schema.JSONSchema": bodies.NamedSchema,
    "shared_params.Reasoning": responses_body.Reasoning,
    "responses.response_create_params.ResponseCreateParamsStreaming": responses_body.ResponsesBody,
    "responses.response_create_params.StreamOptions": bodies.StreamOptions,
    "responses.EasyInputMessageParam": responses_body.MessageItem,
    "responses.ResponseOutputMessageParam": responses_body.MessageItem,
    "responses.response_input_param.Message": responses_body.MessageItem,
    "responses.ResponseInputTextParam": bodies.TextPart,
    "responses.ResponseOutputTextParam": bodies.TextPart,
    "responses.ResponseFunctionToolCallParam": responses_body.FunctionCallItem,
    "responses.ResponseCustomToolCallParam": responses_body.CustomCallItem,
    "responses.response_input_param.FunctionCallOutput": responses_body.OutputItem,
    "responses.ResponseCustomToolCallOutputParam": responses_body.OutputItem,
    "responses.ResponseReasoningItemParam": responses_body.ReasoningItem,
    "responses.FunctionToolParam": responses_body.FlatFunction,
    "responses.CustomToolParam": responses_body.FlatCustom,
    "responses.ToolChoiceAllowedParam": responses_body.FlatAllowedChoice,
    "responses.ResponseTextConfigParam": responses_body.TextOptions,
    "responses.ResponseFormatTextJSONSchemaConfigParam": bodies.ResponseFormat,
}


@pytest.mark.parametrize("path", COUNTERPARTS)
def test_every_field_is_decided(path):
    module, _, name = f"openai.types.{path}".rpartition(".")
    theirs, ours = getattr(import_module(module), name), COUNTERPARTS[path]
    fields = set(getattr(theirs, "model_fields", None) or theirs.__annotations__)
    assert fields and not fields - ours.names - ours.hints - REFUSED.keys()


def test_the_options_of_generate_are_fields():
    assert set(OPTION_NAMES) - bodies.ChatBody.names == {"chat"}  # the route says that


def test_hints_leave_the_answer_as_it_is(server):
    question = {"role": "user", "content": [{"type": "text", "text": "count", "prompt_cache_breakpoint": {}}]}
    said = {
        "role": "assistant",
        "content": "one",
        "id": "1",
        "refusal": None,
        "annotations": [],
        "reasoning": "",
    }
    hints = {
        "verbosity": "low",
        "prediction": {"type": "content", "content": "one"},
        "store": True,
        "prompt_cache_retention": "24h",
        "prompt_cache_options": {"mode": "implicit"},
        "service_tier": "flex",
        "modalities": ["text"],
    }
    plain = [{"role": "user", "content": "count"}, {"role": "assistant", "content": "one"}]
    create = server.client.chat.completions.create
    hinted = create(model="model", messages=[question, said], max_tokens=5, **hints)
    assert hinted.choices == create(model="model", messages=plain, max_tokens=5).choices
