import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import transformers
from pydantic import field_validator

import outlines_structured as ost
from outlines_structured.generation.options import Options

from ..tiny_model import ANSWERS, CONTEXT_LENGTH, RECORD
from .records import Person, Year


@pytest.mark.parametrize("prompt", ["spaced", "fenced", "birds", "count"])
def test_free_text_is_the_models_own(tiny, prompt):
    result = tiny.generate(prompt)
    assert (result.text, result.finish_reason, result.value, result.reasoning) == (
        ANSWERS[prompt],
        "stop",
        None,
        None,
    )
    assert result.stats.forward_passes == result.stats.tokens


def test_the_value_follows_the_kind_of_constraint(tiny):
    assert tiny.generate("spaced", Person).value == Person(**RECORD)
    assert tiny.generate("spaced", Person.model_json_schema()).value == RECORD
    assert tiny.generate("spaced", json.dumps(Person.model_json_schema())).value == RECORD
    assert tiny.generate("spaced", ost.JsonObject()).value == RECORD
    assert tiny.generate("count", ost.Choice(["one, two", "zero"])).value == "one, two"
    assert re.fullmatch(r"\d{3}", tiny.generate("count", ost.Regex(r"\d{3}")).value)


def test_a_validator_that_objects_spoils_the_value_only(tiny_torch):
    class Modern(Person):
        @field_validator("birth_year")
        def recent(cls, year):
            raise ValueError("too early")

    result = tiny_torch.generate("spaced", Modern)
    assert result.text == ANSWERS["spaced"]
    with pytest.raises(ost.GenerationError, match="too early"):
        result.value  # noqa: B018


def test_a_text_that_is_cut_off_says_so_and_has_no_value(tiny):
    needed = tiny.generate("spaced", Person).stats.tokens
    result = tiny.generate("spaced", Person, max_tokens=needed - 1)
    assert (result.finish_reason, result.value, result.stats.tokens) == ("length", None, needed - 1)
    assert tiny.generate("spaced", Person, max_tokens=needed).finish_reason == "stop"
    assert tiny.generate("count", ost.Regex(".*"), max_tokens=2).value is None


def test_messages_and_raw_text(tiny):
    assert tiny.generate([{"role": "user", "content": "count"}]).text == ANSWERS["count"]
    assert tiny.generate("<|user|>count<|end|><|assistant|>one,", chat=False).text == ANSWERS["count"][4:]


def test_the_context_ends_a_text(tiny_torch):
    result = tiny_torch.generate("~" * (CONTEXT_LENGTH - 5), ost.Regex("~{99}"), chat=False)
    assert (result.text, result.finish_reason) == ("~" * 5, "length")


def test_a_prompt_read_in_chunks_gives_what_the_library_gives(tiny, tiny_torch):
    prompt = "one, two, ~" * 130
    runtime = tiny_torch._runtime
    ids = runtime.tokenizer(prompt, return_tensors="pt")
    expected = runtime.model.generate(**ids, max_new_tokens=6)[0, ids.input_ids.shape[1] :]
    result = tiny.generate(prompt, chat=False, max_tokens=6)
    assert result.text == runtime.tokenizer.decode(expected, skip_special_tokens=True)
    assert result.stats.forward_passes > result.stats.tokens


@pytest.mark.parametrize("batch_size", [1, 3, 16])
def test_a_batch_gives_what_each_prompt_gives_alone(tiny, batch_size):
    prompts = ["spaced", "count", [{"role": "user", "content": "indented"}], "birds", "compact", "count"]
    constraints = [Person, None, Person, None, ost.JsonObject(), ost.Regex("one, [a-z]{3}")]
    results = tiny.generate(prompts, constraints, batch_size=batch_size)
    assert [result.text for result in results] == [
        *(ANSWERS[name] for name in ("spaced", "count", "indented", "birds", "compact")),
        "one, two",
    ]


def test_prompts_of_different_lengths_are_read_together_or_apart(tiny):
    prompts = [f"{'~' * padding}<|user|>spaced<|end|><|assistant|>" for padding in (0, 3, 20, 100, 600)]
    options = {"chat": False, "max_tokens": 12}
    alone = [tiny.generate(prompt, Person, **options).text for prompt in prompts]
    assert [result.text for result in tiny.generate(prompts, Person, **options)] == alone


def test_a_batch_shares_its_forward_passes(tiny_torch):
    calls = []
    with tiny_torch._runtime.model.register_forward_hook(lambda *_: calls.append(1)):
        results = tiny_torch.generate(["count"] * 8)
    assert len(calls) == results[0].stats.forward_passes


