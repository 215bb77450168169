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

import jsonschema
import pytest

from ..conftest import SMOLLM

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
BROKEN = {"type": "object", "properties": {"age": {"type": "integr"}}}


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
def llm():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        from vllm import LLM

        yield LLM(SMOLLM, enforce_eager=True, speculative_config=DRAFTS, disable_log_stats=False, **ENGINE)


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


def test_xgrammar_gets_that_schema_wrong(llm, monkeypatch):
    from vllm.v1.structured_output import XgrammarBackend

    def compile_with_xgrammar(self, *arguments, **options):
        return self._fallback.compile_grammar(*arguments, **options)

    monkeypatch.setattr(XgrammarBackend, "compile_grammar", compile_with_xgrammar)
    (document,) = generate(llm, {"json": SCHEMA})
    assert "red" in json.loads(document)["colors"]


def test_a_structural_tag_still_works(llm):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "<done>"}}
    assert generate(llm, {"structural_tag": json.dumps(tag)}) == ["<done>"]


def test_a_bad_request_is_refused_with_its_place(llm):
    from vllm.exceptions import VLLMValidationError

    with pytest.raises(VLLMValidationError, match="/properties/age/type"):
        generate(llm, {"json": BROKEN})
    assert generate(llm, {"choice": ["still serving"]}) == ["still serving"]


@pytest.fixture
def client(tmp_path):
    import openai

    # The `vllm` command asks for the version of a distribution called vllm, which the CPU build is not.
    for distribution in distributions(name="vllm-cpu"):
        (tmp_path / "vllm-0.dist-info").mkdir()
        (tmp_path / "vllm-0.dist-info/METADATA").write_text(
            f"Name: vllm\nVersion: {distribution.version}+cpu\n"
        )

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = [f"--{name}={value}" for name, value in {**ENGINE, "host": "127.0.0.1", "port": port}.items()]
    command = [
        sys.executable,
        "-m",
        "vllm.entrypoints.cli.main",
        "serve",
        SMOLLM,
        "--enforce-eager",
        *options,
    ]
    with subprocess.Popen(command, env={**os.environ, **ENVIRONMENT, "PYTHONPATH": str(tmp_path)}) as server:
        try:
            deadline = time.monotonic() + 600
            while True:
                assert server.poll() is None and time.monotonic() < deadline, "the server did not start"
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(1)
            yield openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none")
        finally:
            server.terminate()


def test_vllm_serve(client):
    import openai

    def ask(schema):
        response_format = {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
        messages = [{"role": "user", "content": PROMPT}]
        answer = client.chat.completions.create(
            model=SMOLLM, messages=messages, response_format=response_format, temperature=0, max_tokens=60
        )
        return json.loads(answer.choices[0].message.content)

    with pytest.raises(openai.BadRequestError, match="/properties/age/type"):
        ask(BROKEN)
    jsonschema.validate(ask(SCHEMA), SCHEMA)
    jsonschema.validate(ask(DISTINCT), DISTINCT)
