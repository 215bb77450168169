"""How often the answers are right: plain greedy, each option that should help, and Outlines.

Time is CPU time. Each batch's answers are saved as they come, and a later run goes on from there; delete the
file of answers to start anew. Every method starts each batch with an empty prompt cache.
"""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

import outlines_structured as ost

from .quality_cases import SEEDS, Classification, Extraction, classifications, extractions
from .report import Row, new_parser, publish

MAX_TOKENS = 80
BATCH = 17
Answer = dict[str, Any]


class Methods:
    """Each takes cases that have one constraint, and returns an answer for each."""

    def __init__(self, name: str, dtype: str) -> None:
        self.inner = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=getattr(torch, dtype))
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def new_model(self) -> ost.Model:
        return ost.from_transformers(self.inner, self.tokenizer)

    @contextmanager
    def measured(self) -> Iterator[dict[str, float]]:
        """CPU seconds, forward passes, and the rows of those passes."""
        work = {"passes": 0.0, "rows": 0.0, "seconds": -time.process_time()}

        def count(_: object, __: object, inputs: dict[str, Any]) -> None:
            work["passes"] += 1
            work["rows"] += len(inputs["input_ids"])

        with self.inner.register_forward_pre_hook(count, with_kwargs=True):
            yield work
        work["seconds"] += time.process_time()

    def ours(self, cases: Sequence[Any], **options: Any) -> tuple[list[Answer], dict[str, float]]:
        model, prompts = self.new_model(), [case.prompt for case in cases]
        constraint = cases[0].record if isinstance(cases[0], Extraction) else ost.Choice(cases[0].options)
        with self.measured() as work:
            results = model.generate(prompts, constraint, max_tokens=MAX_TOKENS, batch_size=BATCH, **options)
        return [{"text": it.text, "confidence": it.confidence} for it in results], work

    def classify(
        self, cases: Sequence[Classification], *, calibrated: bool = False, **options: Any
    ) -> tuple[list[Answer], dict[str, float]]:
        """`calibrated` divides each option's share by its sum over the batch, as the manual shows."""
        model, prompts = self.new_model(), [case.prompt for case in cases]
        with self.measured() as work:
            found = model.classify(prompts, cases[0].options, batch_size=BATCH, **options)
        usual = {option: sum(it[option] for it in found) if calibrated else 1 for option in cases[0].options}
        answers = []
        for shares in found:
            weights = {option: share / usual[option] for option, share in shares.items()}
            best = max(weights, key=weights.__getitem__)
            answers.append({"text": best, "confidence": {"": weights[best] / sum(weights.values())}})
        return answers, work

    def outlines(self, cases: Sequence[Any]) -> tuple[list[Answer], dict[str, float]]:
        """Its index is built before the clock starts. It applies the chat template itself."""
        import outlines

        tokenizer = transformers.AutoTokenizer.from_pretrained(self.tokenizer.name_or_path)
        kind = (
            cases[0].record if isinstance(cases[0], Extraction) else outlines.types.Choice(cases[0].options)
        )
        generator = outlines.Generator(outlines.from_transformers(self.inner, tokenizer), kind)
        with self.measured() as work:
            texts = generator.batch(
                [case.prompt for case in cases], max_new_tokens=MAX_TOKENS, do_sample=False
            )
        return [{"text": text, "confidence": None} for text in texts], work

    def second_turn(self) -> list[Row]:
        """The time to the first token of a conversation's second turn, after a long first one."""
        notes = " ".join(case.prompt.split("\n")[-1] for case in extractions("tuning", 36))
        first = [{"role": "user", "content": f"{notes}\n\nWho is named first?"}]
        used = self.new_model()
        reply = {"role": "assistant", "content": used.generate(first, max_tokens=4).text}
        rows: list[Row] = []
        for name, model in (("empty", self.new_model()), ("holds the first turn", used)):
            with self.measured() as work:
                second = [*first, reply, {"role": "user", "content": "And who is named last?"}]
                stats = model.generate(second, max_tokens=1).stats
            tokens = {"prompt tokens": stats.prompt_tokens, "cached": stats.cached_tokens}
            rows.append({"prompt cache": name, **tokens, "CPU seconds": work["seconds"]})
        return rows