def test_a_batch_shows_progress_when_asked(tiny_torch, capsys):
    assert tiny_torch.generate([], Person) == []
    tiny_torch.generate(["count"] * 3, max_tokens=1)
    assert capsys.readouterr().err == ""
    tiny_torch.generate(["count"] * 3, max_tokens=1, progress=True)
    assert "3/3" in capsys.readouterr().err


def test_a_seed_fixes_the_sample_whatever_else_is_in_the_batch(tiny):
    options = {"temperature": 3.0, "max_tokens": 10}
    batch = [result.text for result in tiny.generate(["count"] * 4, seed=7, **options)]
    assert batch == [tiny.generate("count", seed=7 + number, **options).text for number in range(4)]
    assert len(set(batch)) == 4
    assert (
        tiny.generate("count", **options).text != tiny.generate("count", temperature=50, max_tokens=10).text
    )


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"top_p": 0}])
def test_top_k_and_top_p_narrow_the_choice(tiny, narrow):
    assert tiny.generate("count", temperature=5, seed=0, **narrow).text == ANSWERS["count"]
    assert tiny.generate("count", temperature=5, seed=0, top_k=10**6, max_tokens=20).text != ANSWERS["count"]


def test_a_stream_splits_no_character(tiny):
    stream = tiny.stream("birds")
    pieces = list(stream)
    assert "".join(pieces) == stream.result.text == ANSWERS["birds"]
    assert 1 < len(pieces) < stream.result.stats.tokens - 4
    for limit in range(1, 12):
        assert ANSWERS["birds"].startswith("".join(tiny.stream("birds", max_tokens=limit)))


def test_a_stream_holds_back_a_stop_text(tiny):
    stream = tiny.stream("count", stop=["two, four", ", three, f"])
    assert "".join(stream) == "one, two"
    assert stream.result.finish_reason == "stop"
    assert "".join(tiny.stream("count", stop="six and seven")) == ANSWERS["count"]


@pytest.mark.parametrize(
    ("prompt", "marker", "reasoning"),
    [("think", "</think>", "She was born in 1815."), ("ponder", "ANSWER: ", "She was born in 1815. ")],
)
@pytest.mark.parametrize("enforce", [True, False])
def test_reasoning_is_free_and_kept_apart(tiny, prompt, marker, reasoning, enforce):
    stream = tiny.stream(prompt, Year, start_after=marker, enforce=enforce)
    assert "".join(stream) == '{"birth_year": 1815}'
    assert (stream.result.reasoning, stream.result.value) == (reasoning, Year(birth_year=1815))
    assert stream.result.stats.accepted > 0


def test_the_constraint_holds_after_the_marker(tiny):
    assert tiny.generate("think", ost.Choice(["no"]), start_after="</think>").value == "no"
    unfinished = tiny.generate("think", Year, start_after="</think>", max_tokens=3)
    assert (unfinished.reasoning, unfinished.text, unfinished.value) == ("She was born", "", None)


