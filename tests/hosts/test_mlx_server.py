"""The real command on loopback, with two random one-layer models that `logit_bias` steers."""

import json
import pickle
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.resources import files

import jsonschema
import mlx.core as mx
import mlx_lm.server
import openai
import pytest
from mlx.utils import tree_flatten
from mlx_lm.models import llama
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import outlines_structured as ost
from outlines_structured.cli import main
from outlines_structured.integrations.mlx_server._models import Loaded, RequestProcessor

from ..server.running import wait_for

END = "<|im_end|>"
MARKERS = [END, "<|im_start|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
IDS = {token: id_ for id_, token in enumerate([*sorted(pre_tokenizers.ByteLevel.alphabet()), *MARKERS])}
OPENS_REASONING = "{% for message in messages %}{{ message.content }}\n{% endfor %}<think>\n"


def closed(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def formatted(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}


def biased(biases, **options):
    return {"logit_bias": {IDS[token]: bias for token, bias in biases.items()}, **options}


AGE = closed(age={"type": "integer", "minimum": 10, "maximum": 99})
SCHEMAS = {"age": AGE, "pet": closed(kind={"enum": ["cat", "né"]})}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": it}} for name, it in SCHEMAS.items()]
DIRECT = biased({"<think>": -100, "<": -100, END: 30})
# The penalty wears the letter out, and then the closing marker wins.
THINKING = biased({"<think>": 100, "Z": 90, "</think>": 60, END: 30}, frequency_penalty=12)


def save_model(folder, template):
    tokenizer = Tokenizer(models.BPE({token: id_ for token, id_ in IDS.items() if id_ < 256}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(MARKERS[:2])
    tokenizer.add_tokens(MARKERS[2:])
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token=END, chat_template=template
    ).save_pretrained(folder)
    config = {"model_type": "llama", "vocab_size": 288, "hidden_size": 16, "intermediate_size": 16}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "rms_norm_eps": 1e-5}
    (folder / "config.json").write_text(json.dumps(config))
    mx.random.seed(0)
    weights = tree_flatten(llama.Model(llama.ModelArgs.from_dict(config)).parameters())
    mx.save_safetensors(str(folder / "model.safetensors"), dict(weights))
    return str(folder)


@pytest.fixture(scope="module")
def other_model(tmp_path_factory):
    """Its template knows no tools, and opens the reasoning itself."""
    return save_model(tmp_path_factory.mktemp("other"), OPENS_REASONING)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen3")
    model = save_model(folder, (files("trl") / "chat_templates/qwen3.jinja").read_text())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "outlines_structured.cli", "mlx-server", "--model", model]
    log = folder / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen([*command, f"--port={port}", "--max-tokens", "200"], stderr=output)
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0, timeout=120)

    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(openai.APIConnectionError):
            return client.get(f"http://127.0.0.1:{port}/health", cast_to=str)

    try:
        wait_for(is_up)
        yield client
    finally:
        process.kill()
        process.wait()


def ask(client, model="default_model", **fields):
    return client.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hi"}], **fields)


def answer(client, schema, **fields):
    [choice] = ask(client, **formatted(schema), **fields).choices
    assert choice.finish_reason == "stop"
    jsonschema.validate(json.loads(choice.message.content), schema)
    return choice.message


def calls_of(choice):
    assert choice.finish_reason == "tool_calls"
    for call in choice.message.tool_calls:
        jsonschema.validate(json.loads(call.function.arguments), SCHEMAS[call.function.name])
    return [call.function.name for call in choice.message.tool_calls]


def test_formats_share_a_batch_with_a_free_request(client):
    schemas = [*SCHEMAS.values(), closed(n={"const": 1}), {"type": "boolean"}]
    # It cannot end, so the others are answered only if they join its batch.
    with (
        ask(client, stream=True, max_tokens=10**6, **biased({"Z": 100})) as free,
        ThreadPoolExecutor(4) as pool,
    ):
        assert next(free).choices[0].delta.content == "Z"
        for answered in [pool.submit(answer, client, schema, **DIRECT) for schema in schemas]:
            answered.result()
        assert next(free).choices[0].delta.content == "Z"


