"""What the official client gets for bad requests."""

import json
import socket

import openai
import pytest

from ..tiny_model import CONTEXT_LENGTH


def schema_format(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}}


def tool(parameters, name="look"):
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def nested(depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


BAD_FIELD = {"type": "object", "properties": {"age": {"type": "strnig"}}}
SCHEMA_PARAM = "response_format.json_schema.schema"
CASES = {
    "schema": (schema_format(BAD_FIELD), SCHEMA_PARAM, "/properties/age/type"),
    "no schema": (schema_format(None), SCHEMA_PARAM, "expected a JSON Schema"),
    "deep schema": (schema_format(nested(250)), SCHEMA_PARAM, "nest"),
    "gbnf": ({"grammar": 'root ::= "a"\nb ::= ('}, "grammar", "line 2"),
    "lark": (
        {"response_format": {"type": "lark", "grammar": "start: nowhere"}},
        "response_format.grammar",
        "nowhere",
    ),
    "no grammar": ({"response_format": {"type": "lark"}}, "response_format", "needs a grammar"),
    "large grammar": ({"grammar": "#" * (1 << 20) + '\nroot ::= "a"'}, "grammar", "over 1,048,576 bytes"),
    "regex": ({"structured_outputs": {"regex": "a("}}, "structured_outputs.regex", "column"),
    "two constraints": ({"grammar": 'root ::= "a"', "json_schema": {}}, "json_schema", "only one"),
    "format": ({"response_format": {"type": "yaml"}}, "response_format.type", "json_object"),
    "tool": (
        {"tools": [tool({}, "wait"), tool(BAD_FIELD)], "tool_choice": "required"},
        "tools",
        "look.*/properties/age/type",
    ),
    "answer beside tools": (
        {"tools": [tool({})], **schema_format(BAD_FIELD)},
        SCHEMA_PARAM,
        "/properties/age/type",
    ),
    "tool name": ({"tools": [tool({}, "a b")]}, "tools[0].function.name", "pattern"),
    "hosted tool": ({"tool_choice": {"type": "web_search"}}, "tool_choice.type", "no hosted tools"),
    "type of tool": ({"tools": [{"type": "functoin"}]}, "tools[0].type", "function and custom"),
    "shown schema": ({"json_schema": "{nope", "show_constraint": True}, "json_schema", "not valid JSON"),
    "no prompt": ({"add_generation_prompt": False}, "add_generation_prompt", "continue_final_message"),
    "tag": (
        {"response_format": {"type": "structural_tag", "format": {"type": "?"}}},
        "response_format",
        "/format",
    ),
    "missing tool": ({"tools": [tool({})], "tool_choice": tool(None, "other")}, "tool_choice", "not among"),
    "logprobs": ({"top_logprobs": 2}, "top_logprobs", "needs logprobs"),
    "bias": ({"logit_bias": {"99999": 1}}, "logit_bias", "does not know"),
    "audio": ({"modalities": ["audio"]}, "modalities", "only text"),
    "template": ({"chat_template_kwargs": {"chat_template": "x"}}, "chat_template_kwargs", "cannot set"),
    "unknown": (
        {"structured_outputs": {"whitespace_pattern": " "}},
        "structured_outputs.whitespace_pattern",
        "not support",
    ),
    "type": ({"max_tokens": "9"}, "max_tokens", "integer"),
    "range": ({"temperature": -1}, "temperature", "from 0 up"),
    "stop": ({"stop": "a", "grammar": 'root ::= "a"'}, "stop", "cut off"),
    "budget": (
        {"grammar": 'root ::= "~~~"', "close_by_limit": True, "max_tokens": 2},
        "max_tokens",
        "needs 3",
    ),
    "choices": ({"n": 10**9}, "n", "server holds"),
    "no messages": ({"messages": []}, "messages", "at least 1"),
    "image": (
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": "data:,"}]}]},
        "messages",
        "cannot be shown",
    ),
    "long prompt": (
        {"messages": [{"role": "user", "content": "~" * CONTEXT_LENGTH}]},
        "prompt",
        "context length",
    ),
    "huge prompt": ({"messages": [{"role": "user", "content": "~" * (4 << 20)}]}, "prompt", "context length"),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_request_gets_a_400_that_names_the_place(server, case, stream):
    fields, param, message = CASES[case]
    with pytest.raises(openai.BadRequestError, match=message) as caught:
        server.chat("count", stream=stream, extra_body=fields)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        (b"{", 400, "not JSON"),
        (b"\xff", 400, "not JSON"),
        (b"[]", 400, "should be an object"),
        (b"[" * 50_000, 400, "nested too deeply"),
        (b'{"prompt": "a", "temperature": NaN}', 400, "NaN"),
        (b'{"prompt": "\\ud800"}', 400, "surrogate"),
        (b'{"prompt": "a", "\\ud800": 1}', 400, "valid string"),
        (b'{"prompt": [-1]}', 400, "token id"),
        (b'{"prompt": []}', 400, "empty"),
        (b'{"prompt": "a", "echo": true}', 400, "echo"),
        (b" " * (9 << 20), 413, "over"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_bodies(server, body, status, message):
    with pytest.raises(openai.APIStatusError, match=message) as caught:
        server.client.post("/completions", cast_to=object, content=body)
    assert caught.value.status_code == status


def test_no_request_reads_a_file_or_fetches_a_url(server, tmp_path):
    (tmp_path / "schema.json").write_text(json.dumps({"const": 1}))
    (tmp_path / "words.lark").write_text('WORD: "a"')
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"http://127.0.0.1:{decoy.getsockname()[1]}/schema.json"
        dotted = ".".join((tmp_path / "words").parts[1:])
        for fields in (
            schema_format({"$ref": url}),
            schema_format({"$ref": (tmp_path / "schema.json").as_uri()}),
            {"json_schema": str(tmp_path / "schema.json")},
            {"response_format": {"type": "lark", "grammar": f"start: WORD\n%import .{dotted}.WORD"}},
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]},
        ):
            with pytest.raises(openai.BadRequestError):
                server.chat("count", extra_body=fields)
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


def test_no_other_model_is_loaded(server, tiny_folder):
    with pytest.raises(openai.NotFoundError, match="only the model 'model'"):
        server.chat("count", extra_body={"model": tiny_folder})
    with pytest.raises(openai.NotFoundError, match="embeddings"):
        server.client.embeddings.create(model="model", input="a")


def test_the_api_key(server):
    stranger = server.client.with_options(api_key="guess")
    with pytest.raises(openai.AuthenticationError):
        stranger.models.list()
    with pytest.raises(openai.AuthenticationError):
        stranger.chat.completions.create(model="model", messages=[])
    assert stranger.get(f"{server.url}/health", cast_to=object) == {"status": "ok"}
