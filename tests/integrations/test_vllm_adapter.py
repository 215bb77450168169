"""The objects that vLLM drives, without vLLM. test_vllm.py runs the real thing."""

import asyncio
import gc
import json
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import torch
from outlines_structured.backends.native.compiler import Compiler

import outlines_structured as ost
from outlines_structured.integrations._schemas import mark_arguments
from outlines_structured.integrations.vllm import _adapter, register
from outlines_structured.integrations.vllm._adapter import Backend, Grammar
from outlines_structured.integrations.vllm._validation import validator, without_compiling

from ..helpers import BYTES, tokens_in
from .helpers import BROKEN, TOOLS, WEATHER, write_tekken

EOS = 256


def new_grammar(vocabulary, pattern, stops=()):
    matcher = ost.get_backend("native", vocabulary).compile(ost.Regex(pattern)).matcher()
    return Grammar(matcher, vocabulary, {EOS, *stops})


def allowed(grammar):
    bitmask = torch.full((2, 9), -1, dtype=torch.int32)
    grammar.fill_bitmask(bitmask, 1)
    return tokens_in(bitmask[1])


def test_drafts_are_validated_without_moving(byte_vocabulary):
    grammar = new_grammar(byte_vocabulary, "abc?")
    assert grammar.validate_tokens([*b"abx"]) == [*b"ab"]
    assert grammar.validate_tokens([*b"ab", EOS, EOS]) == [*b"ab", EOS]
    assert grammar.validate_tokens([*b"a", -1]) == [*b"a"]
    assert allowed(grammar) == {*b"a"}


def test_a_refusal_leaves_the_state_and_tokens_after_the_end_are_ignored(byte_vocabulary):
    grammar = new_grammar(byte_vocabulary, "abc?")
    assert not grammar.accept_tokens("r", [*b"ax"])
    assert grammar.accept_tokens("r", [*b"ab", EOS, *b"x"])
    assert grammar.is_terminated()
    grammar.rollback(1)
    assert allowed(grammar) == {*b"c", EOS}
    grammar.reset()
    assert allowed(grammar) == {*b"a"}


def test_a_stop_token_of_the_request_comes_only_at_the_end(byte_vocabulary):
    grammar = new_grammar(byte_vocabulary, "[a_]b", stops=[*b"_", 10**6])
    assert allowed(grammar) == {*b"a"}
    assert not grammar.accept_tokens("r", [*b"_"])
    assert grammar.accept_tokens("r", [*b"ab"])
    assert allowed(grammar) == {*b"_", EOS}
    assert grammar.accept_tokens("r", [*b"_"])
    assert grammar.is_terminated()


def test_a_dead_end_fails_the_request_and_raises_nothing(byte_vocabulary, caplog):
    grammar = new_grammar(byte_vocabulary, "_b", stops=b"_")
    assert allowed(grammar) == {EOS}
    assert not grammar.accept_tokens("r", [EOS])
    assert "stop tokens" in caplog.text


def test_a_misspelt_switch_is_an_error(monkeypatch):
    monkeypatch.setenv("OUTLINES_STRUCTURED_VLLM", "ture")
    with pytest.raises(ost.BackendError, match="must be 1 or 0"):
        register()


def test_a_tag_may_end_with_a_special_stop_token():
    vocabulary = ost.Vocabulary([*BYTES, None, None], EOS)
    stop = {"type": "token", "token": 257}

    def grammar_of(*elements):
        tag = ost.StructuralTag({"type": "sequence", "elements": list(elements)})
        return Grammar(ost.get_backend("native", vocabulary).compile(tag).matcher(), vocabulary, {EOS, 257})

    grammar = grammar_of({"value": "a"}, stop)
    assert grammar.accept_tokens("r", [*b"a"]) and allowed(grammar) == {257}
    assert grammar.accept_tokens("r", [257]) and grammar.is_terminated()
    grammar.rollback(1)
    assert not grammar.is_terminated() and allowed(grammar) == {257}

    early = grammar_of({"type": "optional", "content": stop}, {"value": "a"})
    assert allowed(early) == {*b"a"} and not early.accept_tokens("r", [257])


def new_backend(tokenizer, vocab_size, compact=False):
    config = SimpleNamespace(backend="auto", disable_any_whitespace=compact)
    return Backend(SimpleNamespace(structured_outputs_config=config), tokenizer, vocab_size)


@pytest.fixture
def takes(smollm_tokenizer):
    def takes(kind, spec, text, compact=False):
        backend = new_backend(smollm_tokenizer, len(smollm_tokenizer), compact)
        grammar = backend.compile_grammar(SimpleNamespace(name=kind), json.dumps(spec))
        return grammar.accept_tokens("r", [*smollm_tokenizer.encode(text), smollm_tokenizer.eos_token_id])

    return takes


