"""What ten times the text, or ten times the schema, costs the native engine in time and memory."""

import json
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numpy as np

import outlines_structured as ost

from .inputs import load_tokenizer
from .report import Row, new_parser, publish

SUMS = ost.Lark('start: atom ("+" atom)*\natom: /[a-z]/ | "(" start ")"')
RIGHT = ost.Gbnf('root ::= item | item " " root\nitem ::= "x" | "(" root ")"')
LEFT = ost.Lark('start: start " x" | "x"')


def many_properties(size: int) -> tuple[ost.Constraint, str]:
    schema = {"type": "object", "properties": {f"field{i}": {"maxLength": i + 1} for i in range(size)}}
    return ost.JsonSchema(schema), json.dumps({f"field{size // 2}": "a"})


# For a size: a constraint, and a text. The size counts tokens, or else the parts of the schema.
WORK: dict[str, Callable[[int], tuple[ost.Constraint, str]]] = {
    "JSON mode, long list": lambda n: (ost.JsonObject(), json.dumps({"a": [True] * (n // 2)})),
    "JSON mode, many keys": lambda n: (ost.JsonObject(), json.dumps({f"k{i}": True for i in range(n // 6)})),
    "JSON mode, deep nesting": lambda n: (ost.JsonObject(), '{"a": ' * (n // 4) + "1" + " }" * (n // 4)),
    "Lark, deep nesting": lambda n: (SUMS, "(a+" * (n // 2) + "a" + ")" * (n // 2)),
    "Lark, left recursion": lambda n: (LEFT, "x" + " x" * n),
    "Lark, right recursion": lambda n: (ost.Lark('start: " x" start?'), " x" * n),
    "GBNF, right recursion": lambda n: (RIGHT, "x" + " x" * n),
    "Schema, properties": many_properties,
    "Schema, enum members": lambda n: (ost.JsonSchema({"enum": [f"v{i}" for i in range(n)]}), '"v7"'),
}


def measure(vocabulary: ost.Vocabulary, constraint: ost.Constraint, tokens: list[int]) -> tuple[float, int]:
    """Seconds and table bytes for compiling and replaying, on a backend that has seen one JSON text."""
    backend = ost.get_backend("native", vocabulary)
    bitmask = np.zeros((1, (vocabulary.vocab_size + 31) // 32), np.int32)
    warm: Any = backend.compile(ost.JsonSchema({}))
    warm.matcher().fill_bitmask(bitmask, 0)
    shared_before, began = warm.stats.shared_bytes, perf_counter()
    compiled: Any = backend.compile(constraint)
    matcher = compiled.matcher()
    for token in tokens:
        matcher.fill_bitmask(bitmask, 0)
        if not matcher.accept_token(token):
            raise SystemExit(f"{constraint} refused its text")
    return perf_counter() - began, compiled.stats.bytes + compiled.stats.shared_bytes - shared_before


def main() -> None:
    args = new_parser(__doc__).parse_args()
    tokenizer = load_tokenizer("llama3")
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    rows: list[Row] = []
    for name, work in WORK.items():
        results = []
        for constraint, text in (work(1_000), work(10_000)):
            tokens = tokenizer.encode(text, add_special_tokens=False)
            results.append(
                min(measure(vocabulary, constraint, tokens) for _ in range(1 if args.quick else 3))
            )
        (short_time, short_bytes), (long_time, long_bytes) = results
        rows.append(
            {
                "work": name,
                "ms at 1,000": short_time * 1e3,
                "ms at 10,000": long_time * 1e3,
                "time ratio": long_time / short_time,
                "MiB at 10,000": long_bytes / 2**20,
                "memory ratio": long_bytes / short_bytes,
            }
        )
    publish(args.output, "scaling", {"Ten times the work": rows})


if __name__ == "__main__":
    main()
