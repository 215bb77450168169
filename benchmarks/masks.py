"""Mask latency, compile time and memory, against other engines.

    python -m benchmarks.masks jsonschemabench/   a checkout of guidance-ai/jsonschemabench
    python -m benchmarks.masks sql.lark *.sql     a .lark, .gbnf, .regex or .json (schema) file, and texts
    python -m benchmarks.masks cases.jsonl        lines of {"id", "kind", "constraint", "accept", "reject"}

first mask: from the constraint's text to the first mask.
step:       fill a mask and accept a token, the first time that the valid texts are replayed.
warm step:  the same on a second replay.
memory:     the most that the process has grown, between cases, since its set-up for the tokenizer.

The engines take each case in turn, so that they meet the same load. An engine's times cover the cases that
it gets right. A ratio covers those that the first engine gets right too; above 1, the first is faster.
"""

import random
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from .engines import ENGINES
from .inputs import load_tokenizer, read_cases
from .replay import OUTCOMES, Measurement, Runner
from .report import Row, new_parser, publish

TIMINGS = {"first_mask": "First mask", "step": "Step", "warm_step": "Warm step"}
Results = Mapping[str, Sequence[Measurement]]


def microseconds(measurements: Iterable[Measurement], timing: str) -> NDArray[np.float64]:
    right = [getattr(measurement, timing) for measurement in measurements if measurement.outcome == "right"]
    return np.concatenate([np.empty(0), *right], dtype=np.float64) / 1000


def statistics(times: NDArray[np.float64]) -> dict[str, float]:
    values = (times.mean(), *np.percentile(times, [50, 99, 100])) if times.size else [np.nan] * 4
    return dict(zip(("mean", "p50", "p99", "max"), map(float, values), strict=True))


def outcome_rows(results: Results) -> list[Row]:
    return [
        {
            "engine": engine,
            **{outcome: sum(m.outcome == outcome for m in measurements) for outcome in OUTCOMES},
            "memory growth (MiB)": max(m.memory_growth for m in measurements) >> 20,
        }
        for engine, measurements in results.items()
    ]


def timing_rows(results: Results, timing: str) -> list[Row]:
    rows: list[Row] = []
    for engine, measurements in results.items():
        pairs = zip(next(iter(results.values())), measurements, strict=True)
        both = [(first, other) for first, other in pairs if first.outcome == other.outcome == "right"]
        firsts, others = (statistics(microseconds((pair[side] for pair in both), timing)) for side in (0, 1))
        ratios = {f"{key} ratio": others[key] / firsts[key] for key in ("mean", "p50", "p99")}
        rows.append({"engine": engine, **statistics(microseconds(measurements, timing)), **ratios})
    return rows


def plot(results: Results, path: Path) -> None:
    """For each timing, the share of the measurements that took longer than a given time."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 3.8), layout="constrained")
    panels = figure.subplots(1, len(TIMINGS))
    for panel, (timing, title) in zip(panels, TIMINGS.items(), strict=True):
        for number, (engine, measurements) in enumerate(results.items()):
            if (times := microseconds(measurements, timing)).size:
                slower = np.geomspace(1, 1 / times.size, 200)
                panel.loglog(np.quantile(times, 1 - slower), slower, color=f"C{number}", label=engine)
        panel.set(title=title, xlabel="microseconds", ylabel="share that took longer")
        panel.grid(alpha=0.3)
    panels[1].legend()
    figure.savefig(path)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("cases", type=Path)
    parser.add_argument("texts", type=Path, nargs="*", help="one text a file, less its last newline")
    default_engines = ["native", "llguidance", "xgrammar", "glrmask", "outlines-core"]
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=default_engines)
    parser.add_argument("--tokenizer", default="llama3", help="one that adds no space before a text")
    parser.add_argument("--only", default="", help="take the cases whose name contains this")
    parser.add_argument("--sample", type=int, help="take so many cases, at random but always the same")
    parser.add_argument("--seconds", type=float, help="the time limit for one case (default: 60)")
    parser.add_argument("--name", default="masks", help="of the files in the output folder")
    args = parser.parse_args()

    cases = [case for case in read_cases(args.cases, args.texts) if args.only in case.name]
    if not cases:
        parser.error(f"found no cases in {args.cases}")
    random.Random(0).shuffle(cases)
    cases = cases[: args.sample or (8 if args.quick else None)]
    tokenizer, seconds = load_tokenizer(args.tokenizer), args.seconds or (4 if args.quick else 60)
    runners = {engine: Runner(engine, tokenizer, seconds) for engine in args.engines}
    results: dict[str, list[Measurement]] = {engine: [] for engine in runners}
    for case in tqdm(cases, unit="case", disable=None):
        for engine, runner in runners.items():
            results[engine].append(runner.measure(case))
    for runner in runners.values():
        runner.close()

    tables = {f"{title} (µs)": timing_rows(results, timing) for timing, title in TIMINGS.items()}
    publish(
        args.output, args.name, {f"{len(cases)} cases, {args.tokenizer}": outcome_rows(results), **tables}
    )
    plot(results, args.output / f"{args.name}.svg")


if __name__ == "__main__":
    main()