def test_a_structural_tag_runs_on_the_native_engine(takes):
    schema = {"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}
    tag = {"structures": [{"begin": "<f>", "schema": schema, "end": "</f>"}], "triggers": ["<f"]}
    assert takes("STRUCTURAL_TAG", tag, "Well. <f>[1, 2]</f>")
    assert not takes("STRUCTURAL_TAG", tag, "Well. <f>[1, 1]</f>")


@pytest.mark.parametrize("key", ["parameters", "arguments"])
def test_the_objects_of_an_array_of_calls_are_closed(takes, key):
    def call(name, parameters):
        properties = {"name": {"type": "string", "enum": [name]}, key: parameters}
        return {"properties": properties, "required": ["name", key]}

    calls = [call("time", {"properties": {}}), call("trip", {"properties": {"to": {"$ref": "#/$defs/a"}}})]
    schema = {"type": "array", "minItems": 1, "items": {"anyOf": calls}, "$defs": {"a": WEATHER}}
    for name, arguments, fits in [
        ("time", {}, True),
        ("time", {"made_up": 1}, False),
        ("time", 1, False),
        ("trip", {"to": {"city": "Rome"}}, True),
        ("trip", {"to": {"city": "Rome", "made_up": 1}}, False),
    ]:
        assert takes("JSON", schema, json.dumps([{"name": name, key: arguments}])) == fits
    assert not takes("JSON", schema, json.dumps([{"name": "time", key: {}, "made_up": 1}]))
    assert not takes("JSON", schema, "[1]")


def test_the_arguments_of_a_named_call_are_closed_and_a_clients_schema_is_not(takes):
    extra = '{"city": "Rome", "made_up": 1}'
    assert takes("JSON", WEATHER, extra)
    assert not takes("JSON", mark_arguments(WEATHER), extra)
    assert takes("JSON", mark_arguments(WEATHER | {"additionalProperties": True}), extra)
    assert takes("JSON", mark_arguments(WEATHER), '{"city":"Rome"}', compact=True)
    assert not takes("JSON", mark_arguments(WEATHER), '{"city": "Rome"}', compact=True)


def test_mistrals_own_grammar_for_calls(tmp_path):
    from mistral_common.guidance.grammar_factory import GrammarFactory
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    class Tokenizer:
        mistral = MistralTokenizer.from_file(write_tekken(tmp_path))
        eos_token_id = 2

    factory, tekken = GrammarFactory(Tokenizer.mistral), Tokenizer.mistral.instruct_tokenizer.tokenizer
    messages = [{"role": "user", "content": "Hi"}]
    request = ChatCompletionRequest.from_openai(messages, tools=TOOLS, tool_choice="required")
    lark = factory.get_grammar_for_chat_request(request=request, template=factory.select_jinja_template())
    grammar = new_backend(Tokenizer(), 2000).compile_grammar(SimpleNamespace(name="GRAMMAR"), lark)

    def call(city):
        name, arguments = (
            tekken.encode(text, False, False) for text in ("get_weather", f'{{"city":"{city}"}}')
        )
        return [
            tekken.get_special_token("[TOOL_CALLS]"),
            *name,
            tekken.get_special_token("[ARGS]"),
            *arguments,
            2,
        ]

    assert not grammar.accept_tokens("r", call("Oslo"))
    assert grammar.accept_tokens("r", call("Rome")) and grammar.is_terminated()


@pytest.fixture
def compiles(monkeypatch):
    """The thread of each compile."""
    threads, original = [], Compiler.compile

    def compile_slowly(self, constraint):
        threads.append(threading.current_thread())
        time.sleep(0.05)
        return original(self, constraint)

    monkeypatch.setattr(Compiler, "compile", compile_slowly)
    return threads


def test_the_samples_of_a_request_compile_once(smollm_tokenizer, compiles):
    backend = new_backend(smollm_tokenizer, len(smollm_tokenizer))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(backend.compile_grammar, [SimpleNamespace(name="REGEX")] * 4, ["four samples"] * 4))
    assert len(compiles) == 1


def test_the_backends_of_earlier_engines_are_dropped(smollm_tokenizer, monkeypatch):
    monkeypatch.setattr(_adapter, "_MOST_BACKENDS", 1)
    monkeypatch.setattr(_adapter, "_backends", {})
    size = len(smollm_tokenizer)
    first = weakref.ref(_adapter._native(smollm_tokenizer, size).vocabulary)
    _adapter._native(smollm_tokenizer, size + 32)
    gc.collect()
    assert first() is None


def test_a_server_compiles_only_to_explain_a_failure_and_not_on_its_loop(smollm_tokenizer, compiles):
    model = SimpleNamespace(is_diffusion=False, get_vocab_size=lambda: len(smollm_tokenizer))
    config = SimpleNamespace(backend="auto", disable_any_whitespace=False)
    validate = validator(
        None,
        lambda request: (SimpleNamespace(name="JSON"), json.dumps(request.json)),
        lambda cause, parameter: ValueError(cause),
    )

    def params(schema):
        request = SimpleNamespace(json=schema, json_object=None, all_constraints_none=lambda: False)
        return SimpleNamespace(structured_outputs=request)

    @without_compiling
    async def generate(self, prompt, sampling_params, reasons):
        validate(sampling_params, model, config, smollm_tokenizer)
        for reason in reasons:
            yield SimpleNamespace(outputs=[SimpleNamespace(finish_reason=reason)])

    async def serve(schema, *reasons):
        return [one.outputs[0].finish_reason async for one in generate(None, "", params(schema), reasons)]

    assert asyncio.run(serve({"const": "served"}, None, "stop")) == [None, "stop"]
    assert not compiles
    assert asyncio.run(serve({"const": "another fault"}, "error")) == ["error"]
    with pytest.raises(ValueError, match="/properties/age/type"):
        asyncio.run(serve(BROKEN, "error"))
    assert len(compiles) == 2 and threading.current_thread() not in compiles
    with pytest.raises(ValueError, match="/properties/age/type"):
        validate(params(BROKEN), model, config, smollm_tokenizer)
