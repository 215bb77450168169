"""What a longer text, or a larger constraint, costs the native engine in time and memory."""

import json
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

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


def optional_properties(size: int, used: range, **options: Any) -> tuple[ost.Constraint, str]:
    schema = {"type": "object", "properties": {f"field{i}": {"type": "integer"} for i in range(size)}}
    return ost.JsonSchema(schema, **options), json.dumps({f"field{i}": i for i in used})


def enum_members(size: int, used: range) -> tuple[ost.Constraint, str]:
    schema = {"type": "array", "items": {"enum": [f"value{i}" for i in range(size)]}}
    return ost.JsonSchema(schema), json.dumps([f"value{i}" for i in used])


def lark_rules(size: int, used: range) -> tuple[ost.Constraint, str]:
    lines = [f"start: ({' | '.join(f'r{i}' for i in range(size))})+", "NUMBER: /[0-9]+/"]
    lines += [f'r{i}: "key{i}" "=" NUMBER ";"' for i in range(size)]
    return ost.Lark("\n".join(lines)), "".join(f"key{i}={i};" for i in used)


# For a number of alternatives: a constraint, and a text that uses some of them.
WIDTH: dict[str, Callable[[int, range], tuple[ost.Constraint, str]]] = {
    "Optional properties": optional_properties,
    "Optional properties, any order": partial(optional_properties, key_order="any"),
    "Enum members": enum_members,
    "Lark rules": lark_rules,
}


class Cost(NamedTuple):
    seconds: float
    seconds_of_steps: float
    """Without the compile and the first mask."""
    table_bytes: int


def measure(vocabulary: ost.Vocabulary, constraint: ost.Constraint, tokens: list[int]) -> Cost:
    """Of compiling and replaying, on a backend that has seen one JSON text."""
    backend = ost.get_backend("native", vocabulary)
    bitmask = np.zeros((1, (vocabulary.vocab_size + 31) // 32), np.int32)
    warm: Any = backend.compile(ost.JsonSchema({}))
    warm.matcher().fill_bitmask(bitmask, 0)
    shared_before, began = warm.stats.shared_bytes, perf_counter()
    compiled: Any = backend.compile(constraint)
    matcher = compiled.matcher()
    matcher.fill_bitmask(bitmask, 0)
    started = perf_counter()
    for token in tokens:
        matcher.fill_bitmask(bitmask, 0)
        if not matcher.accept_token(token):
            raise SystemExit(f"{constraint} refused its text")
    ended, stats = perf_counter(), compiled.stats
    return Cost(ended - began, ended - started, stats.bytes + stats.shared_bytes - shared_before)


def main() -> None:
    args = new_parser(__doc__).parse_args()
    tokenizer = load_tokenizer("llama3")
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)

    def least(constraint: ost.Constraint, text: str) -> tuple[Cost, int]:
        """The cost of the quickest run, and the number of tokens."""
        tokens = tokenizer.encode(text, add_special_tokens=False)
        return min(measure(vocabulary, constraint, tokens) for _ in range(1 if args.quick else 3)), len(
            tokens
        )

    rows: list[Row] = []
    for name, work in WORK.items():
        (short_time, _, short_bytes), (long_time, _, long_bytes) = (
            least(*work(n))[0] for n in (1_000, 10_000)
        )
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
    widths: list[Row] = []
    for name, make in WIDTH.items():
        runs = [least(*make(size, range(0, size, size // 25))) for size in (50, 5_000)]
        few, many = (cost.seconds_of_steps / tokens * 1e6 for cost, tokens in runs)
        widths.append({"alternatives": name, "µs at 50": few, "µs at 5,000": many, "ratio": many / few})
    publish(args.output, "scaling", {"Ten times the work": rows, "A token among more alternatives": widths})


if __name__ == "__main__":
    main()
