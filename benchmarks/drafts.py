"""Forward passes and wall time with grammar-forced drafts and without, on a record of six fields.

Greedy, one prompt at a time, and reading the prompt counts. The two settings take turns.
"""

from time import perf_counter
from typing import Literal

from pydantic import BaseModel

import outlines_structured as ost

from .report import Row, new_parser, publish


class Employee(BaseModel):
    employee_full_name: str
    age_in_years: int
    city_of_residence: str
    current_job_title: str
    employment_status: Literal["full_time", "part_time", "contractor"]
    works_remotely: bool


TEXTS = [
    "Maria Lopez, 34, lives in Madrid and works full time as a nurse, never from home.",
    "Tom Becker is a 51-year-old accountant from Hamburg. He works part time, remotely.",
    "Aiko Tanaka, a translator aged 28, takes contracts from her flat in Osaka.",
    "At 45, Samuel Okoro is a full-time site engineer in Lagos.",
    "Priya Nair (39) teaches part time at a school in Kochi.",
]
PROMPTS = [f"Describe this employee in JSON. {text}" for text in TEXTS]


def measure(name: str, runtime: Literal["transformers", "mlx"], prompts: list[str]) -> Row:
    model = ost.load(name, runtime=runtime, prompt_cache_bytes=0)
    model.generate("Warm up.", Employee, max_tokens=4)
    results: dict[bool, list[ost.Result]] = {False: [], True: []}
    seconds = {False: 0.0, True: 0.0}
    for prompt in prompts:
        for drafts in (False, True):
            began = perf_counter()
            results[drafts].append(model.generate(prompt, Employee, max_tokens=150, drafts=drafts))
            seconds[drafts] += perf_counter() - began

    def total(field: str, drafts: bool) -> int:
        return sum(getattr(result.stats, field) for result in results[drafts])

    same = sum(plain.text == drafted.text for plain, drafted in zip(*results.values(), strict=True))
    return {
        "runtime": runtime,
        "passes without": total("forward_passes", False),
        "passes with": total("forward_passes", True),
        "fewer passes (x)": total("forward_passes", False) / total("forward_passes", True),
        "seconds without": seconds[False],
        "seconds with": seconds[True],
        "less time (x)": seconds[False] / seconds[True],
        "accepted (%)": 100 * total("accepted", True) / total("drafted", True),
        "same text": f"{same} of {len(prompts)}",
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument(
        "--runtimes", nargs="+", choices=["transformers", "mlx"], default=["transformers", "mlx"]
    )
    args = parser.parse_args()
    rows = [measure(args.model, runtime, PROMPTS[:1] if args.quick else PROMPTS) for runtime in args.runtimes]
    publish(args.output, "drafts", {f"Drafts, {args.model}": rows})


if __name__ == "__main__":
    main()
