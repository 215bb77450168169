"""`to_gbnf`, read back by our own engine.

To try it in llama.cpp too, set OST_LLAMA_CPP to the path of llama-cli.
"""

import json
import os
import random
import re
import subprocess

import pytest

import outlines_structured as ost
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import children, reachable
from outlines_structured.grammar.meter import Meter
from outlines_structured.grammar.readers.gbnf.parser import Parser
from outlines_structured.grammar.readers.markers import Markers

from ..reference import EarleyReference, JsonReference, random_sentence, small_vocabulary
from .samples import (
    LARK_ALPHABET,
    as_gbnf,
    random_gbnf_rules,
    random_lark,
    random_regex,
    seeds,
    texts,
)

SUMS = 'start: start "+" term | term\nterm: NUMBER | "(" start ")"\n%import common (NUMBER, WS)\n%ignore WS'
STRINGS = 'start: "[" (ESCAPED_STRING ","?)* "]"\n%import common (ESCAPED_STRING, SH_COMMENT, WS)\n'
STRINGS += "%ignore WS\n%ignore SH_COMMENT"
KEYWORDS = 'start: "if" CNAME "then" CNAME ";"\n%import common.CNAME\n%ignore " "'
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 8},
        "age": {"type": "integer", "minimum": 18, "maximum": 120},
        "tags": {"type": "array", "items": {"enum": ["a-b", "é^]"]}, "maxItems": 2},
    },
    "required": ["name", "age"],
    "additionalProperties": False,
}


def assert_llama_cpp_can_follow(gbnf):
    """Expands each rule as llama.cpp does, up to the first character."""
    meter = Meter(ost.Limits())
    parser = Parser(gbnf, meter, Markers(None, meter))
    parser.parse()

    def may_be_empty(node, expanding):
        match node:
            case ir.Rule():
                assert node not in expanding, f"left recursion in {node.name} of\n{gbnf}"
                return may_be_empty(node.body, {*expanding, node})
            case ir.Seq():
                return all(may_be_empty(item, expanding) for item in node.items)
            case ir.Alt():
                return sum(may_be_empty(item, expanding) for item in node.items) > 0
            case ir.Repeat():
                empty_turn = may_be_empty(node.item, expanding)
                assert not (empty_turn and node.max is None), f"an empty loop in\n{gbnf}"
                return empty_turn or not node.min
        return False

    for rule in parser.defined:
        for node in reachable(rule.body, children):
            may_be_empty(node, set())


def converted(constraint):
    """The GBNF, and whether it claims to be exact."""
    gbnf = ost.to_gbnf(constraint)
    assert_llama_cpp_can_follow(gbnf)
    return ost.Gbnf(gbnf), not re.search("^# note: (?!.*never finish)", gbnf, re.MULTILINE)


@pytest.mark.parametrize("seed", seeds(40))
def test_a_regex_keeps_its_language(seed, fitting):
    regex = random_regex(random.Random(seed))
    candidates = list(texts("abé×\n", 4))
    if expected := list(filter(re.compile(regex).fullmatch, candidates)):
        assert fitting(converted(ost.Regex(regex))[0], candidates) == expected, regex


@pytest.mark.parametrize("seed", seeds(40))
def test_gbnf_keeps_its_language_and_loses_its_left_recursion(seed, fitting):
    rules = random_gbnf_rules(random.Random(seed))
    reference, candidates = EarleyReference(rules), list(texts("abé", 4))
    if not reference.is_empty:
        expected = [text for text in candidates if reference.accepts(text.encode())]
        assert fitting(converted(ost.Gbnf(as_gbnf(rules)))[0], candidates) == expected, as_gbnf(rules)


def test_lark_is_never_widened_and_narrowed_only_with_a_note(fitting):
    candidates, exact_ones = list(texts(LARK_ALPHABET, 5)), 0
    for seed in seeds(80):
        lexer = "complete" if seed % 5 == 0 else "greedy"
        constraint = ost.Lark(random_lark(random.Random(seed), assertions=seed % 2), lexer=lexer)
        try:
            gbnf, is_exact = converted(constraint)
        except ost.ConstraintError:
            continue
        original, result = set(fitting(constraint, candidates)), set(fitting(gbnf, candidates))
        assert result == original if is_exact else result <= original, (constraint, gbnf.text)
        exact_ones += is_exact
    assert exact_ones > 10


@pytest.mark.parametrize(
    ("grammar", "accepted", "rejected"),
    [
        (SUMS, ["1+2", " (1.5e3 +\n.2)+3. "], ["1 2", "1e", "(1"]),
        (STRINGS, ['["a\\"","\\\\" "b"]', '[# "\n] # end'], ['["a"b"]', "[# ]", '["\\"]']),
        ('start: /[^,]+/ "," "a"\n%ignore " "', ["x y , a"], ["x,b"]),
    ],
)
def test_common_lark_grammars_convert_exactly(grammar, accepted, rejected, fitting):
    gbnf, is_exact = converted(ost.Lark(grammar))
    assert fitting(gbnf, accepted + rejected) == accepted
    assert is_exact


