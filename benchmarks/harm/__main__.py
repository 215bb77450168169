"""Harm: among the answers that a model gets right when free, the share that are wrong under the mask.

Answers are saved as they come, and a later run goes on from there; delete harm.jsonl to start anew. The
tables show every model and method in that file. To add an earlier release, install it and run
`--methods default --label NAME`.
"""

import copy
import json
import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
import transformers
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

import outlines_structured as ost

from ..report import Row, new_parser, publish
from . import report, tuning
from .cases import Case, leaves

MODELS = ["HuggingFaceTB/SmolLM2-360M-Instruct", "ibm-granite/granite-4.0-350m"]
METHODS = ["free", "default", "repair=False", "Outlines"]
MAX_TOKENS = 64
BATCH = 16
_REFUSALS = ["I'm sorry", "I apologize"]  # no right answer follows these, so the free model is stopped there
Answer = dict[str, Any]
Answers = dict[str, dict[str, Answer]]
"""By method, and then by the key of the case."""


class Methods:
    def __init__(self, name: str) -> None:
        self._inner = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self._model = ost.from_transformers(self._inner, self._tokenizer, prompt_cache_bytes=1 << 29)
        self._processors: dict[str, Any] = {}  # of Outlines, unused, by constraint

    def answer(self, method: str, cases: Sequence[Case]) -> list[Answer]:
        """The cases have the same options."""
        if method == "Outlines":
            return self._outlines(cases)
        prompts, constraints = [case.prompt for case in cases], [case.constraint for case in cases]
        options = {"max_tokens": MAX_TOKENS, **cases[0].options}
        if method == "free":
            prompts = [it.rstrip() if isinstance(it, str) else it for it in prompts]
            constraints = [case.constraint if case.has_tools else None for case in cases]
            options |= {"enforce": False, "show_constraint": False, "stop": _REFUSALS}
        if method == "repair=False":
            options["repair"] = False
        results = self._model.generate(prompts, constraints, batch_size=BATCH, progress=False, **options)
        return [_answer(*pair) for pair in zip(cases, results, strict=True)]

    def _outlines(self, cases: Sequence[Case]) -> list[Answer]:
        """Each case has its own processor of Outlines, and they share the forward passes of `generate`."""
        import outlines

        tokenizer = transformers.AutoTokenizer.from_pretrained(
            self._tokenizer.name_or_path, padding_side="left"
        )
        model = outlines.from_transformers(self._inner, tokenizer)
        for case in cases:
            if (key := repr(kind := _as_outlines(case.constraint))) not in self._processors:
                self._processors[key] = outlines.Generator(model, kind).logits_processor
        processors = [copy.copy(self._processors[repr(_as_outlines(case.constraint))]) for case in cases]

        def mask(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            for row, processor in enumerate(processors):
                if processor and tokenizer.eos_token_id not in ids[row, width:]:
                    logits[row] = processor(ids[row : row + 1], logits[row : row + 1])[0]
            return logits

        is_chat = cases[0].options.get("chat", True)
        prompts = [model.type_adapter.format_input(case.prompt) if is_chat else case.prompt for case in cases]
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        width, limit = inputs.input_ids.shape[1], cases[0].options.get("max_tokens", MAX_TOKENS)
        output = self._inner.generate(
            **inputs, logits_processor=[mask], max_new_tokens=limit, do_sample=False
        )
        texts = tokenizer.batch_decode(output[:, width:], skip_special_tokens=True)
        return [{"text": text, "value": _parsed(case, text)} for case, text in zip(cases, texts, strict=True)]


def suits_outlines(case: Case) -> bool:
    """It has no tools, quotes or description of the constraint."""
    return not case.has_tools and case.kind not in ("quote", "show_constraint")


def _as_outlines(constraint: Any) -> Any:
    from outlines import types

    if isinstance(constraint, ost.Regex):
        return types.Regex(constraint.pattern)
    if isinstance(constraint, ost.Choice):
        return types.Choice(list(constraint.options))
    if constraint is None or constraint in (int, float):
        return constraint
    return types.JsonSchema(
        constraint if isinstance(constraint, dict) else TypeAdapter(constraint).json_schema()
    )


def _parsed(case: Case, text: str) -> Any:
    if case.constraint is None or isinstance(case.constraint, ost.Regex | ost.Choice):
        return text
    try:
        return json.loads(text)
    except ValueError:
        return None


def _answer(case: Case, result: ost.Result) -> Answer:
    try:
        value = result.text if case.constraint is None else result.value
    except ost.GenerationError:
        value = None
    if isinstance(value, ost.Reply):
        calls = [{"name": call.name, "arguments": call.arguments} for call in value.tool_calls]
        value = calls[0] if calls else _parsed(case, value.content or "")
    overruled = [it.pointer for it in getattr(result, "overruled", ())]  # an earlier release has none
    return {
        "text": result.text,
        "value": to_jsonable_python(value),
        "overruled": [it.removeprefix("/tool_calls/0").removeprefix("/content") for it in overruled],
        "passes": result.stats.forward_passes,
    }


def read_answers(path: Path) -> dict[str, Answers]:
    found: dict[str, Answers] = {}
    for saved in map(json.loads, path.read_text(encoding="utf-8").splitlines() if path.exists() else []):
        found.setdefault(saved["model"], {}).setdefault(saved["method"], {})[saved["case"]] = saved
    return found


def run(path: Path, name: str, plan: dict[str, str], cases: Sequence[Case], deadline: float) -> None:
    """`plan` has the label under which the answers of each method are saved."""
    saved, methods = read_answers(path).get(name, {}), None
    for method, label in plan.items():
        due = [case for case in cases if case.key not in saved.get(label, {})]
        if method == "Outlines":  # it is slow, and harm is counted on these cases alone
            free = read_answers(path)[name]["free"]
            due = [case for case in due if suits_outlines(case) and case.is_said(free[case.key]["text"])]
        due.sort(key=lambda case: (repr(case.options), case.kind))
        size = BATCH if method == "Outlines" else 6 * BATCH
        for alike in (list(group) for _, group in groupby(due, lambda case: case.options)):
            for batch in (alike[at : at + size] for at in range(0, len(alike), size)):
                if time.monotonic() > deadline:
                    return
                methods = methods or Methods(name)
                answers = methods.answer(method, batch)
                with path.open("a", encoding="utf-8") as file:
                    for case, answer in zip(batch, answers, strict=True):
                        print(
                            json.dumps({"model": name, "method": label, "case": case.key, **answer}),
                            file=file,
                        )


def _share(flags: Sequence[bool]) -> str:
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})" if flags else ""


