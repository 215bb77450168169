"""Opt-in: runs where vLLM is installed beside this package. docs/hosts/vllm.md has the set-up."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import pytest

from ..conftest import SMOLLM
from .helpers import BROKEN, TOOLS, WEATHER, write_tekken

pytestmark = pytest.mark.skipif(find_spec("vllm") is None, reason="vLLM is not installed")

SWITCH = "OUTLINES_STRUCTURED_VLLM"
ENVIRONMENT = {
    SWITCH: "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_WAIT_POLICY": "passive",
}
ENGINE = {"max_model_len": 256, "max_num_seqs": 8, "dtype": "float32", "distributed_executor_backend": "uni"}
DRAFTS = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_min": 1, "prompt_lookup_max": 3}

PROMPT = 'Repeat this.\n{"colors": ["red", "red", "red"]}\n{"colors": ["red", "red", "red"]}\n'
COLORS = {"enum": ["red", "green", "blue", "pink"], "not": {"const": "red"}}
SCHEMA = {
    "type": "object",
    "properties": {"colors": {"type": "array", "items": COLORS, "minItems": 3, "maxItems": 3}},
    "required": ["colors"],
    "additionalProperties": False,
}
DISTINCT = {"type": "array", "items": COLORS, "minItems": 3, "uniqueItems": True}


def run_python(code, switch):
    environment = {**os.environ, **ENVIRONMENT, SWITCH: switch}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


def test_installing_changes_nothing():
    result = run_python(
        "import vllm.plugins, vllm.v1.structured_output as package, sys\n"
        "vllm.plugins.load_general_plugins()\n"
        "assert 'outlines_structured.integrations.vllm' in sys.modules\n"
        "assert package.XgrammarBackend.__module__.startswith('vllm.')\n"
        "assert vllm.SamplingParams._validate_structured_outputs.__module__.startswith('vllm.')",
        switch="",
    )
    assert result.returncode == 0, result.stderr


def test_another_interface_is_a_clear_error():
    result = run_python(
        "import vllm.plugins, vllm.v1.structured_output.backend_types as types\n"
        "types.StructuredOutputGrammar.rollback = lambda self, request_id, num_tokens: None\n"
        "vllm.plugins.load_general_plugins()",
        switch="1",
    )
    assert re.search(r"BackendError: .* cannot plug into vLLM \d.*request_id, num_tokens", result.stderr)


@pytest.fixture(scope="module")
def plugin():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        from vllm.plugins import load_general_plugins

        load_general_plugins()
        yield


@pytest.fixture(scope="module")
def llm(plugin):
    from vllm import LLM

    return LLM(SMOLLM, enforce_eager=True, speculative_config=DRAFTS, disable_log_stats=False, **ENGINE)


def generate(llm, *constraints):
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams

    params = [
        SamplingParams(temperature=0, max_tokens=60, structured_outputs=StructuredOutputsParams(**constraint))
        for constraint in constraints
    ]
    outputs = [result.outputs[0] for result in llm.generate([PROMPT] * len(params), params, use_tqdm=False)]
    assert [output.finish_reason for output in outputs] == ["stop"] * len(params)
    return [output.text for output in outputs]


def test_every_kind_of_request_in_one_batch_with_drafts(llm):
    document, distinct, anything, code, choice, gbnf, lark = generate(
        llm,
        {"json": SCHEMA},
        {"json": json.dumps(DISTINCT)},
        {"json_object": True},
        {"regex": r"(?!0)[0-9]{3}-[A-Z]{2}"},
        {"choice": ["yes", "no"]},
        {"grammar": 'root ::= "(" root ")" | "x"'},
        {"grammar": 'start: "go " /[0-9]{2}/'},
    )
    jsonschema.validate(json.loads(document), SCHEMA)
    jsonschema.validate(json.loads(distinct), DISTINCT)
    assert isinstance(json.loads(anything), dict)
    assert re.fullmatch(r"[1-9][0-9]{2}-[A-Z]{2}", code)
    assert choice in ("yes", "no")
    assert gbnf == "(" * gbnf.count(")") + "x" + ")" * gbnf.count(")")
    assert re.fullmatch("go [0-9]{2}", lark)
    counts = {metric.name: metric.value for metric in llm.get_metrics() if hasattr(metric, "value")}
    assert counts["vllm:spec_decode_num_accepted_tokens"] > 0


def test_a_structural_tag_is_ours_and_compiles_once(llm, monkeypatch):
    from outlines_structured.backends.native.compiler import Compiler

    compiled, original = [], Compiler.compile
    monkeypatch.setattr(Compiler, "compile", lambda self, one: compiled.append(one) or original(self, one))
    content = {"type": "json_schema", "json_schema": SCHEMA}
    tag = {
        "type": "structural_tag",
        "format": {"type": "tag", "begin": "<a>", "content": content, "end": "</a>"},
    }
    (text,) = generate(llm, {"structural_tag": json.dumps(tag)})
    jsonschema.validate(json.loads(re.fullmatch("<a>(.*)</a>", text, re.DOTALL)[1]), SCHEMA)
    assert len(compiled) == 1


def chat_request(**fields):
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest

    return ChatCompletionRequest(model="any", messages=[{"role": "user", "content": "Hi"}], **fields)


def takes(tokenizer, request, *pieces):
    """Whether the grammar of a request that a parser has adjusted takes these texts and named tokens."""
    from vllm.config import StructuredOutputsConfig
    from vllm.v1.structured_output import XgrammarBackend
    from vllm.v1.structured_output.request import get_structured_output_key

    config = SimpleNamespace(structured_outputs_config=StructuredOutputsConfig())
    backend = XgrammarBackend(config, tokenizer, len(tokenizer))
    grammar = backend.compile_grammar(*get_structured_output_key(request.structured_outputs))
    vocab, tokens = tokenizer.get_vocab(), []
    for piece in pieces:
        tokens += [vocab[piece]] if piece in vocab else tokenizer.encode(piece, add_special_tokens=False)
    return grammar.accept_tokens("r", [*tokens, tokenizer.eos_token_id])


def test_the_schemas_of_forced_calls_are_closed(plugin, smollm_tokenizer):
    from vllm.tool_parsers import ToolParser

    named = {"type": "function", "function": {"name": "get_time"}}
    for choice, text in ((named, "%s"), ("required", '[{"name": "get_time", "parameters": %s}]')):
        request = ToolParser(smollm_tokenizer).adjust_request(chat_request(tools=TOOLS, tool_choice=choice))
        assert takes(smollm_tokenizer, request, text % "{}")
        assert not takes(smollm_tokenizer, request, text % '{"made_up": 1}')


def test_the_grammars_of_mistrals_parser(plugin, tmp_path):
    from vllm.parser.mistral import MistralParser
    from vllm.tokenizers.mistral import MistralTokenizer

    tokenizer = MistralTokenizer.from_pretrained(str(write_tekken(tmp_path).parent))
    plain = MistralParser(tokenizer).adjust_request(chat_request(response_format=response_format(WEATHER)))
    required = MistralParser(tokenizer).adjust_request(chat_request(tools=TOOLS, tool_choice="required"))
    for city, fits in (("Rome", True), ("Oslo", False)):
        text = json.dumps({"city": city})
        assert takes(tokenizer, plain, text) == fits
        assert takes(tokenizer, required, "[TOOL_CALLS]", "get_weather", "[ARGS]", text) == fits


def test_a_bad_request_is_refused_with_its_place(llm):
    from vllm.exceptions import VLLMValidationError

    with pytest.raises(VLLMValidationError, match="/properties/age/type"):
        generate(llm, {"json": BROKEN})
    assert generate(llm, {"choice": ["still serving"]}) == ["still serving"]


LOG_COMPILES = """
import os
from outlines_structured.backends.native.compiler import Compiler

