"""Random nests of parts, over a vocabulary whose tokens span their borders."""

import random

import outlines_structured as ost

ALPHABET = 'ab1 "[]{}:,<>é'
_LONGER = (
    'aa|ab|ba|bb|aab|a | a|  |b |1,|,1|11|1a|a1|]a|a[|[[|]]|][|1]|"a|a"|""|{"a":|1}|}{|<a|a>|<a>|><|>a|b<'
)
_TOKENS = [
    *(bytes([byte]) for byte in ALPHABET.encode()),
    *_LONGER.encode().split(b"|"),
    *(b"\xc3\xa9", b"a\xc3", b"\xa9a", b"\xa9\xc3", b"\xa9<", b'\xa9"'),
]
SPECIAL = {name: len(_TOKENS) + number for number, name in enumerate(["<a>", "<b>", "<1>", "<>"])}
END, OTHER_END = SPECIAL["<1>"], SPECIAL["<>"]


def new_vocabulary(special=SPECIAL):
    vocabulary = ost.Vocabulary(_TOKENS, [END, OTHER_END], vocab_size=len(_TOKENS) + 5)
    vocabulary.special_ids = special
    return vocabulary


VOCABULARY = new_vocabulary()


def _json(schema, **options):
    return ost.JsonSchema(schema, whitespace="compact", **options)


BRACKETS = ost.Gbnf('root ::= "[" root "]" | "a"?')
_WORDS = 'start: W W\nW: /[ab]+/\n%ignore " "'
_ONES = {"type": "array", "items": {"const": 1}}
_RECORD = {
    "properties": {"a": {"const": 1}, "b": {"const": 1}},
    "additionalProperties": False,
    "type": "object",
}

# What each leaf means alone, over the alphabet, as a regex without assertions.
LEAVES = {
    ost.Regex("a+"): "a+",
    ost.Regex("[ab]*"): "[ab]*",
    ost.Regex("(ab)?"): "(ab)?",
    ost.Regex("[^a]"): '[b1 "\\[\\]{}:,<>é]',
    ost.Regex(r"(?<!a)b+(?!a)$"): "b+",
    ost.Regex(r"^\ba\b"): "a",
    ost.Regex("a?é{1,2}"): "a?é{1,2}",
    ost.Choice(["a", "ab", ""]): "a|ab|",
    ost.Choice(["<a>", "b"]): "<a>|b",
    ost.Lark("start: A\nA: /a+/"): "a+",
    ost.Lark('start: A "b"?\nA: /a+/\n%ignore " "'): " *a+ *(b *)?",
    ost.Lark(_WORDS): " *[ab]+ +[ab]+ *",
    ost.Lark("start: N*\nN: /1+/\n%ignore /,+/"): "[1,]*",
    ost.Lark("start: (A | B)*\nA: /a(?!b)/\nB: /(?<!b)b/"): "b?a*",
    ost.Lark('start: A "b"?\nA: /a(?=b)|1/'): "ab|1b?",
    ost.Lark('start: "a"? B\nB: /(?<=a)b|1$/'): "ab|a?1",
    ost.Lark("start: W W\nW: /a+/", lexer="complete"): "aa+",
    ost.Gbnf('root ::= [ab]+ "1"?'): "[ab]+1?",
    BRACKETS: None,
    ost.Quote("a b ab"): "a|b|ab|a b|b ab|a b ab",
    _json({"type": "string", "x-outlines": {"lark": _WORDS}}): '" *[ab]+ +[ab]+ *"',
    _json({"type": "string", "x-outlines": {"lark": "start: A\nA: /(?<!.)a+(?!.)/"}}): '"a+"',
    _json({"type": "integer"}, max_digits=3): "1{1,3}",
    _json({"type": "string", "maxLength": 1}): '"[ab1 \\[\\]{}:,<>é]?"',
    _json({"type": "string", "pattern": "^a"}): '"a[ab1 \\[\\]{}:,<>é]*"',
    _json(_ONES): r"\[(1(,1)*)?\]",
    _json({"type": "array", "items": {"enum": [1, 11]}, "uniqueItems": True}): r"\[(1|11|1,11|11,1)?\]",
    _json(_RECORD | {"required": ["a"]}, key_order="any"): r'\{("a":1(,"b":1)?|"b":1,"a":1)\}',
}
_LITERALS = ["a", "b", "ab", " ", "", ",", "é", "1", "<a>", "<b>", "a<a>b", "<a><b>", "<a", "<1>"]
_MARKERS = ["a", "ab", "aa", "aba", "é", "<a>", "<b>", "a<a>", "<a>b", "><", "<1>"]
_NAMED = ["<a>", "<b>", SPECIAL["<a>"], "a", "ab", "<a", _TOKENS.index(b"<a>"), _TOKENS.index(b"a\xc3"), END]


def random_nest(seed, *, budgets=True, tokens=tuple(_NAMED)):
    rng = random.Random(seed)

    def leaf():
        match rng.choices(["constraint", "literal", "free text", "token"], [5, 3, 3, 1])[0]:
            case "constraint":
                return rng.choice(list(LEAVES))
            case "literal":
                return rng.choice(_LITERALS)
            case "token":
                return ost.Token(rng.choice(tokens))
        until = rng.choice([None, rng.choice(_MARKERS)])
        excludes = rng.sample(_MARKERS, rng.choice([0, 0, 1, 2]))
        return ost.FreeText(until, excludes, rng.choice([None, None, None, 0, 1, 2, 3]) if budgets else None)

    def part(depth):
        return leaf() if depth == 0 or rng.random() < 0.6 else nest(depth)

    def nest(depth):
        kind = rng.choice([ost.Concat, ost.Concat, ost.OneOf, ost.Repeat])
        if kind is not ost.Repeat:
            return kind(*(part(depth - 1) for _ in range(rng.choice([1, 2, 2, 3]))))
        least = rng.choice([0, 1, 2])
        most = rng.choice([None, least, least + 1, least + 2])
        return ost.Repeat(part(depth - 1), least, most, rng.choice(["", "", ",", leaf()]))

    return nest(3)


def compiled_nests(backend, seeds, **options):
    """Leaves out those in which text must follow a named end of the sequence."""
    for seed in seeds:
        nest = random_nest(seed, **options)
        try:
            yield nest, backend.compile(nest), random.Random(seed)
        except ost.ConstraintError as error:
            if not ("ends the text" in str(error) and f"Token(token={END})" in repr(nest)):
                raise
