"""Tool calls, on the Python tool sets of the Berkeley Function Calling Leaderboard.

Its data comes with: pip install --no-deps bfcl-eval
"""

import json
import random
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from jsonschema import Draft202012Validator

import outlines_structured as ost
from outlines_structured.chat.named import NAMED

from .engines import Cursor, LazyXGrammar, XGrammar
from .inputs import load_tokenizer
from .report import Row, new_parser, publish

CATEGORIES = ["simple_python", "multiple", "parallel", "parallel_multiple", "irrelevance"]
CATEGORIES += [f"live_{name}" for name in ("simple", *CATEGORIES[1:], "relevance")]
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
TOOLS_IN_A_REQUEST = 20
Call = tuple[str, dict[str, Any]]


class Entry(NamedTuple):
    id: str
    tools: list[dict[str, Any]]
    calls: list[Call]
    """The reference calls that fit their tool's schema."""


def read_entries() -> Iterator[Entry]:
    spec = find_spec("bfcl_eval")
    if spec is None or spec.origin is None:
        raise SystemExit("the data is missing: pip install --no-deps bfcl-eval")
    folder = Path(spec.origin).parent / "data"
    for category in CATEGORIES:
        name = f"BFCL_v4_{category}.json"
        answers = {line["id"]: line["ground_truth"] for line in _lines(folder / "possible_answer" / name)}
        for line in _lines(folder / name):
            schemas = {tool["name"]: standard(tool["parameters"]) for tool in line["function"]}
            calls = [
                (tool, _first(values))
                for call in answers.get(line["id"], ())
                for tool, values in call.items()
            ]
            fitting = [
                it
                for it in calls
                if it[0] in schemas and Draft202012Validator(schemas[it[0]]).is_valid(it[1])
            ]
            if line["function"]:
                yield Entry(line["id"], line["function"], fitting)


def _lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def _first(value: Any) -> Any:
    """An answer lists the right values of each key, with "" for leaving it out."""
    if isinstance(value, list):
        return [_first(item) for item in value]
    if not isinstance(value, dict):
        return value
    choices = {
        key: [it for it in one if it != ""] if isinstance(one, list) else [one] for key, one in value.items()
    }
    return {key: _first(one[0]) for key, one in choices.items() if one}


def standard(schema: dict[str, Any]) -> dict[str, Any]:
    """With JSON Schema's names for types, and no undeclared keys: for the validator and for xgrammar."""
    result = {key: value for key, value in schema.items() if (key, value) != ("type", "any")}
    if "type" in result:
        result["type"] = _TYPES.get(result["type"], result["type"])
    if "items" in schema:
        result["items"] = standard(schema["items"])
    if "properties" in schema:
        result["properties"] = {key: standard(one) for key, one in schema["properties"].items()}
        result.setdefault("additionalProperties", not schema["properties"])
    return result


def written(calls: list[Call], format: str) -> str:
    return NAMED[format].write(
        "", [{"function": {"name": name, "arguments": values}} for name, values in calls]
    )


def coverage(entries: list[Entry], tokenizer: Any, format: str) -> Row:
    backend = ost.get_backend("native", tokenizer)
    compiled = taken = 0
    for entry in entries:
        try:
            tools = ost.Tools(entry.tools, format=format)
            grammar = backend.compile(tools)
        except ost.ConstraintError as error:
            print(f"{entry.id}: {error}")
            continue
        compiled += 1
        for call in entry.calls:
            text, matcher = written([call], format), grammar.matcher()
            is_allowed = all(map(matcher.accept_token, tokenizer.encode(text, add_special_tokens=False)))
            if (
                is_allowed
                and matcher.is_complete
                and tools.parse(text).tool_calls == [ost.ToolCall("", *call)]
            ):
                taken += 1
            else:
                print(f"{entry.id}: refused, or parsed wrongly: {text!r:.200}")
    calls = sum(len(entry.calls) for entry in entries)
    return {
        "format": format,
        "tool sets": len(entries),
        "compile": compiled,
        "calls": calls,
        "taken and parsed": taken,
    }