def test_a_name_is_parted_from_a_keyword(fitting):
    gbnf, _ = converted(ost.Lark(KEYWORDS))
    assert fitting(gbnf, ["if a then b;", "if a  then b ;", "if athen b;"]) == [
        "if a then b;",
        "if a  then b ;",
    ]


def test_a_schema_keeps_its_language(fitting):
    gbnf, is_exact = converted(ost.JsonSchema(PERSON))
    good = [
        json.dumps({"name": "é\n", "age": 18, "tags": ["é^]"]}, ensure_ascii=False, indent=n)
        for n in (None, 2)
    ]
    assert fitting(gbnf, [*good, '{"name":"a","age":17}', '{"name":"123456789","age":18}']) == good
    assert is_exact


def test_keys_repeat_only_when_that_is_asked_for(fitting):
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    documents = ['{"a":1,"b":{"a":2}}', '{"b":1,"c":1}', '{"b":1,"b":1}', '{"a":1,"\\u0061":""}']
    strict, lenient = (converted(ost.JsonSchema(schema, strict=strict)) for strict in (True, False))
    assert fitting(strict[0], documents) == documents[:1]
    assert fitting(lenient[0], documents) == documents[:3]
    assert not strict[1] and not lenient[1]


def test_walks_through_converted_json_mode_are_valid():
    rng = random.Random(0)
    vocabulary = small_vocabulary('{}[]":,\\u0123456789abcdeflnrst', [*'{}"",:a0', '":0,"'], rng)
    compiled = ost.get_backend("native", vocabulary).compile(converted(ost.JsonObject())[0])
    for _ in range(50):
        sentence = random_sentence(compiled, vocabulary, rng, steps=30)
        assert JsonReference({"type": "object"}).accepts(sentence.encode()), sentence


@pytest.mark.parametrize(
    ("constraint", "cause"),
    [
        (ost.JsonSchema({"type": "array", "items": {"type": "string"}, "uniqueItems": True}), "uniqueItems"),
        (ost.Lark('start: "a" /(?<=a)b/'), "text before it"),
        (ost.Lark('start: (WORD | ",")+\nWORD: /[a-z]+/'), "run into what follows"),
    ],
)
def test_what_cannot_be_narrowed_is_refused(constraint, cause):
    with pytest.raises(ost.ConstraintError, match=cause):
        ost.to_gbnf(constraint)


@pytest.fixture(scope="module")
def gguf_model(tmp_path_factory, smollm_model, smollm_tokenizer):
    from ..hosts.gguf_writer import write_gguf

    path = tmp_path_factory.mktemp("gguf") / "smollm.gguf"
    write_gguf(smollm_model, smollm_tokenizer, path)
    return path


@pytest.mark.skipif("OST_LLAMA_CPP" not in os.environ, reason="set OST_LLAMA_CPP to the path of llama-cli")
@pytest.mark.parametrize(
    "constraint",
    [
        ost.JsonSchema(PERSON),
        ost.JsonObject(),
        ost.Regex(r'(?=.*\d)[\]\-^"a-c\d]{3,5}é\b'),
        ost.Lark(SUMS),
        ost.Lark(STRINGS),
        ost.Lark(KEYWORDS),
        ost.Gbnf('root ::= a "."\na ::= b? a "x" | ("y"?)* "z"\nb ::= a "w" | ""'),
    ],
    ids=lambda constraint: repr(constraint)[:30],
)
def test_llama_cpp_writes_only_what_fits(constraint, gguf_model, tmp_path, byte_backend):
    (tmp_path / "grammar").write_text(ost.to_gbnf(constraint), encoding="utf-8")
    options = {"-m": gguf_model, "--grammar-file": tmp_path / "grammar", "-p": "Example:"}
    options |= {"-n": "40", "-s": "1", "-t": "1", "-c": "256"}
    command = [os.environ["OST_LLAMA_CPP"], "-no-cnv", "--no-display-prompt", "--no-warmup"]
    command += [part for option in options.items() for part in option]
    output = subprocess.run(
        command, capture_output=True, check=True, timeout=300, stdin=subprocess.DEVNULL
    ).stdout
    text, ended, _ = output.removesuffix(b"\n\n").partition(b" [end of text]")
    matcher = byte_backend.compile(constraint).matcher()
    assert text and all(map(matcher.accept_token, text)), text
    assert matcher.is_complete or not ended, text
