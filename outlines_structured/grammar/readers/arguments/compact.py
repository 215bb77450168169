"""Tells apart the nodes of a grammar of compact JSON, as the schema reader writes it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from copy import copy
from dataclasses import replace

from outlines_structured.constraints import JsonSchema
from outlines_structured.grammar import ir

PUNCTUATION = frozenset(["[", "]", "[]", "{", "}", "{}", ",", ":"])
_TYPES = {'"': "string", "t": "boolean", "f": "boolean", "n": "null"}


def compact_schema(schema: JsonSchema) -> JsonSchema:
    compact = copy(schema)
    vars(compact).update(whitespace="compact")
    return compact


def is_text(node: ir.Node | ir.Members, *texts: str) -> bool:
    return isinstance(node, ir.Text) and node.text in texts


def is_array(body: ir.Node | ir.Members) -> bool:
    if isinstance(body, ir.Alt):
        return any(map(is_array, body.items))
    return is_text(body.items[0], "[") if isinstance(body, ir.Seq) and body.items else is_text(body, "[]")


def is_spliced_object(node: ir.Node) -> bool:
    """Under uniqueItems, an object stands in its array's rule as: head, key, colon, value, tail."""
    return isinstance(node, ir.Seq) and len(node.items) == 5 and is_text(node.items[2], ":")


def string_grammar(node: ir.Node) -> ir.Node | None:
    """What stands between the quotes, if the node is a string that holds a grammar."""
    match node:
        case ir.Rule(body=ir.Seq([quote, inside, _])) if is_text(quote, '"'):
            return inside
    return None


def by_type(node: ir.Node) -> Iterator[tuple[str, ir.Node]]:
    """The alternatives of a value, each with its JSON type.

    A container is a rule. A string is a `JSON_STRING` terminal, or a rule if it holds a grammar.
    """
    match node:
        case ir.Rule(body=body):
            if string_grammar(node):
                yield "string", node
            elif isinstance(body, ir.Members):
                yield "object", node
            elif is_array(body):
                yield "array", node
            else:
                yield from by_type(body)
        case ir.Alt(items) | ir.Seq([_] as items):
            for item in items:
                yield from by_type(item)
        case ir.Text():
            yield from by_type(ir.Terminal(node, name=node.text[: ir.LONGEST_NAME]))
        case ir.Terminal(encoding=ir.Encoding.JSON_STRING):
            yield "string", node
        case ir.Terminal(pattern):
            texts = constants(pattern)
            if texts is None:
                yield "number", node
            groups: dict[str, list[ir.Node]] = {}
            for text in texts or ():
                type_ = _TYPES.get(text[0], "number")
                groups.setdefault(type_, []).append(ir.Text(json.loads(text) if type_ == "string" else text))
            for type_, group in groups.items():
                encoding = ir.Encoding.JSON_STRING if type_ == "string" else ir.Encoding.PLAIN
                yield type_, replace(node, pattern=ir.Alt(group), encoding=encoding)
        case _:
            raise AssertionError(f"{type(node).__name__} is not a value")


def constants(pattern: ir.Node) -> list[str] | None:
    """The texts of a pattern that only lists some."""
    items = pattern.items if isinstance(pattern, ir.Alt) else [pattern]
    texts = [item.text for item in items if isinstance(item, ir.Text)]
    return texts if len(texts) == len(items) else None


def is_any_text(pattern: ir.Node) -> bool:
    """Whether a pattern bounds at most the length."""
    return isinstance(pattern, ir.Repeat) and pattern.item is ir.ANY_CHAR


def has_regex(pattern: ir.Node) -> bool:
    """Whether a string's pattern says more than its length, and which strings it is or is not."""
    if isinstance(pattern, ir.And):
        return any(map(has_regex, pattern.items))
    return (
        not is_any_text(pattern)
        and constants(pattern.item if isinstance(pattern, ir.Not) else pattern) is None
    )


def distinct_terminals(body: ir.Node) -> Iterator[ir.Terminal]:
    """Those that are items of the array themselves."""
    match body:
        case ir.Terminal(distinct=True):
            yield body
        case ir.Seq(items) | ir.Alt(items):
            for item in items:
                yield from distinct_terminals(item)
        case ir.Repeat(item):
            yield from distinct_terminals(item)
