"""What a longer text, or a larger constraint, costs the native engine in time and memory."""

import json
import random
import string
from collections.abc import Callable, Sequence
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

Names = Sequence[str]


def random_names(count: int) -> tuple[Names, Names]:
    """Words of nine letters, and the 40 of them that a text uses. Numbered names would share their tokens."""
    rng = random.Random(0)
    names = list(dict.fromkeys("".join(rng.choices(string.ascii_lowercase, k=9)) for _ in range(count)))
    return names, [names[index] for index in sorted(rng.sample(range(len(names)), 40))]


def many_properties(size: int) -> tuple[ost.Constraint, str]:
    names, used = random_names(size)
    schema = {"type": "object", "properties": {name: {"maxLength": i + 1} for i, name in enumerate(names)}}
    return ost.JsonSchema(schema), json.dumps({used[0]: "a"})


def many_members(size: int) -> tuple[ost.Constraint, str]:
    names, used = random_names(size)
    return ost.JsonSchema({"enum": names}), json.dumps(used[0])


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
    "Schema, enum members": many_members,
    "Lines of free text": lambda n: (
        ost.Repeat(ost.FreeText(), separator="\n"),
        "a few more words\n" * (n // 5),
    ),
}


def optional_properties(names: Names, used: Names, **options: Any) -> tuple[ost.Constraint, str]:
    schema = {"type": "object", "properties": {name: {"type": "integer"} for name in names}}
    return ost.JsonSchema(schema, **options), json.dumps({name: i for i, name in enumerate(used)})


def enum_members(names: Names, used: Names) -> tuple[ost.Constraint, str]:
    return ost.JsonSchema({"type": "array", "items": {"enum": names}}), json.dumps(used)


def lark_rules(names: Names, used: Names) -> tuple[ost.Constraint, str]:
    lines = [f"start: ({' | '.join(f'r{i}' for i in range(len(names)))})+", "NUMBER: /[0-9]+/"]
    lines += [f'r{i}: "{name}" "=" NUMBER ";"' for i, name in enumerate(names)]
    return ost.Lark("\n".join(lines)), "".join(f"{name}={i};" for i, name in enumerate(used))


# For the names of the alternatives, and those to use: a constraint, and a text.
WIDTH: dict[str, Callable[[Names, Names], tuple[ost.Constraint, str]]] = {
    "Optional properties": optional_properties,
    "Optional properties, in the schema's order": partial(optional_properties, key_order="schema"),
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
        runs = [least(*make(*random_names(size))) for size in (50, 5_000)]
        few, many = (cost.seconds_of_steps / tokens * 1e6 for cost, tokens in runs)
        widths.append({"alternatives": name, "µs at 50": few, "µs at 5,000": many, "ratio": many / few})
    publish(args.output, "scaling", {"Ten times the work": rows, "A token among more alternatives": widths})


if __name__ == "__main__":
    main()
