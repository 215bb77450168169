"""Tokens a second in transformers' `generate`, by batch size: with no constraint, ours, and Outlines'.

Every run makes the same number of greedy steps, inside a record too long to finish, and the prefill counts.
A second table gives the share of a JSON-mode run that is spent in our processor.
"""

import json
from collections.abc import Callable
from statistics import median
from time import perf_counter
from typing import Any

import outlines
from outlines.backends import get_json_schema_logits_processor
from transformers import AutoModelForCausalLM, AutoTokenizer

import outlines_structured as ost

from .report import Row, new_parser, publish

PEOPLE = [
    "Ada Lovelace",
    "Alan Turing",
    "Marie Curie",
    "Frida Kahlo",
    "Confucius",
    "Hypatia",
    "Nelson Mandela",
]
TEXT_FIELDS = ["name", "birthplace", "occupation", "known_for", "education", "family", "quotation", "legacy"]
FIELDS = {"birth_year": {"type": "integer"}, **{name: {"type": "string"} for name in TEXT_FIELDS}}
SCHEMA = json.dumps(
    {"type": "object", "properties": FIELDS, "required": [*FIELDS], "additionalProperties": False}
)


class Bench:
    def __init__(self, name: str, steps: int) -> None:
        self.model: Any = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        self.tokenizer: Any = AutoTokenizer.from_pretrained(name, padding_side="left")
        self.steps = steps

    def seconds(self, processor: Callable[..., Any] | None, batch: int) -> float:
        requests = [
            [
                {
                    "role": "user",
                    "content": f"Describe {PEOPLE[row % len(PEOPLE)]} in JSON: {', '.join(FIELDS)}.",
                }
            ]
            for row in range(batch)
        ]
        inputs = self.tokenizer.apply_chat_template(
            requests, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        processors = [processor] if processor else []
        began = perf_counter()
        output = self.model.generate(
            **inputs,
            logits_processor=processors,
            max_new_tokens=self.steps,
            do_sample=False,
            eos_token_id=None,
        )
        elapsed = perf_counter() - began
        if output.shape[1] - inputs["input_ids"].shape[1] != self.steps:
            raise SystemExit("a run stopped early, so the runs cannot be compared")
        return elapsed

    def tokens_a_second(self, processors: dict[str, Any], batch: int, rounds: int) -> Row:
        seconds: dict[str, list[float]] = {name: [] for name in processors}
        for _ in range(rounds):
            for name, processor in processors.items():
                if processor:
                    processor.reset()
                seconds[name].append(self.seconds(processor, batch))
        return {"batch": batch, **{name: batch * self.steps / median(s) for name, s in seconds.items()}}

    def share(self, processor: ost.LogitsProcessor, batch: int) -> Row:
        calls = []

        def timed(input_ids: Any, logits: Any) -> Any:
            began = perf_counter()
            logits = processor(input_ids, logits)
            calls.append(perf_counter() - began)
            return logits

        total = self.seconds(timed, batch)
        return {"batch": batch, "call p50 (µs)": median(calls) * 1e6, "share (%)": 100 * sum(calls) / total}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--batches", type=int, nargs="+", help="default: 1 4 16 32")
    choices = ["outlines_core", "llguidance", "xgrammar"]
    parser.add_argument("--outlines", nargs="*", choices=choices, default=choices[:1], help="its backends")
    args = parser.parse_args()

    batches = args.batches or ([1, 16] if args.quick else [1, 4, 16, 32])
    bench = Bench(args.model, steps=12 if args.quick else 48)
    model = outlines.from_transformers(bench.model, bench.tokenizer)
    backend = ost.get_backend("native", model)
    processors: dict[str, Any] = {
        "no constraint": None,
        "native": backend.get_json_schema_logits_processor(SCHEMA),
    }
    for name in args.outlines:
        processors[f"Outlines ({name})"] = get_json_schema_logits_processor(name, model, SCHEMA)
    # Outlines compiles its kernels on first use, and again for a second batch size.
    for batch in sorted({1, min(2, max(batches))}):
        bench.tokens_a_second(processors, batch, rounds=1)

    speeds = [bench.tokens_a_second(processors, batch, 1 if args.quick else 3) for batch in batches]
    shares = [bench.share(backend.get_logits_processor(ost.JsonObject()), batch) for batch in batches]
    publish(
        args.output, "throughput", {f"Tokens a second, {args.model}": speeds, "Time in the processor": shares}
    )


if __name__ == "__main__":
    main()
