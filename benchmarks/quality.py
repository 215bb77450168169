"""How often the answers are right, on texts that people labelled: with examples, without, and with Outlines.

A file has one case a line, as JSON, and may be compressed with xz:
{"task": "weather", "part": "examples" or "test", "text": "...", "value": {"city": "Oslo"} or "a label"}.
Each batch's answers are saved as they come, and a later run goes on from there. Delete the file of answers to
start anew. Time is CPU time.
"""

import json
import lzma
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pydantic
import torch
import transformers

import outlines_structured as ost
from outlines_structured.extraction.checkpoint import digest
from outlines_structured.extraction.examples import SHOTS
from outlines_structured.extraction.retrieval import Index
from outlines_structured.extraction.tagger import Tagger
from outlines_structured.extraction.votes import Votes
from outlines_structured.generation.probabilities import likeliest

from .report import Row, new_parser, publish

MAX_TOKENS = 100
BATCH = 20
Answer = tuple[Any, dict[str, float] | None]
"""The value, which is None if the text does not parse, and the confidence."""


@dataclass
class Task:
    examples: list[tuple[str, Any]]
    cases: list[tuple[str, Any]]

    @property
    def has_labels(self) -> bool:
        return isinstance(self.examples[0][1], str)

    @cached_property
    def names(self) -> list[str]:
        """The labels, or the fields."""
        values = [value for _, value in self.examples]
        return sorted({*values}) if self.has_labels else list(dict.fromkeys(k for it in values for k in it))

    @cached_property
    def index(self) -> Index:
        return Index([text for text, _ in self.examples])

    @cached_property
    def tagger(self) -> Tagger:
        return Tagger(self.examples, self.names)

    def record(self, kind: Any) -> Any:
        return pydantic.create_model("Record", **dict.fromkeys(self.names, (kind | None, None)))

    def question(self, text: str) -> str:
        """For a model that sees no examples."""
        if self.has_labels:
            return f"Name the topic of this message.\n\n{text}"
        return f"Extract {', '.join(self.names)} as JSON, with null for what is not stated.\n\n{text}"


def read_tasks(paths: Sequence[Path], count: int, is_tuning: bool) -> dict[str, Task]:
    """The cases are a seeded sample. For tuning they are taken out of the examples."""
    parts: dict[str, dict[str, list[tuple[str, Any]]]] = {}
    for path in paths:
        with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as file:
            for case in map(json.loads, file):
                part = parts.setdefault(case["task"], {"examples": [], "test": []})[case["part"]]
                part.append((case["text"], case["value"]))
    tasks = {}
    for name, found in parts.items():
        cases = list(found["examples" if is_tuning else "test"])
        random.Random(1).shuffle(cases)
        tasks[name] = Task(cases[count:] if is_tuning else found["examples"], cases[:count])
    return tasks


