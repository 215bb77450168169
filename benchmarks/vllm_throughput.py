"""Tokens a second in vLLM by batch size: the native engine against xgrammar, and each against no constraint.

    python benchmarks/vllm_throughput.py --batches 1,8,32 --tokens 48

Run it where vLLM is installed (docs/hosts/vllm.md). Each engine gets a process of its own. Every request
has a schema that was not seen before, so compiling is counted, and no answer can end before `--tokens`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

ENGINES = {"native": "1", "xgrammar": "0"}
ON_A_CPU = {
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
}


def new_schema(number, least_items):
    properties = {
        f"name_{number}": {"type": "string", "maxLength": 30},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
        "role": {"enum": ["admin", "editor", "guest"]},
        "note": {"type": "string"},
    }
    person = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    return {"type": "array", "items": person, "minItems": least_items}


def measure(args):
    """{batch size: (tokens a second with a schema, and with none)}"""
    from vllm import LLM, SamplingParams
    from vllm.sampling_params import StructuredOutputsParams

    llm = LLM(
        args.model,
        dtype=args.dtype,
        max_model_len=args.tokens + 64,
        max_num_seqs=max(args.batches),
        enforce_eager=True,
        enable_prefix_caching=False,
        distributed_executor_backend="uni",
        structured_outputs_config={"backend": "xgrammar"},
    )
    numbers = count()

    def rate(batch, constrained, tokens):
        def new_params():
            if not constrained:
                return SamplingParams(temperature=0, max_tokens=tokens, ignore_eos=True)
            schema = StructuredOutputsParams(json=new_schema(next(numbers), least_items=tokens // 8 + 1))
            return SamplingParams(temperature=0, max_tokens=tokens, structured_outputs=schema)

        params = [new_params() for _ in range(batch)]
        start = time.perf_counter()
        results = llm.generate(["Our staff, as JSON:\n"] * batch, params, use_tqdm=False)
        seconds = time.perf_counter() - start
        assert all(len(result.outputs[0].token_ids) == tokens for result in results)
        return batch * tokens / seconds

    rate(2, True, 4)  # sets the engine up for the tokenizer
    rates = {}
    for batch in args.batches:
        runs = [
            (rate(batch, True, args.tokens), rate(batch, False, args.tokens)) for _ in range(args.repeats)
        ]
        rates[batch] = [statistics.median(column) for column in zip(*runs, strict=True)]
    return rates


def run_engine(engine):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "rates.json"
        environment = {**ON_A_CPU, **os.environ, "OUTLINES_STRUCTURED_VLLM": ENGINES[engine]}
        command = [sys.executable, __file__, *sys.argv[1:], "--output", output]
        subprocess.run(command, env=environment, stdout=sys.stderr, check=True)
        return json.loads(output.read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--batches", type=lambda text: [*map(int, text.split(","))], default=[1, 8, 32])
    parser.add_argument("--tokens", type=int, default=48, help="for each request")
    parser.add_argument("--repeats", type=int, default=3, help="the median is reported")
    parser.add_argument("--output", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.output:
        args.output.write_text(json.dumps(measure(args)))
        return

    native, xgrammar = map(run_engine, ENGINES)
    print("| Batch | native, tokens/s | xgrammar, tokens/s | Ratio | native / free | xgrammar / free |")
    print("|---:|---:|---:|---:|---:|---:|")
    for batch, (ours, our_free) in native.items():
        theirs, their_free = xgrammar[batch]
        shares = f"{ours / our_free:.0%} | {theirs / their_free:.0%}"
        print(f"| {batch} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}x | {shares} |")


if __name__ == "__main__":
    main()
