r"""Reads a `%json`: the schema, spelled as llguidance spells JSON under the options in its `x-guidance`.

The schema is read as any other. Then its punctuation is swapped, and its strings are narrowed: `\uXXXX` only
for a control, and no `\/`. Keys, the items of `uniqueItems` and patterns with assertions keep every spelling,
since the engine compares or tests those by their decoded value.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache
from typing import Any

from outlines_structured.constraints import JsonSchema
from outlines_structured.constraints.schema_text import Verbatim, document_text, load_json
from outlines_structured.errors import ConstraintError
from outlines_structured.grammar import ir
from outlines_structured.grammar.analysis.graph import between_terminals, has_assertion, reachable
from outlines_structured.grammar.build import repeat, seq
from outlines_structured.grammar.escapes import CONTROLS, JSON_DUMPS, Escapes, Table
from outlines_structured.grammar.json_whitespace import GAP
from outlines_structured.grammar.meter import NODE_COST, Meter

from ..reading import Reading
from ..regex.rust import read_rust_regex

_DEFAULTS = {
    "item_separator": ",",
    "key_separator": ":",
    "whitespace_flexible": True,
    "whitespace_pattern": "",
    "coerce_one_of": False,  # `oneOf` is exact here, so nothing needs coercing
    "lenient": False,
    "json_allowed_escapes": 'nrbtf\\"u',
    "json_allow_general_unicode_escapes": False,
}
_LAYOUT = ("item_separator", "key_separator", "whitespace_pattern")
_QUOTE = ir.Text('"')


def read_inline_json(text: str, reading: Reading) -> tuple[ir.Node, list[str]]:
    """A node for the body of a rule, and its notes."""
    given: dict[str, Any] = {}
    if "x-guidance" in text and isinstance(schema := load_json(text), dict):
        given = _checked(schema.pop("x-guidance", {}))
        text = document_text(schema)
    options, meter = _DEFAULTS | given, reading.meter
    marks = (
        {}
        if given.keys().isdisjoint(_LAYOUT)
        else _punctuation(options, "whitespace_pattern" in given, meter)
    )
    constraint = JsonSchema(
        Verbatim(text),
        key_order="schema",
        whitespace="flexible" if options["whitespace_flexible"] and not marks else "compact",
        strict=not options["lenient"],
    )
    node, notes = reading.part(constraint)
    return _respelled(node, marks, options, meter), notes


def _checked(options: Any) -> dict[str, Any]:
    if not isinstance(options, dict):
        raise ConstraintError("x-guidance must be an object")
    given = {name: value for name, value in options.items() if value is not None}
    for name, value in given.items():
        if name not in _DEFAULTS:
            raise ConstraintError(f"x-guidance has no option {name[:40]!r}; there are {', '.join(_DEFAULTS)}")
        if type(value) is not type(_DEFAULTS[name]):
            kind = "string" if isinstance(_DEFAULTS[name], str) else "boolean"
            raise ConstraintError(f"{name} in x-guidance must be a {kind}")
    return given


def _punctuation(options: dict[str, Any], has_pattern: bool, meter: Meter) -> dict[str, ir.Node]:
    """What stands for each mark of compact JSON. The three options are regexes."""
    comma, colon, blanks = (read_rust_regex(options[name], "", meter, options[name], 0) for name in _LAYOUT)
    gap = repeat(blanks, 0, 1) if has_pattern else GAP if options["whitespace_flexible"] else ir.EMPTY
    rows = {",": [gap, comma, gap], ":": [gap, colon, gap]}
    for opening, closing in ("[]", "{}"):
        first, last = ir.Text(opening), ir.Text(closing)
        rows |= {opening: [first, gap], closing: [gap, last], opening + closing: [first, gap, last]}
    return {mark: ir.Terminal(seq(row), name=f"'{mark}'") for mark, row in rows.items()}


def _escapes(letters: str) -> Table:
    """`letters` may follow a backslash."""
    table = {char: [text for text in texts if text[1] in letters] for char, texts in JSON_DUMPS.items()}
    for char in (CONTROLS + "\x7f") * ("u" in letters):
        table[char] = [*table.get(char, ()), f"\\u{ord(char):04x}", f"\\u{ord(char):04X}"]
    return {"\x7f": []} | {char: sorted({*texts}) for char, texts in table.items()}


def _respelled(part: ir.Node, marks: dict[str, ir.Node], options: dict[str, Any], meter: Meter) -> ir.Node:
    nodes = reachable(part, between_terminals)
    meter.charge(len(nodes) * 2 * NODE_COST)
    rules: dict[ir.Node, ir.Rule] = {node: replace(node) for node in nodes if isinstance(node, ir.Rule)}
    escapes = cache(lambda: Escapes(_escapes(options["json_allowed_escapes"]), meter))
    keeps_strings = options["json_allow_general_unicode_escapes"]

    @cache
    def copy(node: Any) -> Any:
        match node:
            case ir.Text(text):
                return marks.get(text, node)
            case ir.Terminal(pattern, ir.Encoding.JSON_STRING, name, False):
                if not keeps_strings and not has_assertion(pattern):
                    return ir.Terminal(ir.Seq([_QUOTE, escapes().spell(pattern), _QUOTE]), name=name)
            case ir.Seq(items) | ir.Alt(items):
                return replace(node, items=list(map(copy, items)))
            case ir.Repeat(item):
                return replace(node, item=copy(item))
            case ir.Member():
                return replace(node, value=copy(node.value))
            case ir.Members():
                own = {
                    name: copy(getattr(node, name)) for name in ("empty", "open", "colon", "comma", "close")
                }
                return replace(node, named=[*map(copy, node.named)], others=[*map(copy, node.others)], **own)
        return rules.get(node, node)

    for rule in rules.values():
        rule.body = copy(rule.body)
    respelled: ir.Node = copy(part)
    return respelled