class Methods:
    """Each answers a batch of a task's texts."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._generators: dict[int, Any] = {}

    @cached_property
    def inner(self) -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(self._name, dtype=torch.float32)

    @cached_property
    def model(self) -> ost.Model:
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._name)
        return ost.from_transformers(self.inner, tokenizer, prompt_cache_bytes=1 << 27)

    def plan(self, task: Task) -> dict[str, Callable[[Task, list[str]], list[Answer]]]:
        alone = {"nearest example": self.nearest_example, "votes alone": self.votes_alone}
        return {
            "examples": self.examples,
            "shots alone": self.shots_alone,
            **(alone if task.has_labels else {"tagger alone": self.tagger_alone}),
            "no examples": self.no_examples,
            "Outlines": self.outlines,
        }

    def examples(self, task: Task, texts: list[str], examples: Any = None) -> list[Answer]:
        examples = examples or task.examples
        if not task.has_labels:
            return self._generate(texts, task.record(ost.Quoted), examples=examples)
        found = self.model.classify(texts, task.names, examples=examples, batch_size=BATCH)
        return [(max(it, key=it.__getitem__), {"": max(it.values())}) for it in found]

    def shots_alone(self, task: Task, texts: list[str]) -> list[Answer]:
        """The same four examples are shown, but a function gives them, so the others cannot advise."""

        def nearest(text: str) -> list[tuple[str, Any]]:
            index = task.index
            found = likeliest(index.scores(text), SHOTS) if task.has_labels else index.covering(text, SHOTS)
            return [task.examples[at] for at in reversed(found)]

        return self.examples(task, texts, nearest)

    def votes_alone(self, task: Task, texts: list[str]) -> list[Answer]:
        votes = Votes(task.index, [task.names.index(label) for _, label in task.examples], len(task.names))
        return [(max(zip(votes.weights(text), task.names, strict=True))[1], None) for text in texts]

    def tagger_alone(self, task: Task, texts: list[str]) -> list[Answer]:
        return [(task.tagger.guess(text), None) for text in texts]

    def no_examples(self, task: Task, texts: list[str]) -> list[Answer]:
        """Plain strings, as for Outlines."""
        constraint = ost.Choice(task.names) if task.has_labels else task.record(str)
        return self._generate(list(map(task.question, texts)), constraint)

    def nearest_example(self, task: Task, texts: list[str]) -> list[Answer]:
        return [(task.examples[task.index.scores(text).argmax()][1], None) for text in texts]

    def outlines(self, task: Task, texts: list[str]) -> list[Answer]:
        """It applies the chat template itself."""
        import outlines

        if id(task) not in self._generators:
            model = outlines.from_transformers(
                self.inner, transformers.AutoTokenizer.from_pretrained(self._name)
            )
            kind = outlines.types.Choice(task.names) if task.has_labels else task.record(str)
            self._generators[id(task)] = outlines.Generator(model, kind)
        questions = list(map(task.question, texts))
        found = self._generators[id(task)].batch(questions, max_new_tokens=MAX_TOKENS, do_sample=False)
        return [(_value(task, text), None) for text in found]

    def _generate(self, prompts: list[str], constraint: Any, **options: Any) -> list[Answer]:
        results = self.model.generate(
            prompts, constraint, max_tokens=MAX_TOKENS, batch_size=BATCH, confidence=True, **options
        )
        return [
            (it.value.model_dump() if isinstance(it.value, pydantic.BaseModel) else it.value, it.confidence)
            for it in results
        ]


def _value(task: Task, text: str) -> Any:
    try:
        return text if task.has_labels else json.loads(text)
    except ValueError:
        return None


def auroc(verdicts: Sequence[tuple[bool, float]]) -> float | str:
    """The chance that a right value has a higher confidence than a wrong one."""
    right, wrong = ([score for is_right, score in verdicts if is_right is it] for it in (True, False))
    pairs = [(one > other) + (one == other) / 2 for one in right for other in wrong]
    return sum(pairs) / len(pairs) if pairs else ""


def label_figures(task: Task, answers: Sequence[Answer]) -> Row:
    verdicts = [
        (got == right, scores) for (_, right), (got, scores) in zip(task.cases, answers, strict=False)
    ]
    return {
        "accuracy": sum(is_right for is_right, _ in verdicts) / len(verdicts),
        "AUROC": auroc([(is_right, scores[""]) for is_right, scores in verdicts if scores]),
    }


def record_figures(task: Task, answers: Sequence[Answer]) -> Row:
    """A value is right only letter for letter. AUROC is over the values that were written, nulls included."""
    pairs, verdicts = [], []
    for (_, right), (got, scores) in zip(task.cases, answers, strict=False):
        for name in task.names:
            pairs.append(pair := (right.get(name), (got or {}).get(name)))
            verdicts += [(pair[0] == pair[1], scores[f"/{name}"])] if f"/{name}" in (scores or {}) else []
    stated = sum(value is not None for pair in pairs for value in pair)
    absent = [got for right, got in pairs if right is None]
    return {
        "F1": 2 * sum(right == got is not None for right, got in pairs) / stated,
        "invented": f"{len(absent) - absent.count(None)} of {len(absent)}",
        "AUROC": auroc(verdicts),
        "do not parse": sum(got is None for got, _ in answers),
    }


def batches(path: Path, key: list[str], task: Task, method: Any, deadline: float) -> Iterator[dict[str, Any]]:
    """Those that the file has, and then new ones until the process has had `deadline` seconds."""
    lines = path.read_text(encoding="utf-8").split("\n")[:-1] if path.exists() else []
    saved = {it["key"]: it for it in map(json.loads, lines)}
    for at in range(0, len(task.cases), BATCH):
        texts = [text for text, _ in task.cases[at : at + BATCH]]
        if (name := digest([key, texts])) not in saved:
            if (start := time.process_time()) > deadline:
                return
            saved[name] = {
                "key": name,
                "answers": method(task, texts),
                "seconds": time.process_time() - start,
            }
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(saved[name]) + "\n")
        yield saved[name]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="of labelled cases")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--cases", type=int, default=200, help="the most for each task")
    parser.add_argument("--tuning", action="store_true", help="take the cases out of the examples")
    parser.add_argument("--tasks", nargs="+", metavar="NAME", help="default: all")
    parser.add_argument("--methods", nargs="+", metavar="NAME", help="as the tables name them (default: all)")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no batch after so many")
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.output.mkdir(parents=True, exist_ok=True)
    methods, tables = Methods(args.model), dict[str, list[Row]]()
    for title, task in read_tasks(args.files, 6 if args.quick else args.cases, args.tuning).items():
        for name, method in methods.plan(task).items():
            if title in (args.tasks or [title]) and name in (args.methods or [name]):
                key = [args.model, title, name]
                done = list(batches(args.output / "quality.jsonl", key, task, method, args.seconds))
                if answers := [answer for batch in done for answer in batch["answers"]]:
                    figures = (label_figures if task.has_labels else record_figures)(task, answers)
                    seconds = sum(batch["seconds"] for batch in done) / len(answers)
                    row = {"method": name, "cases": len(answers), **figures, "CPU seconds a case": seconds}
                    tables.setdefault(f"{title}, {args.model}", []).append(row)
    publish(args.output, "quality", tables)


if __name__ == "__main__":
    main()
