"""Random regexes and grammars, small enough for a naive matcher."""

import functools
import itertools
import os
import re

import lark
import lark.indenter
import pytest

from ..helpers import BYTES

REGEX_ALPHABET = "abéè×\n"
"""Regexes never name è or ×, so those stand for all the other letters and all the other signs."""

_ATOMS = ["a", "a", "b", "é", "ab", "[ab]", "[^a]", ".", r"\w", r"\W", r"\n"]
_ANCHORS = ["^", "$", r"\A", r"\Z", r"\b", r"\B", "(?m:^)", "(?m:$)"]
_QUANTIFIERS = ["*", "*", "+", "+", "?", "?", "{2}", "{0,2}", "{1,3}", "{2,}"]


def seeds(count):
    """`OST_TEST_SCALE=50` runs fifty times as many cases."""
    return range(count * int(os.environ.get("OST_TEST_SCALE", "1")))


def texts(alphabet, longest):
    for length in range(longest + 1):
        yield from map("".join, itertools.product(alphabet, repeat=length))


def random_regex(rng, depth=3, atoms=_ATOMS, assertions=True):
    def inner():
        return random_regex(rng, depth - 1, atoms, assertions)

    kind = rng.random() if depth else 0
    if kind < 0.15:
        return rng.choice(atoms)
    if kind < 0.45:
        return "".join(inner() for _ in range(rng.randint(2, 3)))
    if kind < 0.6:
        return (
            "(?:" + "|".join(inner() if rng.random() < 0.85 else "" for _ in range(rng.randint(2, 3))) + ")"
        )
    if kind < 0.85 or not assertions:
        return f"(?:{inner()}){rng.choice(_QUANTIFIERS)}{rng.choice(['', '', '', '?', '?', '+'])}"
    if kind < 0.89:
        return rng.choice(_ANCHORS)
    if kind < 0.96:
        return f"(?{rng.choice('=!>')}{inner()})"
    edges = ["", "", "", "", r"\b", "^", "(?!b)"]
    return f"(?<{rng.choice('=!')}{rng.choice(edges)}{rng.choice(atoms)}{rng.choice(edges)})"


def random_rules(rng, leaves):
    """Rules r0 to rn, as expression trees that may be ambiguous, nullable or recursive at either end.

    A tree is ("leaf", value), ("rule", name), ("seq", items), ("alt", items) or ("repeat", item, min, max).
    """
    names = [f"r{number}" for number in range(rng.randint(1, 4))]

    def item(depth):
        kind = rng.random()
        if kind < 0.5 or (kind >= 0.8 and not depth):
            return "leaf", rng.choice(leaves)
        if kind < 0.8:
            return "rule", rng.choice(names)
        if kind < 0.86:
            return alternatives(depth - 1)
        bounds = rng.choice([(0, None), (0, None), (1, None), (0, 1), (2, 2), (1, 3)])
        return "repeat", rng.choice([item, alternatives])(depth - 1), *bounds

    def alternatives(depth):
        lengths = [rng.choice([0, 1, 1, 1, 2, 2, 2, 3, 3]) for _ in range(rng.randint(1, 3))]
        return "alt", [("seq", [item(depth) for _ in range(length)]) for length in lengths]

    return {name: alternatives(rng.randint(0, 2)) for name in names}


def _write(tree, write_leaf, counts):
    match tree:
        case "leaf", value:
            return write_leaf(value)
        case "rule", name:
            return name
        case "seq", items:
            return " ".join(_write(item, write_leaf, counts) for item in items)
        case "alt", items:
            return "(" + " | ".join(_write(item, write_leaf, counts) for item in items) + ")"
        case "repeat", item, least, most:
            sign = {(0, None): "*", (1, None): "+", (0, 1): "?"}.get((least, most)) or counts.format(
                least, most
            )
            return f"({_write(item, write_leaf, counts)}){sign}"


def as_gbnf(rules):
    """A leaf is a text, or a tuple of characters for a class."""

    def write_leaf(value):
        return f'"{value}"' if isinstance(value, str) else f"[{''.join(value)}]"

    lines = [f"{name} ::= {_write(tree, write_leaf, '{{{},{}}}')}\n" for name, tree in rules.items()]
    return "root ::= r0\n" + "".join(lines)


def as_lark(rules):
    """A leaf is written as it is."""
    lines = [f"{name}: {_write(tree, str, '~{}..{}')}\n" for name, tree in rules.items()]
    return "start: r0\n" + "".join(lines)