def compile(self, constraint, original=Compiler.compile):
    with open(os.path.join(os.path.dirname(__file__), "compiles"), "a") as log:
        print(repr(constraint), file=log)
    return original(self, constraint)

Compiler.compile = compile
"""


def write_reasoning_model(folder):
    """SmolLM2 with the marks of its turns renamed, so that its reply is reasoning and an answer follows."""
    from huggingface_hub import hf_hub_download

    folder.mkdir()
    (folder / "model.safetensors").symlink_to(hf_hub_download(SMOLLM, "model.safetensors"))
    settings = {
        "config.json": {"eos_token_id": 0},
        "tokenizer_config.json": {"additional_special_tokens": []}
        | dict.fromkeys(("bos_token", "eos_token", "pad_token"), "<|endoftext|>"),
        "tokenizer.json": {},
    }
    for name, changes in settings.items():
        text = Path(hf_hub_download(SMOLLM, name)).read_text(encoding="utf-8")
        text = text.replace("<|im_start|>", "<think>").replace("<|im_end|>", "</think>")
        text = text.replace('"special": true', '"special": false')  # the parser reads the marks as text
        (folder / name).write_text(json.dumps(json.loads(text) | changes))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("server")


@pytest.fixture(scope="module")
def client(folder):
    """Of one `vllm serve` with a reasoning parser, a tool parser and n-gram speculation."""
    import openai

    # The `vllm` command asks for the version of a distribution called vllm, which the CPU build is not.
    for distribution in distributions(name="vllm-cpu"):
        (folder / "vllm-0.dist-info").mkdir()
        (folder / "vllm-0.dist-info/METADATA").write_text(
            f"Name: vllm\nVersion: {distribution.version}+cpu\n"
        )
    (folder / "sitecustomize.py").write_text(LOG_COMPILES)

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ENGINE | {
        "host": "127.0.0.1",
        "port": port,
        "served_model_name": "model",
        "reasoning_parser": "deepseek_r1",
        "tool_call_parser": "hermes",
        "speculative_config": json.dumps(DRAFTS),
    }
    command = [
        sys.executable,
        "-m",
        "vllm.entrypoints.cli.main",
        "serve",
        write_reasoning_model(folder / "model"),
    ]
    command += ["--enforce-eager", "--enable-auto-tool-choice"]
    command += [f"--{name}={value}" for name, value in options.items()]
    with subprocess.Popen(command, env={**os.environ, **ENVIRONMENT, "PYTHONPATH": str(folder)}) as server:
        try:
            deadline = time.monotonic() + 600
            while True:
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(1)
            yield openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)
        finally:
            server.terminate()


def response_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


def ask(client, **options):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    return client.chat.completions.create(
        model="model", messages=messages, temperature=0, max_tokens=120, **options
    )


def test_serving_a_bad_schema_is_a_400_with_its_place(client):
    import openai

    with pytest.raises(openai.BadRequestError, match="/properties/age/type"):
        ask(client, response_format=response_format(BROKEN))
    with pytest.raises(openai.APIError, match="/properties/age/type"):
        list(ask(client, response_format=response_format(BROKEN), stream=True))


def test_serving_a_structural_tag_that_xgrammar_refuses(client):
    def tag(pattern):
        return {"type": "structural_tag", "format": {"type": "regex", "pattern": pattern}}

    import openai

    answer = ask(client, response_format=tag(r"(?=[b-y])\p{L}{3}")).choices[0].message.content
    assert len(answer) == 3 and answer.isalpha() and "b" <= answer[0] <= "y"
    with pytest.raises(openai.BadRequestError, match="/format/pattern"):
        ask(client, response_format=tag("(a"))


def test_serving_an_answer_after_reasoning_compiles_once(client, folder):
    schema = DISTINCT | {"title": "Counted"}
    message = ask(client, response_format=response_format(schema)).choices[0].message
    assert "Paris" in message.reasoning
    jsonschema.validate(json.loads(message.content), schema)
    assert (folder / "compiles").read_text().count("Counted") == 1


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "get_weather"}}])
def test_serving_a_forced_call_after_reasoning(client, folder, choice):
    message = ask(client, tools=TOOLS[:1], tool_choice=choice, parallel_tool_calls=False).choices[0].message
    (call,) = message.tool_calls
    assert "Paris" in message.reasoning and call.function.name == "get_weather"
    jsonschema.validate(json.loads(call.function.arguments), WEATHER | {"additionalProperties": False})
    assert "StructuralTag" in (folder / "compiles").read_text()


def test_serving_a_strict_tool_beside_a_format_that_xgrammar_refuses(client, folder):
    schema = DISTINCT | {"title": "Beside"}
    options = {"tools": TOOLS[:1], "parallel_tool_calls": False, "response_format": response_format(schema)}
    message = ask(client, **options).choices[0].message
    if message.tool_calls:
        jsonschema.validate(json.loads(message.tool_calls[0].function.arguments), WEATHER)
    else:
        jsonschema.validate(json.loads(message.content), schema)
    (compiled,) = (line for line in (folder / "compiles").read_text().splitlines() if "Beside" in line)
    assert "get_weather" in compiled


def test_serving_verifies_drafts_under_a_grammar(client):
    def accepted():
        metrics = client.get(str(client.base_url.join("/metrics")), cast_to=str)
        return float(re.search(r"^vllm:spec_decode_num_accepted_tokens_total\S* (\S+)", metrics, re.M)[1])

    before, pattern = accepted(), "(one two ){5}"
    answer = ask(client, extra_body={"structured_outputs": {"regex": pattern}})
    assert re.fullmatch(pattern, answer.choices[0].message.content)
    assert accepted() > before
