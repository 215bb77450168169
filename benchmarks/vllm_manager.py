"""The time of a decoding step in vLLM's structured-output manager alone, on three engines.

    python -m benchmarks.vllm_manager MASKBENCH

Run it where vLLM is installed (docs/hosts/vllm.md). No model runs: each request replays a valid text. Half of
the requests have a schema, and half a set of four tools as a structural tag. No schema comes twice, and only
those that all engines take are used. Requests join 16 at a step, and the run ends when half have finished.

A step is what vLLM's scheduler asks of the manager: check the drafts, fill the masks, accept the tokens. Each
of three drafts is right with a chance of 70%. The engines take turns at each step. Compiling is not timed,
and the native engine and llguidance start each run with empty caches.
"""

import gc
import json
import logging
import os
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from .inputs import Case, load_tokenizer, read_cases
from .report import Row, new_parser, publish

ENGINES = ("native", "xgrammar", "llguidance")
DRAFTS = 3
JOINING = 16
TOOLS = 4
TEXT_CHARS = range(300, 1500)
MOST_SCHEMA_CHARS = 2000  # xgrammar compiles some longer ones for minutes


@dataclass(frozen=True)
class Job:
    constraint: dict[str, str]
    tokens: list[int]


class Engine:
    """One of vLLM's managers, with the settings that it reads and no model."""

    def __init__(self, name: str, tokenizer: Any, requests: int, drafts: int = 0) -> None:
        from vllm.config import StructuredOutputsConfig
        from vllm.v1 import structured_output

        self._backend = "guidance" if name == "llguidance" else "xgrammar"
        size = len(tokenizer)
        model = SimpleNamespace(
            skip_tokenizer_init=True,
            is_diffusion=False,
            get_vocab_size=lambda: size,
            hf_config=SimpleNamespace(model_type=""),
        )
        config = SimpleNamespace(
            model_config=model,
            parallel_config=SimpleNamespace(distributed_executor_backend="external_launcher"),  # no waiting
            scheduler_config=SimpleNamespace(max_num_seqs=requests),
            structured_outputs_config=StructuredOutputsConfig(backend=self._backend),
            speculative_config=SimpleNamespace(num_speculative_tokens=drafts) if drafts else None,
            num_speculative_tokens=drafts,
        )
        self.manager = structured_output.StructuredOutputManager(config)
        self.manager.tokenizer = tokenizer
        self._eos = tokenizer.eos_token_id
        # The first request makes the backend. Ours takes xgrammar's place, as the plugin has it.
        stock = structured_output.XgrammarBackend
        if name == "native":
            structured_output.XgrammarBackend = _new_native_backend()
        try:
            self.request("first", {"regex": "a"})
        finally:
            structured_output.XgrammarBackend = stock

    def request(self, request_id: str, constraint: dict[str, str]) -> Any:
        from vllm.sampling_params import SamplingParams, StructuredOutputsParams
        from vllm.v1.request import Request

        params = SamplingParams(structured_outputs=StructuredOutputsParams(**constraint))
        params.structured_outputs._backend = self._backend
        params.update_from_generation_config({}, self._eos)
        request = Request(request_id, [0], params, None)
        self.manager.grammar_init(request)
        return request

    def takes(self, job: Job) -> bool:
        grammar = self.request("probe", job.constraint).structured_output_request.grammar
        return not isinstance(grammar, Exception) and grammar.accept_tokens("probe", job.tokens)

    def step(self, requests: dict[str, Any], drafts: dict[str, list[int]], new: dict[str, list[int]]) -> Any:
        manager = self.manager
        check = getattr(manager, "trim_spec_tokens", None) or manager.validate_tokens  # 0.35, or 0.32
        checked = {id_: check(requests[id_], tokens) for id_, tokens in drafts.items()}
        bitmask = manager.grammar_bitmask(requests, list(new), checked)
        for id_, tokens in new.items():
            if not manager.accept_tokens(requests[id_], tokens):
                raise RuntimeError(f"request {id_} refused its text")
        return bitmask


def _new_native_backend() -> Any:
    from vllm.v1.structured_output.backend_types import StructuredOutputGrammar

    from outlines_structured.integrations.vllm import _adapter

    StructuredOutputGrammar.register(_adapter.Grammar)
    _adapter._backends.clear()
    return _adapter.Backend


def usable(cases: Iterator[Case]) -> list[Case]:
    """Each with its longest text alone, in a seeded order."""
    found = {}
    for case in cases:
        text = max(case.valid, key=len, default="")
        if case.kind == "json_schema" and len(case.source) <= MOST_SCHEMA_CHARS and text.startswith("{"):
            found[case.source] = Case(case.name, case.kind, case.source, [text])
    return random.Random(0).sample(list(found.values()), len(found))


def tool_set(cases: Sequence[Case]) -> tuple[dict[str, str], str]:
    """In the older form of tag, the only one that vLLM gives to llguidance. The text calls every tool."""
    begins = [f'<tool_call>\n{{"name": "tool_{number}", "arguments": ' for number in range(len(cases))]
    end = "}\n</tool_call>"
    pairs = list(zip(begins, cases, strict=True))
    tags = [{"begin": begin, "schema": json.loads(case.source), "end": end} for begin, case in pairs]
    calls = "\n".join(begin + case.valid[0] + end for begin, case in pairs)
    tag = json.dumps({"structures": tags, "triggers": ["<tool_call>"]})
    return {"structural_tag": tag}, f"I will look that up for you.\n{calls}"