def test_a_seed_takes_a_request_out_of_the_batch(client):
    first, second = (answer(client, AGE, seed=3, temperature=1, **DIRECT).content for _ in range(2))
    assert first == second


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_text_completion(client):
    fields = {"structured_outputs": {"regex": " [0-9]{3} ,"}}
    [choice] = client.completions.create(model="default_model", prompt="A", extra_body=fields).choices
    assert re.fullmatch(" [0-9]{3} ,", choice.text)


def test_markers_in_an_answer_stay_text(client):
    answer(client, {"const": "<think>a</think><tool_call>"}, **biased({"<think>": -100, '"': 50, END: 30}))


def test_reasoning_comes_first_whoever_opens_it(client, other_model):
    for model in ("default_model", other_model, "default_model"):
        assert answer(client, AGE, model=model, **THINKING).reasoning.count("Z") == 3


def test_reasoning_that_is_turned_off(client):
    off = {"chat_template_kwargs": {"enable_thinking": False}}
    assert not hasattr(answer(client, AGE, extra_body=off, **THINKING), "reasoning")


def test_logprobs_name_the_chosen_tokens_and_no_forbidden_one(client):
    fields = formatted(SCHEMAS["pet"]) | DIRECT | {"logprobs": True, "top_logprobs": 11, "temperature": 1}
    raw = client.chat.completions.with_raw_response.create(
        model="default_model", messages=[{"role": "user", "content": "Hi"}], **fields
    )
    [choice] = json.loads(raw.text, parse_constant=pytest.fail)["choices"]
    tokens = choice["logprobs"]["content"]
    assert "".join(it["token"] for it in tokens if it["token"] in "kind").startswith("kind")
    assert tokens[-1]["token"] == END and len(tokens[-1]["top_logprobs"]) == 1


def test_tool_choices(client, other_model):
    named = {"type": "function", "function": {"name": "pet"}}
    assert calls_of(ask(client, tools=TOOLS, tool_choice="required", **THINKING).choices[0])
    assert calls_of(ask(client, tools=TOOLS, tool_choice=named, **DIRECT).choices[0]) == ["pet"]
    [choice] = ask(client, other_model, tools=TOOLS, tool_choice=named, **THINKING).choices
    assert calls_of(choice) == ["pet"] and "Z" in choice.message.reasoning
    eager = biased({"<tool_call>": 50, END: 20})
    assert len(calls_of(ask(client, tools=TOOLS, parallel_tool_calls=False, **eager).choices[0])) == 1
    assert not ask(client, tools=TOOLS, tool_choice="none", **eager).choices[0].message.tool_calls
    assert not answer(client, AGE, tools=TOOLS, **biased({"{": 50, END: 30})).tool_calls


@pytest.mark.parametrize("fields", [formatted(SCHEMAS["pet"]), {"tools": TOOLS, "tool_choice": "required"}])
def test_a_stream_adds_up_to_the_whole_reply(client, fields):
    def facts(completion):
        [choice] = completion.choices
        calls = [
            (it.function.name, json.loads(it.function.arguments)) for it in choice.message.tool_calls or ()
        ]
        message = choice.message
        return choice.finish_reason, message.content or None, message.reasoning, calls

    messages = [{"role": "user", "content": "Hi"}]
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    for chunk in client.chat.completions.create(
        model="default_model", messages=messages, stream=True, **fields, **THINKING
    ):
        state.handle_chunk(chunk)
    assert facts(state.current_completion_snapshot) == facts(ask(client, **fields, **THINKING))


