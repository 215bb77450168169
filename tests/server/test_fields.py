"""Every field of the SDK's request types is honoured, a hint, or refused with a reason."""

from importlib import import_module

import pytest

from outlines_structured.generation.options import OPTION_NAMES
from outlines_structured.protocols.anthropic import body as messages
from outlines_structured.protocols.fields import REFUSED
from outlines_structured.protocols.openai import chat_body, responses_body, shared

OPENAI = {
    "chat.completion_create_params.CompletionCreateParamsStreaming": chat_body.ChatBody,
    "completion_create_params.CompletionCreateParamsStreaming": chat_body.CompletionBody,
    **{
        f"chat.ChatCompletion{role}MessageParam": chat_body.Message
        for role in ("System", "Developer", "User", "Assistant", "Tool")
    },
    "chat.ChatCompletionMessage": chat_body.Message,
    "chat.ChatCompletionContentPartTextParam": shared.TextPart,
    "chat.ChatCompletionContentPartRefusalParam": shared.RefusalPart,
    "chat.ChatCompletionStreamOptionsParam": shared.StreamOptions,
    "chat.ChatCompletionFunctionToolParam": chat_body.FunctionTool,
    "chat.ChatCompletionCustomToolParam": chat_body.CustomTool,
    "chat.chat_completion_custom_tool_param.Custom": shared.Custom,
    "chat.ChatCompletionAllowedToolChoiceParam": chat_body.AllowedChoice,
    "chat.ChatCompletionAllowedToolsParam": chat_body.AllowedTools,
    "chat.ChatCompletionMessageFunctionToolCallParam": chat_body.FunctionCall,
    "chat.ChatCompletionMessageCustomToolCallParam": chat_body.CustomCall,
    "chat.ParsedFunction": chat_body.CalledFunction,
    "shared_params.FunctionDefinition": shared.Function,
    "shared_params.ResponseFormatJSONSchema": shared.ResponseFormat,
    "shared_params.response_format_json_schema.JSONSchema": shared.NamedSchema,
    "shared_params.Reasoning": shared.ReasoningOptions,
    "responses.response_create_params.ResponseCreateParamsStreaming": responses_body.ResponsesBody,
    "responses.response_create_params.StreamOptions": shared.StreamOptions,
    "responses.EasyInputMessageParam": responses_body.MessageItem,
    "responses.ResponseOutputMessageParam": responses_body.MessageItem,
    "responses.response_input_param.Message": responses_body.MessageItem,
    "responses.ResponseInputTextParam": shared.TextPart,
    "responses.ResponseOutputTextParam": shared.TextPart,
    "responses.ResponseFunctionToolCallParam": responses_body.FunctionCallItem,
    "responses.ResponseCustomToolCallParam": responses_body.CustomCallItem,
    "responses.response_input_param.FunctionCallOutput": responses_body.OutputItem,
    "responses.ResponseCustomToolCallOutputParam": responses_body.OutputItem,
    "responses.ResponseReasoningItemParam": responses_body.ReasoningItem,
    "responses.FunctionToolParam": responses_body.FlatFunction,
    "responses.CustomToolParam": responses_body.FlatCustom,
    "responses.ToolChoiceAllowedParam": responses_body.FlatAllowedChoice,
    "responses.ResponseTextConfigParam": responses_body.TextOptions,
    "responses.ResponseFormatTextJSONSchemaConfigParam": shared.ResponseFormat,
    "responses.NamespaceToolParam": responses_body.Namespace,
    "responses.namespace_tool_param.ToolFunction": responses_body.FlatFunction,
    "responses.ResponseInputImageParam": shared.ImagePart,
    "chat.ChatCompletionContentPartImageParam": shared.ImagePart,
    "chat.chat_completion_content_part_image_param.ImageURL": shared.ImageUrl,
}
ANTHROPIC = {
    "message_create_params.MessageCreateParamsStreaming": messages.MessagesBody,
    "beta.message_create_params.MessageCreateParamsStreaming": messages.MessagesBody,
    "beta.BetaThinkingConfigEnabledParam": messages.Thinking,
    "beta.BetaOutputConfigParam": messages.OutputConfig,
    "MessageCountTokensParams": messages.MessagesBody,
    **{f"{role}MessageParam": messages.Message for role in ("User", "Assistant", "System")},
    "TextBlockParam": messages.TextBlock,
    "ParsedTextBlock": messages.TextBlock,
    "ImageBlockParam": messages.ImageBlock,
    "Base64ImageSourceParam": messages.Base64Source,
    "URLImageSourceParam": messages.UrlSource,
    "DocumentBlockParam": messages.DocumentBlock,
    "PlainTextSourceParam": messages.TextSource,
    "ContentBlockSourceParam": messages.ContentSource,
    "SearchResultBlockParam": messages.SearchResultBlock,
    "ThinkingBlockParam": messages.ThinkingBlock,
    "RedactedThinkingBlockParam": messages.ThinkingBlock,
    "ToolUseBlockParam": messages.ToolUseBlock,
    "ToolResultBlockParam": messages.ToolResultBlock,
    "ToolParam": messages.Tool,
    **{f"ToolChoice{kind}Param": messages.ToolChoice for kind in ("Auto", "Any", "Tool", "None")},
    **{
        f"ThinkingConfig{kind}Param": messages.Thinking
        for kind in ("Enabled", "Disabled", "Adaptive", "BetweenTools")
    },
    "OutputConfigParam": messages.OutputConfig,
    "JSONOutputFormatParam": messages.OutputFormat,
    "MetadataParam": messages.Metadata,
}
COUNTERPARTS = {
    f"{package}.types.{path}": ours
    for package, table in (("openai", OPENAI), ("anthropic", ANTHROPIC))
    for path, ours in table.items()
}


@pytest.mark.parametrize("path", COUNTERPARTS)
def test_every_field_is_decided(path):
    module, _, name = path.rpartition(".")
    theirs, ours = getattr(import_module(module), name), COUNTERPARTS[path]
    fields = set(getattr(theirs, "model_fields", None) or theirs.__annotations__)
    assert fields and not fields - ours.names - ours.hints - REFUSED.keys()


def test_the_options_of_generate_are_fields():
    """The route says whether it is a chat, and a request has no validators."""
    assert set(OPTION_NAMES) - chat_body.ChatBody.names == {"chat", "retries"}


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
