"""How often a model's tool calls are valid and right, with and without the constraint.

The cases are short ones of the Berkeley Function Calling Leaderboard: pip install --no-deps bfcl-eval
"""

import json
import random
import re
from collections import Counter
from importlib.util import find_spec
from itertools import permutations
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator

import outlines_structured as ost

from .report import Row, new_parser, publish
from .tools import Call, _lines, standard

SHARES = {"simple_python": 4, "multiple": 1, "parallel": 2, "irrelevance": 3}
"""Of ten cases."""
LONGEST_CASE = 900
"""Characters of JSON, for the question and its tools."""
MAX_TOKENS = 100


def sample(tens: int) -> list[dict[str, Any]]:
    """Each case has `ground_truth`, which is empty where no tool fits."""
    spec = find_spec("bfcl_eval")
    if spec is None or spec.origin is None:
        raise SystemExit("the data is missing: pip install --no-deps bfcl-eval")
    folder = Path(spec.origin).parent / "data"
    cases = []
    for category, share in SHARES.items():
        name = f"BFCL_v4_{category}.json"
        answers = {it["id"]: it["ground_truth"] for it in _lines(folder / "possible_answer" / name)}
        lines = sorted(_lines(folder / name), key=lambda it: len(json.dumps(it)))
        short = [it for it in lines if len(json.dumps(it)) <= LONGEST_CASE]
        drawn = random.Random(0).sample(max(short, lines[: share * tens], key=len), share * tens)
        cases += [it | {"ground_truth": answers.get(it["id"], [])} for it in drawn]
    return cases


def is_valid(call: Call, tools: list[dict[str, Any]]) -> bool:
    return any(
        tool["name"] == call[0] and Draft202012Validator(tool["parameters"]).is_valid(call[1])
        for tool in tools
    )


def matches(value: Any, wanted: Any) -> bool:
    """An answer lists the right values of each key, with "" for leaving it out."""
    if isinstance(wanted, dict):
        return (
            isinstance(value, dict)
            and value.keys() <= wanted.keys()
            and all(any(matches(value.get(key, ""), it) for it in right) for key, right in wanted.items())
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(matches, value, wanted))
    if isinstance(wanted, str) and isinstance(value, str):
        return _plain(value) == _plain(wanted)
    return bool(value == wanted)


def _plain(text: str) -> str:
    return re.sub(r"[ ,./\-_*^]", "", text).lower()


def are_right(calls: list[Call], truth: list[dict[str, Any]]) -> bool:
    return len(calls) == len(truth) and any(
        all(
            name in one and matches(values, one[name])
            for (name, values), one in zip(order, truth, strict=True)
        )
        for order in permutations(calls)
    )


def read_calls(result: ost.Result) -> list[Call] | None:
    """None for a turn with a call that is cut off, or is not in the format."""
    try:
        calls = [json.loads(it) for it in re.findall("<tool_call>(.*?)</tool_call>", result.text, re.DOTALL)]
        is_whole = len(calls) == result.text.count("<tool_call>")
        return [(call["name"], call["arguments"]) for call in calls] if is_whole else None
    except (ValueError, KeyError, TypeError):
        return None


def measure(model: ost.Model, cases: list[dict[str, Any]]) -> list[Row]:
    counts: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for case in cases:
        tools = [tool | {"parameters": standard(tool["parameters"])} for tool in case["function"]]
        truth = case["ground_truth"]
        for enforce, count in counts.items():
            result = model.generate(
                case["question"][0], ost.Tools(tools), enforce=enforce, max_tokens=MAX_TOKENS
            )
            calls = read_calls(result)
            in_prose = "<tool_call>" not in result.text
            print(case["id"], enforce, repr(result.text), flush=True)
            if not in_prose:
                count["turns with calls"] += 1
                count["valid"] += calls is not None and all(is_valid(call, tools) for call in calls)
            if truth:
                count["right"] += calls is not None and are_right(calls, truth)
            else:
                count["prose"] += in_prose
    due = sum(bool(case["ground_truth"]) for case in cases)
    return [
        {
            "constraint": "with" if enforce else "without",
            "turns with calls": count["turns with calls"],
            "valid": count["valid"],
            f"right, of {due}": count["right"],
            f"prose where no tool fits, of {len(cases) - due}": count["prose"],
        }
        for enforce, count in counts.items()
    ]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m", help="one that writes <tool_call>")
    parser.add_argument("--tens", type=int, default=2, help="the number of cases, in tens")
    args = parser.parse_args()
    rows = measure(
        ost.load(args.model, runtime="transformers", dtype="float32"), sample(1 if args.quick else args.tens)
    )
    publish(args.output, "tool_calls", {f"Tool calls of {args.model}": rows})


if __name__ == "__main__":
    main()