def random_gbnf_rules(rng):
    return random_rules(rng, ["a", "b", "a", "b", "ab", "é", "€a", ("a", "b"), ("b", "é", "€")])


LARK_ALPHABET = "ab "


def random_lark(rng, assertions=False):
    """A grammar over `LARK_ALPHABET` whose terminals overlap."""
    terminals = []
    while len(terminals) < 2:
        atoms = ["a", "b", "ab", "[ab]", "[b ]"]
        regex = random_regex(rng, rng.randint(1, 2), atoms, assertions)
        if re._parser.parse(regex).getwidth()[0]:
            terminals.append(regex)
    definitions = "".join(f"T{number}: /{regex}/\n" for number, regex in enumerate(terminals))
    ignore = rng.choice(["", "", '%ignore " "\n', "%ignore / +/\n", "%ignore / b*/\n"])
    rules = random_rules(rng, ['"a"', '"b"', '"ab"', '" "', "/a+/", "/[ab]+/", "T0", "T0", "T1", "T2"])
    return as_lark(rules) + definitions + 'T2: "a" | "b"+ | "a" T1\n' + ignore


def lark_oracle(text, lexer="greedy", **options):
    """Whether Lark's Earley parser takes a text. None if `lark` cannot load the grammar."""
    lexer = {"greedy": "dynamic", "complete": "dynamic_complete"}[lexer]
    try:
        parser = lark.Lark(text, parser="earley", lexer=lexer, ambiguity="forest", **options)
    except lark.GrammarError:
        return None

    @functools.cache
    def accepts(sentence):
        try:
            parser.parse(sentence)
        except lark.UnexpectedInput:
            return False
        return True

    return accepts


LEXEMES = ['"a"', '"b"', '"ab"', "/a+/", "/[ab]+/", "/b(ab)?/", "T", "short"]
LEXEME_DEFINITIONS = 'T: /[ab ]+/ & ~/.*ba.*/\nshort[lazy]: /a+/ "b"\n'


def random_llguidance(rng):
    """A grammar over `LARK_ALPHABET` with lexemes that overlap, and a lazy one."""
    rules = random_rules(rng, LEXEMES)
    text = "".join(f"{name}: {_write(tree, str, '{{{},{}}}')}\n" for name, tree in rules.items())
    ignore = rng.choice(["", '%ignore " "\n', "%ignore / +/\n"])
    return f"start: r0\n{text}{LEXEME_DEFINITIONS}{ignore}".replace("{0,0}", "?")


@functools.cache
def _llguidance_bytes():
    class Bytes:
        tokens = (*BYTES, b"</s>")
        eos_token_id, bos_token_id, special_token_ids = 256, None, (256,)

        def __call__(self, text):
            return list(text if isinstance(text, bytes) else text.encode())

    llguidance = pytest.importorskip("llguidance")
    return llguidance, llguidance.LLTokenizer(llguidance.TokenizerWrapper(Bytes()))


def llguidance_oracle(text):
    """Whether llguidance takes a text. It would never stop forcing bytes where a lexeme cannot end."""
    llguidance, tokenizer = _llguidance_bytes()
    grammar = llguidance.LLMatcher.grammar_from_lark('%llguidance {"no_forcing": true}\n' + text)
    fresh = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
    assert not fresh.is_error(), fresh.get_error()

    def accepts(sentence):
        matcher = fresh.deep_copy()
        return all(
            matcher.compute_logit_bias()[token] and matcher.consume_token(token)
            for token in (*sentence.encode(), 256)
        )

    return accepts


def indenter_oracle(text, start="start", newline="_NEWLINE"):
    """Whether Lark's LALR parser takes a text, behind its `PythonIndenter`."""
    indenter = lark.indenter.PythonIndenter()
    indenter.NL_type = newline
    parser = lark.Lark(text, parser="lalr", postlex=indenter, start=start)

    def accepts(sentence):
        try:
            parser.parse(sentence)
        except (lark.LarkError, AssertionError, IndexError):  # the last two: a stray bracket, a last comment
            return False
        return True

    return accepts


OUTLINE = r"""start: item+
item: word _NL [_INDENT item+ _DEDENT]
word: "a" | "(" word* ")"
_NL: /(\n[ \t]*)+/
%ignore " "
%declare _INDENT _DEDENT
"""
