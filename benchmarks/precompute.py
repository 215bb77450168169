"""What `precompute` gains on texts that it has never seen.

Each Lark case's texts are halved. The first half serves as examples, and the second is timed.
"""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

import outlines_structured as ost

from .inputs import Case, load_tokenizer, read_cases
from .report import Row, new_parser, publish

FIRST_STEPS = 300


def precomputed(backend: Any, compiled: Any, examples: Sequence[str]) -> Any:
    compiled.precompute(examples=examples)
    return compiled


def loaded(backend: Any, compiled: Any, examples: Sequence[str]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        precomputed(backend, compiled, examples).save(Path(folder, "grammar"))
        loader: Any = ost.get_backend("native", backend.vocabulary)
        return loader.load(Path(folder, "grammar"))


WAYS: dict[str, Callable[[Any, Any, Sequence[str]], Any]] = {
    "not precomputed": lambda backend, compiled, examples: compiled,
    "precompute()": lambda backend, compiled, examples: precomputed(backend, compiled, ()),
    "precompute(examples=...)": precomputed,
    "the same, saved and loaded": loaded,
}


def measure(tokenizer: Any, vocabulary: ost.Vocabulary, case: Case, way: str) -> tuple[list[int], int]:
    """The nanoseconds of each step, and the bytes in use afterwards."""
    half, backend = len(case.valid) // 2, ost.get_backend("native", vocabulary)
    compiled = WAYS[way](backend, backend.compile(ost.Lark(case.source)), case.valid[:half])
    bitmask, times = np.zeros((1, (vocabulary.vocab_size + 31) // 32), np.int32), []
    for text in case.valid[half:]:
        matcher = compiled.matcher()
        for token in tokenizer.encode(text, add_special_tokens=False):
            began = perf_counter_ns()
            matcher.fill_bitmask(bitmask, 0)
            if not matcher.accept_token(token):
                raise SystemExit(f"{case.name} refused one of its texts")
            times.append(perf_counter_ns() - began)
    stats = compiled.stats
    return times, stats.bytes + stats.shared_bytes


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("cases", type=Path, help="a JSON Lines file, as for benchmarks.masks")
    parser.add_argument("--only", default="", help="take the cases whose name contains this")
    args = parser.parse_args()
    cases = [case for case in read_cases(args.cases, []) if case.kind == "lark" and args.only in case.name]
    tokenizer = load_tokenizer("llama3")
    vocabulary = ost.Vocabulary.from_tokenizer(tokenizer)
    rows: list[Row] = []
    for way in WAYS:
        times, sizes = zip(*(measure(tokenizer, vocabulary, case, way) for case in cases), strict=True)
        steps = np.concatenate(times) / 1000
        figures = {"mean, µs": steps.mean(), "p99, µs": np.percentile(steps, 99), "max, µs": steps.max()}
        first = np.concatenate([one[:FIRST_STEPS] for one in times]).mean() / 1000
        rows.append(
            {"grammar": way, f"first {FIRST_STEPS}, µs": first, **figures, "most MiB": max(sizes) >> 20}
        )
    publish(args.output, "precompute", {"Steps of new texts": rows})


if __name__ == "__main__":
    main()
