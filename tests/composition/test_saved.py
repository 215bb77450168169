"""Saved grammars of format 2."""

import hashlib
import json
import os
import pickle
import struct
import subprocess
import sys
from dataclasses import is_dataclass
from pathlib import Path

import pytest
from outlines_structured.backends.native import saved

import outlines_structured as ost
from outlines_structured.constraints import Constraint, Shorthand, serialize
from outlines_structured.constraints.arguments import Arguments, ArgumentStyle
from outlines_structured.vocabulary.encoding import reference_to

from ..helpers import BYTES
from .nests import SPECIAL, VOCABULARY, new_vocabulary, random_nest

FORMAT_2 = Path(__file__).parents[1] / "data" / "saved-format-2"
THINK = reference_to(256)
NAMING = ost.Concat(ost.FreeText("<a>"), int)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "grammar.ostg"


def new_backend(vocabulary=VOCABULARY):
    return ost.get_backend("native", vocabulary)


def forge(path, constraint):
    digest = saved.vocabulary_digest(VOCABULARY).partition("-")[0]
    header = json.dumps(
        {"constraint": constraint, "notes": [], "vocabulary": digest, "build": "other"}
    ).encode()
    content = struct.pack("<8sII", b"\x89OSTG\r\n\x1a", 2, len(header)) + header
    path.write_bytes(content + hashlib.sha256(content).digest())


def test_every_kind_of_constraint_comes_back():
    style = ArgumentStyle(key_close="=", types=(("string", "s"),))
    samples = [
        *map(random_nest, range(50)),
        ost.JsonObject(),
        ost.Quote("two words"),
        ost.StructuralTag({"type": "structural_tag", "format": {"type": "const_string", "value": "a"}}),
        Arguments(ost.JsonSchema({}), style, ("x",), 3),
    ]
    descriptions = json.loads(json.dumps(list(map(serialize.to_json, samples))))
    assert list(map(serialize.from_json, descriptions)) == samples
    kinds = [kind for kind in vars(ost).values() if isinstance(kind, type) and issubclass(kind, Constraint)]
    savable = {kind.__name__ for kind in kinds if is_dataclass(kind) and not issubclass(kind, Shorthand)}
    assert savable <= {one["kind"] for one in serialize.objects_in(descriptions)}


@pytest.mark.parametrize(
    "constraint, version",
    [
        (ost.Regex("<a>"), 1),
        (ost.Choice(["a"]), 1),
        (ost.Gbnf('root ::= "<a>" [<]{1,2} # <b>'), 1),
        (ost.Lark('start: "<a>" /<b>/ ["a"] WS~1..2 // <b>\n%import common.WS', lexer="complete"), 1),
        (ost.JsonSchema(int), 2),
        (ost.Concat("a"), 2),
    ],
)
def test_format_1_is_written_where_the_first_release_reads_it_rightly(path, constraint, version):
    new_backend().compile(constraint).save(path)
    assert path.read_bytes()[8] == version
    assert new_backend().load(path)._constraint == constraint


def test_a_grammar_that_names_tokens_needs_the_same_special_tokens(path):
    swapped = new_backend(new_vocabulary(SPECIAL | {"<a>": SPECIAL["<b>"], "<b>": SPECIAL["<a>"]}))
    new_backend().compile(ost.JsonSchema(int)).save(path)
    swapped.load(path)
    new_backend().compile(NAMING).save(path)
    with pytest.raises(ost.SavedGrammarError, match="another tokenizer"):
        swapped.load(path)


@pytest.mark.parametrize(
    "description",
    [
        {"kind": "Path"},
        {"kind": "Limits"},
        {"kind": "ArgumentStyle", "key_close": "="},
        {"kind": "Concat", "parts": 1},
        {"kind": "Concat", "parts": [["a"]]},
        {"kind": "Regex", "pattern": "a", "__class__": "a"},
        {"kind": "Repeat", "part": "a", "min": -1},
        {"kind": "Arguments", "schema": 1, "style": None},
        "a",
    ],
)
def test_a_forged_constraint_is_refused(path, description):
    forge(path, description)
    with pytest.raises(ost.SavedGrammarError, match="damaged"):
        new_backend().load(path)


def test_loading_reads_no_other_file(path, tmp_path):
    (tmp_path / "words.lark").write_text('A: "a"')
    nest = ost.Concat(ost.Lark("start: A\n%import words.A", import_paths=[tmp_path]))
    new_backend().compile(nest).save(path)
    (tmp_path / "words.lark").unlink()
    new_backend().load(path)
    forge(path, serialize.to_json(nest))
    with pytest.raises(ost.SavedGrammarError, match="imports files"):
        new_backend().load(path)


def test_a_pickled_nest_hashes_like_its_equal_in_another_process():
    code = "import pickle, sys, outlines_structured as ost\n"
    code += "assert pickle.load(sys.stdin.buffer) in {ost.Repeat(ost.OneOf('a', 'b'))}"
    data = pickle.dumps(ost.Repeat(ost.OneOf("a", "b")))
    subprocess.run(
        [sys.executable, "-c", code], input=data, check=True, env=os.environ | {"PYTHONHASHSEED": "7"}
    )


def test_a_later_format_asks_for_an_upgrade(path):
    new_backend().compile(NAMING).save(path)
    content = path.read_bytes()[:8] + b"\x03" + path.read_bytes()[9:-32]
    path.write_bytes(content + hashlib.sha256(content).digest())
    with pytest.raises(ost.SavedGrammarError, match=r"format 3.*upgrade"):
        new_backend().load(path)


@pytest.mark.parametrize(
    "name, fits, misfit",
    [
        ("schema", b"12", b"123"),
        ("nest", b"hm" + THINK + b"a,1" + THINK, b"hm" + THINK + b"a,1,a,1" + THINK),
        ("grammars", b" a a x", b"aax"),
        ("quote", b"two words", b"wo"),
        ("tag", THINK + b"1.", THINK + b"a."),
        ("arguments", b"(a=1)", b"(b=1)"),
    ],
)
def test_files_of_format_2_open(name, fits, misfit):
    """These files are never written again. Their tables are another build's, so this also recompiles."""
    vocabulary = ost.Vocabulary([*BYTES, None, None], 257)
    vocabulary.special_ids = {"</think>": 256, "</s>": 257}
    compiled = new_backend(vocabulary).load(FORMAT_2 / f"{name}.ostg")
    for text in (fits, misfit):
        matcher = compiled.matcher()
        assert (matcher.accept_bytes(text) == len(text) and matcher.is_complete) == (text is fits)