def choose_jobs(cases: Sequence[Case], tokenizer: Any, count: int, engines: Sequence[Engine]) -> list[Job]:
    def new_job(constraint: dict[str, str], text: str) -> Job:
        return Job(constraint, [*tokenizer.encode(text, add_special_tokens=False), tokenizer.eos_token_id])

    def taken(jobs: Iterator[Job]) -> Iterator[Job]:
        return (job for job in jobs if all(engine.takes(job) for engine in engines))

    long = (case for case in cases if len(case.valid[0]) in TEXT_CHARS)
    short = (
        case
        for case in cases
        if len(case.valid[0]) < TEXT_CHARS.start
        and engines[0].takes(new_job(*tool_set([case])))  # saves compiling most sets that would fail
    )
    schemas = taken(new_job({"json": case.source}, case.valid[0]) for case in long)
    tools = taken(new_job(*tool_set(group)) for group in zip(*[short] * TOOLS, strict=False))
    jobs = [job for pair in islice(zip(schemas, tools, strict=False), count // 2) for job in pair]
    if len(jobs) < count:
        raise SystemExit(f"the cases are enough for {len(jobs)} requests, not {count}")
    return jobs


def steps(jobs: Sequence[Job], drafts: int) -> Iterator[tuple[dict[str, list[int]], dict[str, list[int]]]]:
    """For each step, the drafts and the new tokens of the running requests."""
    rng, places, waiting = random.Random(0), {}, iter(range(len(jobs)))
    while True:
        joining = dict.fromkeys(islice(waiting, JOINING), 0)
        places |= joining
        if not joining and len(places) <= len(jobs) // 2:
            return
        proposed, new = {}, {}
        for number, place in list(places.items()):
            tokens = jobs[number].tokens
            ahead = tokens[place:-1][:drafts]
            # A wrong draft comes from elsewhere in the text, as those of n-gram speculation do.
            guess = [token if rng.random() < 0.7 else rng.choice(tokens[:-1]) for token in ahead]
            right = next((index for index, token in enumerate(ahead) if guess[index] != token), len(ahead))
            if guess:
                proposed[str(number)] = guess
            new[str(number)] = tokens[place : place + right + 1]
            places[number] += right + 1
            if places[number] == len(tokens):
                del places[number]
        yield proposed, new


def measure(engines: dict[str, Engine], jobs: Sequence[Job], drafts: int, clock: Any) -> list[Row]:
    requests = {
        name: {str(number): engine.request(str(number), job.constraint) for number, job in enumerate(jobs)}
        for name, engine in engines.items()
    }
    times: dict[str, list[float]] = {name: [] for name in engines}
    batches = []
    gc.freeze()  # as vLLM's engine does once it has started
    for proposed, new in steps(jobs, drafts):
        batches.append(len(new))
        for name, engine in engines.items():
            start = clock()
            engine.step(requests[name], proposed, new)
            times[name].append(1000 * (clock() - start))
    rows = []
    for label, statistic in (("mean", np.mean), ("p99", lambda values: np.percentile(values, 99))):
        figures = {name: float(statistic(values)) for name, values in times.items()}
        ratio = min(figures["xgrammar"], figures["llguidance"]) / figures["native"]
        shape = {"Drafts": drafts, "Steps": len(batches), "Mean batch": round(np.mean(batches))}
        rows.append({**shape, "Step": label, **figures, "Better rival / native": ratio})
    return rows


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("cases", type=Path, help="a MaskBench folder, or a JSON Lines file of cases")
    parser.add_argument("--tokenizer", default="llama3")
    parser.add_argument("--cpu-time", action="store_true", help="in place of wall time, on a busy machine")
    args = parser.parse_args()
    os.environ.update(VLLM_NO_USAGE_STATS="1", VLLM_XGRAMMAR_CACHE_MB="4096")
    logging.disable()  # vLLM logs each case that an engine does not take
    count, tokenizer = 32 if args.quick else 256, load_tokenizer(args.tokenizer)

    probes = {name: Engine(name, tokenizer, count, DRAFTS) for name in ("llguidance", "native", "xgrammar")}
    jobs = choose_jobs(usable(read_cases(args.cases, [])), tokenizer, count, list(probes.values()))
    rows: list[Row] = []
    for drafts in (0, DRAFTS):
        engines = {name: Engine(name, tokenizer, count, drafts) for name in ENGINES}
        # xgrammar's compiles take most of the run, so it keeps them.
        for name in ("backend", "backends"):  # 0.32, or 0.35
            if hasattr(probes["xgrammar"].manager, name):
                setattr(engines["xgrammar"].manager, name, getattr(probes["xgrammar"].manager, name))
        rows += measure(engines, jobs, drafts, time.process_time if args.cpu_time else time.perf_counter)
    publish(args.output, "vllm_manager", {f"Milliseconds a step, {count} requests, {args.tokenizer}": rows})


if __name__ == "__main__":
    main()
