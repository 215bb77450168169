"""Saved grammars of format 2."""

import hashlib
import json
import os
import pickle
import struct
import subprocess
import sys
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
from outlines_structured.backends.native import saved

import outlines_structured as ost
from outlines_structured.constraints import Constraint, Shorthand, codec, kinds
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
    descriptions = json.loads(json.dumps(list(map(kinds.to_json, samples))))
    assert list(map(codec.from_json, descriptions)) == samples
    classes = [kind for kind in vars(ost).values() if isinstance(kind, type) and issubclass(kind, Constraint)]
    savable = {kind.__name__ for kind in classes if is_dataclass(kind) and not issubclass(kind, Shorthand)}
    assert savable <= {one["kind"] for one in codec.objects_in(descriptions)}


def test_the_table_holds_all_that_tells_two_constraints_apart():
    classes = [ArgumentStyle, Constraint]
    for one in classes:
        classes += [sub for sub in one.__subclasses__() if sub.__module__.startswith("outlines_structured")]
    for one in classes:
        if is_dataclass(one) and not issubclass(one, Shorthand):
            kind = kinds.KINDS[one.saved_as]
            assert {*map(kind.attribute, kind.fields)} == {it.name for it in fields(one) if it.compare}


def test_every_tag_has_a_stored_file():
    tags = set()
    for file in FORMAT_2.iterdir():
        data = file.read_bytes()
        header = json.loads(data[16 : 16 + struct.unpack_from("<I", data, 12)[0]])
        tags |= {one["kind"] for one in codec.objects_in(header["constraint"])}
    assert tags == kinds.KINDS.keys()


def test_a_grammar_that_names_tokens_needs_the_same_special_tokens(path):
    swapped = new_backend(new_vocabulary(SPECIAL | {"<a>": SPECIAL["<b>"], "<b>": SPECIAL["<a>"]}))
    new_backend().compile(ost.JsonSchema(int)).save(path)
    swapped.load(path)
    new_backend().compile(NAMING).save(path)
    with pytest.raises(ost.SavedGrammarError, match="another tokenizer"):
        swapped.load(path)


def test_a_token_in_an_imported_rule_counts_and_a_bracket_in_a_string_does_not(path, tmp_path):
    swapped = new_backend(new_vocabulary(SPECIAL | {"<a>": SPECIAL["<b>"], "<b>": SPECIAL["<a>"]}))
    new_backend().compile(ost.Lark('start: "<a>"')).save(path)
    swapped.load(path)
    (tmp_path / "words.lark").write_bytes("word: <a>\r\n".encode("utf-16"))
    grammar = ost.Lark("start: word\n%import words.word", import_paths=tmp_path, dialect="llguidance")
    new_backend().compile(grammar).save(path)
    new_backend().load(path).save(path)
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
    forge(path, kinds.to_json(nest))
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


M = b"]<]minimax[>["
KIMI = b'<|open|>argument key="%s" type="%s"<|sep|>%s<|close|>argument<|sep|>'
CALL = b'<tool_call>\n{"name": "f", "arguments": {"b": [1], "a": "x"}}\n</tool_call>'
MINIMAX = M + b"<a>x" + M + b"</a>" + M + b"<b>" + M + b"<item>1" + M + b"</item>" + M + b"</b>"
STORED = {
    "schema": (b"12", b"123"),
    "nest": (b"hm" + THINK + b"a,1" + THINK, b"hm" + THINK + b"a,1,a,1" + THINK),
    "grammars": (b" a a x", b"aax"),
    "quote": (b"two words", b"wo"),
    "tag": (THINK + b"1.", THINK + b"a."),
    "arguments": (b"(a=1)", b"(b=1)"),
    "prose": (b'hm<c>{"b":[],"a":""}', b'bad<c>{"a":""}', b' {<c>{"a":""}', b'<c>{"a":"","c":1}'),
    "tools": (CALL, CALL.replace(b"[1]", b"1"), b"words"),
    "style-tags": (MINIMAX, MINIMAX.replace(b">x", b">zz"), b"  " + MINIMAX, MINIMAX.replace(b"/a", b"/b")),
    "style-types": (KIMI % (b"a", b"string", b"x"), KIMI % (b"a", b"number", b"1")),
    "style-bare": (b"{a:'x',b:True}", b'{a:"x"}', b"{b:True,a:'x'}"),
    "spaced": (b"<c> \n<p=a>\nx</p>y</p></c>", b"< c><p=a>x</p></c>", b"<c><p=a>x</p><p=y</p></c>"),
    "lark-options": (b"a.x\n y\n", b"b.x\n y\n", b"a.x\ny\n"),
    "in-string": (b'"a,1"', b'"a,1,a"'),
    "answer": (b'<a<"</t>"', b'<a>"x"', b'a"</t> !"'),
    "sketch": (b"[1]", b"["),
    "property-ordering": (b'{"a":1,"b":2}', b'{"b":2,"a":1}'),
    "required-flag": (b"{}", b'{"a":""}'),
}
"""For each file, a text that fitted in the release that wrote it, and texts that did not."""


@pytest.mark.parametrize("file", sorted(FORMAT_2.iterdir()), ids=lambda file: file.stem)
def test_files_of_format_2_open_and_mean_the_same(file):
    """These files are never written again. Their tables are another build's, so this also recompiles."""
    vocabulary = ost.Vocabulary([*BYTES, None, None], 257)
    vocabulary.special_ids = {"</think>": 256, "</s>": 257}
    compiled = new_backend(vocabulary).load(file)
    for number, text in enumerate(STORED[file.stem]):
        matcher = compiled.matcher()
        assert (matcher.accept_bytes(text) == len(text) and matcher.is_complete) == (number == 0), text