@pytest.mark.parametrize(
    ("prompt", "constraint", "options", "message"),
    [
        ("count", None, {"max_tokens": 0}, "max_tokens must be a positive"),
        ("count", None, {"temperature": float("nan")}, "temperature must be"),
        ("count", None, {"top_p": 2}, "top_p must be"),
        ("count", None, {"stop": [""]}, "stop must be"),
        ("count", None, {"close_by_limit": True}, "needs a constraint"),
        ("count", Person, {"stop": "}"}, "stop would cut off"),
        ("count", [Person], {}, "needs a list of prompts"),
        ("count", {"type": "strnig"}, {}, "strnig"),
        (["count"], [Person, Person], {}, "1 prompts and 2 constraints"),
        (["count"], None, {"batch_size": 0}, "batch_size"),
        ([{"role": "user"}], None, {}, "message 0 needs"),
        (None, None, {}, "a prompt is a text"),
        ("", None, {"chat": False}, "the prompt is empty"),
        ("\ud800", None, {}, "lone surrogate"),
        pytest.param("~" * CONTEXT_LENGTH, None, {}, "context length", id="long"),
    ],
)
def test_bad_requests_are_named(tiny_torch, prompt, constraint, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        tiny_torch.generate(prompt, constraint, **options)
    assert isinstance(caught.value, ost.Error)


@pytest.mark.parametrize(
    ("method", "name", "hint"),
    [
        ("generate", "max_token", "did you mean 'max_tokens'"),
        ("generate", "batchsize", "did you mean 'batch_size'"),
        ("stream", "temp", "did you mean 'temperature'"),
        ("stream", "stop_strings", "did you mean 'stop'"),
        ("stream", "zzz", "the known ones are .*max_tokens, "),
    ],
)
def test_an_unknown_option_is_named_with_the_nearest_known_one(tiny_torch, method, name, hint):
    with pytest.raises(TypeError, match=f"unknown option '{name}'; {hint}") as caught:
        getattr(tiny_torch, method)("count", **{name: 1})
    assert isinstance(caught.value, ost.GenerationError) and isinstance(caught.value, ValueError)


@pytest.mark.parametrize("enforce", [True, False])
def test_a_lark_import_is_read_anew_for_each_call(tiny_torch, tmp_path, enforce):
    grammar = ost.Lark("start: WORDS\n%import words.WORDS", import_paths=[tmp_path])
    (tmp_path / "words.lark").write_text('WORDS: "old"')
    tiny_torch.generate("count", grammar, enforce=enforce)
    (tmp_path / "words.lark").write_text(f'WORDS: "{ANSWERS["count"]}"')
    assert tiny_torch.generate("count", grammar, enforce=enforce).value == ANSWERS["count"]


def test_a_batch_compiles_a_constraint_once(tiny_torch, monkeypatch):
    tiny_torch = ost.Model(tiny_torch._runtime, "auto", None)  # its backend has cached nothing
    seen, compile_ = [], tiny_torch.runner._backend.compile
    monkeypatch.setattr(tiny_torch.runner._backend, "compile", lambda one: seen.append(one) or compile_(one))
    tiny_torch.generate(["count"] * 3, Person, max_tokens=1)
    assert seen == [ost.JsonSchema(Person)]


@pytest.mark.parametrize("think_tokens", [[], ["<think>"]])
def test_both_runtimes_leave_thinking_to_the_chat_template(tiny_folder, tmp_path, think_tokens):
    pytest.importorskip("mlx_lm")
    shutil.copytree(tiny_folder, tmp_path, dirs_exist_ok=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    tokenizer.add_tokens(think_tokens)
    tokenizer.chat_template += "{% if enable_thinking is defined %}{{ enable_thinking }}{% endif %}"
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    for runtime in ("transformers", "mlx"):
        ids = ost.load(tmp_path, runtime=runtime).runner.job("count", None, Options()).prompt
        assert tokenizer.decode(ids) == "<|user|>count<|end|><|assistant|>"


def test_both_runtimes_use_the_chat_encoder_of_a_mistral_tokenizer():
    mistral_common = pytest.importorskip("mistral_common")
    llama = pytest.importorskip("mlx_lm.models.llama")
    from mlx_lm.tokenizer_utils import TokenizerWrapper

    path = Path(mistral_common.__file__).parent / "data/mistral_instruct_tokenizer_240323.model.v3"
    tokenizer = transformers.MistralCommonBackend(path)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=64, intermediate_size=8, num_hidden_layers=1
    )
    expected = tokenizer.apply_chat_template([{"role": "user", "content": "Say [INST]"}])["input_ids"]
    for model in (
        ost.from_transformers(transformers.LlamaForCausalLM(config), tokenizer),
        ost.from_mlxlm(llama.Model(llama.ModelArgs.from_dict(config.to_dict())), TokenizerWrapper(tokenizer)),
    ):
        assert model.runner.job("Say [INST]", None, Options()).prompt == expected


def test_bad_models_are_named(tmp_path, tiny_folder):
    with pytest.raises(ost.GenerationError, match="cannot load"):
        ost.load(tmp_path, runtime="transformers")
    with pytest.raises(ost.Error, match="known ones are transformers, mlx"):
        ost.load(tiny_folder, runtime="onnx")
    with pytest.raises(ost.GenerationError, match="expected a transformers model"):
        ost.from_transformers("gpt2", None)


@pytest.mark.parametrize("backend", ["xgrammar", "regex"])
def test_other_backends(tiny_folder, backend):
    model = ost.load(tiny_folder, runtime="transformers", backend=backend)
    assert model.generate("compact", Person).value == Person(**RECORD)
    with pytest.raises(ost.Error, match="needs the native backend"):
        model.generate("compact", Person, close_by_limit=True)


def test_get_backend_takes_a_loaded_model(tiny):
    assert ost.get_backend("native", tiny).vocabulary is tiny.vocabulary


def test_threads_can_share_a_model(tiny):
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(
            lambda prompt: tiny.generate(prompt, Person, top_k=1, top_p=0.5), ["spaced", "compact"]
        )
    assert [result.text for result in results] == [ANSWERS["spaced"], ANSWERS["compact"]]


def test_importing_the_package_loads_no_model_library():
    heavy = {"torch", "mlx", "transformers", "fastapi"}
    code = f"import sys, outlines_structured.cli.serve; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