def plan(methods: Methods) -> dict[str, dict[str, Callable[[Any], tuple[list[Answer], dict[str, float]]]]]:
    shared = {
        "greedy": partial(methods.ours, confidence=True),
        "beams=4": partial(methods.ours, confidence=True, beams=4),
        "show_constraint": partial(methods.ours, confidence=True, show_constraint=True),
    }
    return {
        "Classification": {
            **shared,
            "classify": methods.classify,
            "classify, show_constraint": partial(methods.classify, show_constraint=True),
            "classify, calibrated": partial(methods.classify, calibrated=True),
            "Outlines": methods.outlines,
        },
        "Extraction": {**shared, "Outlines": methods.outlines},
    }


def batches(cases: Sequence[Any]) -> Iterator[list[Any]]:
    by_constraint: dict[object, list[Any]] = {}
    for case in cases:
        by_constraint.setdefault(case.record if isinstance(case, Extraction) else case.options, []).append(
            case
        )
    for alike in by_constraint.values():
        yield from (alike[at : at + BATCH] for at in range(0, len(alike), BATCH))


def judge(case: Extraction | Classification, answer: Answer) -> dict[str, bool]:
    """Whether each value is right, by its pointer. In a text that does not parse, none is."""
    if isinstance(case, Classification):
        return {"": answer["text"] == case.right}
    try:
        record = case.record.model_validate_json(answer["text"])
    except ValueError:
        return {f"/{name}": False for name in case.right}
    return {f"/{name}": getattr(record, name) == right for name, right in case.right.items()}


def parses(case: Extraction | Classification, answer: Answer) -> bool:
    try:
        return isinstance(case, Classification) or bool(case.record.model_validate_json(answer["text"]))
    except ValueError:
        return False


def auroc(right: Sequence[float], wrong: Sequence[float]) -> float | str:
    """The chance that a right value has a higher confidence than a wrong one."""
    pairs = [(one > other) + (one == other) / 2 for one in right for other in wrong]
    return sum(pairs) / len(pairs) if pairs else ""


def summary(method: str, done: Sequence[tuple[list[Any], dict[str, Any]]]) -> Row:
    """AUROC is over the values that were written, in answers that parse."""
    pairs = [pair for cases, saved in done for pair in zip(cases, saved["answers"], strict=True)]
    verdicts = [judge(*pair) for pair in pairs]
    values = [is_right for verdict in verdicts for is_right in verdict.values()]
    confidences: dict[bool, list[float]] = {True: [], False: []}
    for (case, answer), verdict in zip(pairs, verdicts, strict=True):
        for pointer, confidence in (answer["confidence"] or {}).items() if parses(case, answer) else ():
            confidences[verdict[pointer]].append(confidence)
    work = {name: sum(saved[name] for _, saved in done) for name in ("passes", "rows", "seconds")}
    return {
        "method": method,
        "wrong values": f"{values.count(False)} of {len(values)}",
        "right answers": f"{sum(all(one.values()) for one in verdicts)} of {len(verdicts)}",
        "do not parse": sum(not parses(*pair) for pair in pairs),
        "AUROC": auroc(confidences[True], confidences[False]),
        "forward passes": int(work["passes"]),
        "rows a case": work["rows"] / len(pairs),
        "CPU seconds": work["seconds"],
    }


def answered(path: Path, key: list[Any], run: Callable[[], tuple[list[Answer], dict[str, float]]]) -> Any:
    """What the file has under the key; if it has nothing, what `run` gives is added first."""
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    saved = next((it for it in map(json.loads, lines) if it["key"] == key), None)
    if saved is None:
        answers, work = run()
        saved = {"key": key, "answers": answers, **work}
        with path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(saved) + "\n")
    return saved


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="bfloat16", choices=["bfloat16", "float32"])
    parser.add_argument("--cases", default="report", choices=SEEDS)
    parser.add_argument("--methods", nargs="+", metavar="NAME", help="as the tables name them (default: all)")
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.output.mkdir(parents=True, exist_ok=True)
    count = 6 if args.quick else 102
    cases = {
        "Classification": classifications(args.cases, count),
        "Extraction": extractions(args.cases, count),
    }
    tables: dict[str, list[Row]] = {}
    methods = Methods(args.model, args.dtype)
    for task, planned in plan(methods).items():
        for name, method in planned.items():
            if args.methods is None or name in args.methods:
                done = []
                for batch in batches(cases[task]):
                    key = [args.model, args.dtype, name, [case.prompt for case in batch]]
                    done.append((batch, answered(args.output / "quality.jsonl", key, partial(method, batch))))
                tables.setdefault(f"{task}, {args.model}", []).append(summary(name, done))
    tables["A second turn"] = methods.second_turn()
    publish(args.output, "quality", tables)


if __name__ == "__main__":
    main()
