"""What release 0.1 pickled still loads. tests/data/pickles-0.1/make.py says what each file holds."""

import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import outlines_structured as ost

FOLDER = Path(__file__).parents[1] / "data" / "pickles-0.1"
SENTENCES = [b"12", b"[12]", b"{}", b"12", b"12", b"12", b"12"]


def load(name):
    return pickle.loads(gzip.decompress((FOLDER / f"{name}.pickle.gz").read_bytes()))


def takes(compiled, text):
    return compiled.matcher().validate_tokens([*text, 256]) == len(text) + 1


def test_constraints_equal_new_ones_and_compile(byte_vocabulary):
    constraints = load("constraints")
    new = [
        ost.JsonSchema({"type": "integer"}, whitespace="compact"),
        ost.JsonSchema(list[int]),
        ost.JsonObject(),
        ost.Regex("[0-9]+"),
        ost.Choice(["12", "no"]),
        ost.Lark('start: "12"', lexer="complete"),
        ost.Gbnf('root ::= "12"'),
    ]
    assert constraints == new and set(constraints) == set(new)
    assert all(map(takes, map(ost.get_backend("native", byte_vocabulary).compile, constraints), SENTENCES))


def test_compiled_grammars():
    for compiled, sentence in zip(load("grammars"), [*SENTENCES, b"12"], strict=True):
        assert takes(compiled, sentence) and not takes(compiled, b"x")


def test_backends():
    for backend in load("backends"):
        assert backend.limits == ost.Limits(nesting=50)
        assert takes(backend.compile(ost.Regex("ab")), b"ab")
        assert takes(pickle.loads(pickle.dumps(backend)).compile(ost.Regex("ab")), b"ab")


def test_vocabularies_split_text_as_their_tokenizers_do():
    vocabularies = load("vocabularies")
    assert len(vocabularies) == 6
    for name, vocabulary in vocabularies.items():
        forced = ost.get_backend("native", vocabulary).compile(ost.Choice([" yes"])).matcher().forced_tokens()
        assert b"".join(vocabulary.tokens[id_] for id_ in forced) == b" yes", name
        assert name in ("plain", "llama_cpp") or vocabulary._encoder("yes"), name


def test_limits_and_results():
    limits, stats, result = load("results")
    assert (limits, stats) == (ost.Limits(nesting=50), ost.Stats(1, 2, 3, 4, 5))
    assert (type(result), result.value, result.reasoning, result.stats) == (ost.Result, [12], "hm", stats)
    assert "[12]" in repr(result)


def test_errors():
    in_text, in_schema, past_limit, in_request, *others = load("errors")
    assert (in_text.line, in_schema.pointer, type(past_limit)) == (1, "/type", ost.LimitError)
    assert isinstance(in_request, ost.GenerationError) and in_request.option == "max_tokens"
    assert len(others) == 9 and all(type(error) is getattr(ost, type(error).__name__) for error in others)


@pytest.mark.parametrize("module", ["runtimes.result", "_tokenizers.huggingface"])
def test_a_moved_module_is_found_by_a_program_that_has_imported_nothing(module):
    name = "Stats" if "result" in module else "_Encoder"
    data = f"coutlines_structured.{module}\n{name}\n.".encode()
    subprocess.run([sys.executable, "-c", f"import pickle; pickle.loads({data!r})"], check=True)


def test_the_paths_of_the_release():
    from outlines_structured.backend import BaseBackend, CompiledGrammar, Matcher
    from outlines_structured.processor import LogitsProcessor

    assert (BaseBackend, CompiledGrammar, Matcher) == (ost.BaseBackend, ost.CompiledGrammar, ost.Matcher)
    assert LogitsProcessor is ost.LogitsProcessor