def starters(tokenizer: Any, format: str) -> dict[str, Callable[[list[Any]], Cursor]]:
    """For each engine, from a request's tools to a matcher. Each builds its own constraint, and may cache."""
    backend = ost.get_backend("native", tokenizer)
    bitmask = np.zeros((1, (backend.vocabulary.vocab_size + 31) // 32), np.int32)

    def native(tools: list[Any]) -> Cursor:
        matcher = backend.compile(ost.Tools(tools, format=format)).matcher()
        return Cursor(lambda: matcher.fill_bitmask(bitmask), matcher.accept_token)

    def of_xgrammar(engine: XGrammar) -> Callable[[list[Any]], Cursor]:
        def start(tools: list[Any]) -> Cursor:
            model = {"hermes": "qwen_3", "qwen3_coder": "qwen_3_coder"}[format]
            tag = engine.api.get_model_structural_tag(model, tools, reasoning=False)
            return engine.start(engine.compiler.compile_structural_tag(tag))

        return start

    return {
        "native": native,
        "xgrammar": of_xgrammar(XGrammar(tokenizer)),
        "xgrammar-lazy": of_xgrammar(LazyXGrammar(tokenizer)),
    }


def speed(entries: list[Entry], tokenizer: Any, format: str, requests: int, pool_size: int) -> list[Row]:
    """Each request draws its tools from one pool, and writes a reference call to two of them."""
    rng = random.Random(0)
    known = {}
    for entry in entries:
        for name, values in entry.calls:
            tool = next(tool for tool in entry.tools if tool["name"] == name)
            function = tool | {"parameters": standard(tool["parameters"])}
            in_order = {key: values[key] for key in function["parameters"]["properties"] if key in values}
            known[name] = {"type": "function", "function": function}, (name, in_order)
    pool = rng.sample(list(known.values()), min(pool_size, len(known)))
    engines = starters(tokenizer, format)
    firsts: dict[str, list[float]] = {name: [] for name in engines}
    steps: dict[str, list[float]] = {name: [] for name in engines}
    for _ in range(requests):
        drawn = rng.sample(pool, TOOLS_IN_A_REQUEST)
        text = "I will look that up.\n" + written([call for _, call in rng.sample(drawn, 2)], format)
        ids = tokenizer.encode(text, add_special_tokens=False)
        timed = {name: _replay(start, [tool for tool, _ in drawn], ids) for name, start in engines.items()}
        if all(len(times) > len(ids) for times in timed.values()):  # only texts that every engine takes count
            for name, (first, *rest) in timed.items():
                firsts[name].append(first)
                steps[name] += rest
    return [
        {
            "format": format,
            "engine": name,
            "requests": len(firsts[name]),
            "first mask p50, ms": median(firsts[name]) * 1e3,
            "first mask ratio": median(firsts[name]) / median(firsts["native"]),
            "step mean, µs": mean(steps[name]) * 1e6,
            "step ratio": mean(steps[name]) / mean(steps["native"]),
        }
        for name in engines
    ]


def _replay(start: Callable[[list[Any]], Cursor], tools: list[Any], ids: list[int]) -> list[float]:
    """The seconds to the first mask, and then for each token that is taken."""
    began = perf_counter()
    fill, accept = start(tools)[:2]
    fill()
    times = [perf_counter() - began]
    for id_ in ids:
        began = perf_counter()
        if not accept(id_):
            break
        fill()
        times.append(perf_counter() - began)
    return times


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--tokenizer", default="llama3")
    parser.add_argument(
        "--formats", nargs="+", choices=["hermes", "qwen3_coder"], default=["hermes", "qwen3_coder"]
    )
    parser.add_argument("--only", choices=["coverage", "speed"])
    parser.add_argument("--pool", type=int, default=100, help="how many tools the requests draw theirs from")
    args = parser.parse_args()
    tokenizer, entries = load_tokenizer(args.tokenizer), list(read_entries())
    covered: list[Row] = []
    timed: list[Row] = []
    for format in args.formats:
        if args.only != "speed":
            covered.append(coverage(entries[:: 10 if args.quick else 1], tokenizer, format))
        if args.only != "coverage":
            timed += speed(entries, tokenizer, format, 30 if args.quick else 200, args.pool)
    title = f"{TOOLS_IN_A_REQUEST} tools, in a new combination for each request"
    publish(args.output, "tools", {"The leaderboard's tool sets, as written": covered, title: timed})


if __name__ == "__main__":
    main()