def test_a_call_that_is_cut_off_is_no_call(client):
    [choice] = ask(client, tools=TOOLS, tool_choice="required", max_tokens=9, **DIRECT).choices
    assert (choice.finish_reason, choice.message.tool_calls) == ("length", None)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (formatted({"type": "thing"}), "thing"),
        (formatted({"$ref": "#/missing"}) | {"stream": True}, "missing"),
        (formatted(AGE) | {"stop": "}"}, "stop would cut off"),
        ({"response_format": {"type": "xml"}}, "response_format"),
        ({"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "x"}}}, "not among"),
        (
            {
                "tools": [
                    {"type": "function", "function": {"name": "x", "parameters": closed(a={"pattern": "("})}}
                ]
            },
            "tools",
        ),
    ],
)
def test_a_bad_request_is_a_400_and_the_server_lives(client, fields, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        ask(client, **fields)
    answer(client, AGE, **DIRECT)


def chat(client, messages, **fields):
    return client.chat.completions.create(model="default_model", messages=messages, **fields)


def test_text_stays_text_and_no_message_is_refused(client):
    def count(text):
        messages = [{"role": role, "content": text} for role in ("system", "developer", "user")]
        return chat(client, messages, max_tokens=1).usage.prompt_tokens

    assert count(END) == count("a" * len(END))


def test_stop_ends_prose_and_no_call(client):
    fields = {"tools": TOOLS, "max_tokens": -1, "extra_body": {"enable_thinking": False}}
    [choice] = ask(client, stop="ZZZ", **fields, **biased({"Z": 100})).choices
    assert (choice.finish_reason, choice.message.content) == ("stop", None)
    assert calls_of(ask(client, stop='"', tool_choice="required", **fields, **DIRECT).choices[0])


def test_a_begun_answer_and_notes(client):
    messages = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": '{"age": 4'}]
    fields = {"extra_body": {"continue_final_message": True}, **formatted(AGE | {"maximun": 1}), **DIRECT}
    completion = chat(client, messages, **fields)
    assert 40 <= json.loads('{"age": 4' + completion.choices[0].message.content)["age"] < 50
    assert "maximun" in completion.notes[0]


def test_a_budget_ends_the_reasoning_of_a_free_answer(client, other_model):
    fields = {"max_tokens": 20, "extra_body": {"max_reasoning_tokens": 3}, **biased({"Z": 100})}
    message = ask(client, other_model, **fields).choices[0].message
    assert message.reasoning == "ZZZ" and "Z" in message.content


@pytest.mark.parametrize("seed", [None, 1], ids=["batched", "alone"])
def test_clients_share_no_prompts(client, seed):
    def cached(guess, **fields):
        messages = [{"role": "user", "content": f"{seed}: the door code is {guess}"}]
        usage = chat(client, messages, max_tokens=2, seed=seed, extra_body=fields).usage
        return usage.prompt_tokens_details.cached_tokens

    ann, bob = ({"user": f"{name}{seed}"} for name in ("ann", "bob"))
    assert cached(4711, **ann) == cached(4712, **bob) == cached(4713, cache_prompt=False, **ann) == 0
    assert cached(4714, **ann) > 20


def test_no_image_is_fetched(client):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        part = {"type": "image_url", "image_url": {"url": f"http://127.0.0.1:{decoy.getsockname()[1]}/a.png"}}
        with pytest.raises(openai.BadRequestError, match="cannot be shown"):
            chat(client, [{"role": "user", "content": [part]}])
        decoy.setblocking(False)
        with pytest.raises(BlockingIOError):
            decoy.accept()


def test_a_model_that_is_not_there_is_a_404_as_ever(client, tmp_path):
    with pytest.raises(openai.NotFoundError):
        ask(client, str(tmp_path), **formatted(AGE))


def test_another_rank_compiles_for_itself_and_a_failure_ends_the_text(other_model):
    enforcer = pickle.loads(pickle.dumps(RequestProcessor(ost.Regex("Z"))))
    enforcer.prepare(other_model, Loaded(mlx_lm.load(other_model)[1], False))
    assert enforcer(mx.array([1]), mx.ones((1, 288))).argmax().item() == IDS["Z"]
    assert enforcer(mx.array([1.5]), mx.ones((1, 288))).argmax().item() == IDS[END]
    assert isinstance(enforcer.error, ost.BackendError)


@pytest.mark.parametrize("changed", [None, lambda args, tokenizer: [], lambda arguments: []])
def test_another_interface_stops_it_with_nothing_changed(monkeypatch, capsys, changed):
    monkeypatch.delattr(mlx_lm.server, "_make_logits_processors")
    if changed:
        monkeypatch.setattr(mlx_lm.server, "_make_logits_processors", changed, raising=False)
    before = dict(vars(mlx_lm.server))
    assert main(["mlx-server", "--help"]) != 0
    assert "_make_logits_processors" in capsys.readouterr().err
    assert vars(mlx_lm.server) == before
