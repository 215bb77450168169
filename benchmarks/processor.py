"""One whole processor call in JSON mode, against copying the same float32 logits.

Every row has its own prompt and writes its own document. Calls and copies alternate, and both allocate
their result. The ratio is the time of a copy over that of a call: above 1, the call is faster. A call
leaves the processor's caches in another state than a copy does, so a copy that follows a copy is timed too.
"""

import json
from collections.abc import Callable
from statistics import mean, median
from time import perf_counter_ns
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

import outlines_structured as ost

from .inputs import load_tokenizer
from .report import Row, new_parser, publish

LIBRARIES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "numpy": (np.asarray, np.copy),
    "torch": (torch.from_numpy, torch.clone),
}


def histories(tokenizer: Any, rows: int, prompt_tokens: int, steps: int) -> NDArray[np.int64]:
    rng = np.random.default_rng(0)
    prompts = rng.integers(1000, 30000, (rows, prompt_tokens))
    outputs = []
    for _ in range(rows):
        notes = [
            {"id": int(rng.integers(9999)), "text": "a note " * rng.integers(1, 9)} for _ in range(steps)
        ]
        outputs.append(tokenizer.encode(json.dumps({"notes": notes}), add_special_tokens=False)[:steps])
    return np.hstack((prompts, outputs))


def microseconds(function: Callable[..., Any], *arguments: Any) -> float:
    began = perf_counter_ns()
    function(*arguments)
    return (perf_counter_ns() - began) / 1000


def measure(backend: ost.BaseBackend, library: str, ids: NDArray[np.int64], prompt_tokens: int) -> Row:
    convert, copy = LIBRARIES[library]
    logits = convert(np.random.default_rng(0).random((len(ids), backend.vocabulary.vocab_size), np.float32))
    processor = backend.get_logits_processor(ost.JsonObject())
    processor(convert(ids[:, :prompt_tokens]), logits)
    calls, copies, warm_copies = [], [], []
    for length in range(prompt_tokens + 1, ids.shape[1]):
        input_ids = convert(ids[:, :length].copy())
        copies.append(microseconds(copy, logits))
        warm_copies.append(microseconds(copy, logits))
        calls.append(microseconds(processor, input_ids, logits))
    return {
        "library": library,
        "rows": len(ids),
        "prompt": prompt_tokens,
        "call p50 (µs)": median(calls),
        "copy p50 (µs)": median(copies),
        "p50 ratio": median(copies) / median(calls),
        "mean ratio": mean(copies) / mean(calls),
        "p50 ratio, second copy": median(warm_copies) / median(calls),
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--tokenizer", default="llama3")
    parser.add_argument("--rows", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--prompt-tokens", type=int, nargs="+", default=[20, 2000])
    args = parser.parse_args()

    tokenizer = load_tokenizer(args.tokenizer)
    backend = ost.get_backend("native", tokenizer)
    table = [
        measure(backend, library, histories(tokenizer, rows, prompt, 40 if args.quick else 400), prompt)
        for library in LIBRARIES
        for rows in args.rows
        for prompt in args.prompt_tokens
    ]
    publish(args.output, "processor", {f"One processor call, {len(tokenizer):,} logits a row": table})


if __name__ == "__main__":
    main()