def _harm(cases: Sequence[Case], free: dict[str, Answer], answers: dict[str, Answer]) -> str:
    known = [case for case in cases if case.key in answers and case.is_said(free[case.key]["text"])]
    return _share([bool(case.wrong_values(answers[case.key]["value"])) for case in known])


def _is_named(pointer: str, named: Sequence[str]) -> bool:
    """By its own pointer, or by that of a value in it or around it."""
    return any(f"{it}/".startswith(f"{pointer}/") or pointer.startswith(f"{it}/") for it in named)


def _summary(method: str, cases: Sequence[Case], free: dict[str, Answer], answers: dict[str, Answer]) -> Row:
    cases = [case for case in cases if case.key in answers]
    harmed, right = [], []
    for case in cases:
        named, wrong = answers[case.key].get("overruled", ()), case.wrong_values(answers[case.key]["value"])
        if case.is_said(free[case.key]["text"]):
            harmed += [_is_named(pointer, named) for pointer in wrong]
        right += [_is_named(it, named) for it, _ in leaves(case.right) if not _is_named(it, wrong)]
    return {
        "method": method,
        "harm": _harm(cases, free, answers),
        "harm, in the cases that Outlines takes": _harm(list(filter(suits_outlines, cases)), free, answers),
        "right answers": _share([not case.wrong_values(answers[case.key]["value"]) for case in cases]),
        "right when free": sum(case.is_said(free[case.key]["text"]) for case in cases),
        "harmed values in overruled": _share(harmed),
        "right values in overruled": _share(right),
        "forward passes": sum(answers[case.key].get("passes", 0) for case in cases) or "",
    }


def tables(saved: dict[str, Answers], cases: Sequence[Case]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {}
    for name, answers in saved.items():
        free = answers.pop("free", {})
        known = [case for case in cases if case.key in free]
        found[name] = [_summary(method, known, free, own) for method, own in answers.items()]
        found[f"{name}: harm by kind"] = [
            {"kind": kind}
            | {
                method: _harm([it for it in known if it.kind == kind], free, own)
                for method, own in answers.items()
            }
            for kind in sorted({case.kind for case in known})
        ]
    return found


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--models", nargs="*", default=MODELS, metavar="NAME")
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS)
    parser.add_argument("--cases", default="report", choices=["report", "tuning"])
    parser.add_argument("--label", help="save the answers of the default under this name")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no batch after this time")
    args = parser.parse_args()
    torch.set_num_threads(1)
    args.output.mkdir(parents=True, exist_ok=True)
    cases = list((report if args.cases == "report" else tuning).cases())[:: 10 if args.quick else 1]
    path, deadline = args.output / "harm.jsonl", time.monotonic() + args.seconds
    plan = {method: args.label if args.label and method == "default" else method for method in args.methods}
    for name in args.models:
        run(path, name, plan, cases, deadline)
    publish(args.output, "harm", tables(read_answers(path), cases))


if __name__ == "__main__":
    main()
