"""What one thread's work costs another, in the native engine.

The longest wait is the longest that one step of a healthy matcher takes, or one pause between two of them,
while another thread works on a hard constraint. With --grammars, two threads also replay two large grammars
for the first time, against one thread doing both.
"""

import json
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain, count, repeat
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import outlines_structured as ost

from .inputs import load_tokenizer, read_cases
from .report import Row, new_parser, publish

Texts = Sequence[Sequence[int]]
DOCUMENT = json.dumps({"name": "Ann", "tags": ["a", "b"], "home": {"city": "Paris", "floor": 3}})


def steps(backend: Any, constraint: ost.Constraint, texts: Texts) -> Iterator[None]:
    # np.zeros lets go of the GIL for a moment. In a loop, that starves the other thread.
    bitmask = np.empty((1, (backend.vocabulary.vocab_size + 31) // 32), np.int32)
    compiled = backend.compile(constraint)
    for tokens in texts:
        matcher = compiled.matcher()
        for token in tokens:
            matcher.fill_bitmask(bitmask, 0)
            if not matcher.accept_token(token):
                raise SystemExit(f"{constraint} refused its text")
            yield


def replay(backend: Any, constraint: ost.Constraint, texts: Texts) -> None:
    for _ in steps(backend, constraint, texts):
        pass


def longest_wait(healthy: Iterator[None], work: Callable[[], None]) -> tuple[float, float]:
    """That wait, and the time of the work."""
    with ThreadPoolExecutor(1) as pool:
        began = last = perf_counter()
        running, longest = pool.submit(work), 0.0
        while not running.done():
            next(healthy)
            longest, last = max(longest, (now := perf_counter()) - last), now
        with suppress(ost.Error):
            running.result()
    return longest, last - began


def waits(new_backend: Callable[[], Any], encode: Callable[[str], list[int]]) -> Iterator[Row]:
    words = " ".join(random.Random(0).choices(["a", "zoo", "man", "on", "fig", "sun"], k=60))
    hard = {
        "compile": (ost.Lark("start: A B\nA: /(a|b)*a(a|b){18}/\nB: /[ab]+c/"), []),
        "steps": (ost.Regex("(?s).*[a-m].{30}[n-z].{30}"), [encode(words)]),
    }
    document = [encode(DOCUMENT)]
    healthy_requests: dict[str, Callable[[int], ost.Constraint]] = {
        "known": lambda _: ost.JsonObject(),
        "new": lambda number: ost.JsonSchema({"properties": {"name": {"maxLength": number + 3}}}),
    }
    for name, (constraint, texts) in hard.items():
        for where in ("same", "another"):
            for kind, request in healthy_requests.items():
                backend = new_backend()
                replay(backend, ost.JsonObject(), document)
                bystander = backend.compile(ost.JsonObject())
                healthy = chain.from_iterable(
                    map(steps, repeat(backend), map(request, count()), repeat(document))
                )
                work = partial(replay, backend if where == "same" else new_backend(), constraint, texts)
                wait, seconds = longest_wait(healthy, work)
                yield {
                    "hard work": name,
                    "backend": where,
                    "healthy requests": kind,
                    "work, ms": seconds * 1e3,
                    "longest wait, ms": wait * 1e3,
                    "share, %": wait / seconds * 100,
                    "evictions": bystander.stats.evictions,
                }


def speed_up(new_backend: Callable[[], Any], jobs: Sequence[tuple[ost.Constraint, Texts]]) -> Iterator[Row]:
    def seconds(threads: int, shared: bool) -> float:
        backends = [new_backend()] * 2 if shared else [new_backend(), new_backend()]
        for backend, (constraint, _) in zip(backends, jobs, strict=True):
            backend.compile(constraint)
        with ThreadPoolExecutor(threads) as pool:
            began = perf_counter()
            list(pool.map(replay, backends, *zip(*jobs, strict=True)))
            return perf_counter() - began

    for where in ("same", "another"):
        runs = [(seconds(1, where == "same"), seconds(2, where == "same")) for _ in range(5)]
        yield {
            "backend": where,
            "one thread, ms": median(one for one, _ in runs) * 1e3,
            "two threads, ms": median(two for _, two in runs) * 1e3,
            "speed-up": median(one / two for one, two in runs),
        }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument(
        "--grammars", nargs=3, metavar=("FILE", "ID", "ID"), help="two Lark cases of a JSON Lines file"
    )
    args = parser.parse_args()
    tokenizer = load_tokenizer("llama3")
    new_backend = partial(ost.get_backend, "native", ost.Vocabulary.from_tokenizer(tokenizer))
    encode = partial(tokenizer.encode, add_special_tokens=False)
    tables = {"Beside hard work": list(waits(new_backend, encode))}
    if args.grammars:
        path, *names = args.grammars
        cases = {case.name: case for case in read_cases(Path(path), [])}
        jobs = [(ost.Lark(cases[name].source), list(map(encode, cases[name].valid))) for name in names]
        tables["Two grammars, first time"] = list(speed_up(new_backend, jobs))
    publish(args.output, "isolation", tables)


if __name__ == "__main__":
    main()
