"""Our decoding loop beside each library's own, with no constraint, and what hybrid models gain.

The models are made here: a random Llama, unless --model names another, and a hybrid of Mamba 2 and attention
layers (Granite 4 H) that has learnt five records by heart. The two loops take turns, and the best time of
each counts. Every prompt is new, so the prompt cache is written and never read.
"""

import json
import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import torch
import transformers

import outlines_structured as ost
from outlines_structured.generation.job import Job
from outlines_structured.generation.loop import Loop
from outlines_structured.generation.options import Options

from .drafts import PROMPTS, Employee
from .report import Row, new_parser, publish

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECORDS = [
    ("Maria Lopez", 34, "Madrid", "nurse", "full_time", False),
    ("Tom Becker", 51, "Hamburg", "accountant", "part_time", True),
    ("Aiko Tanaka", 28, "Osaka", "translator", "contractor", True),
    ("Samuel Okoro", 45, "Lagos", "site engineer", "full_time", False),
    ("Priya Nair", 39, "Kochi", "teacher", "part_time", False),
]
NEW_TOKENS = 32
MIB = 1 << 20
_random = random.Random(0)


def save(folder: Path, kind: str, teach: bool = False, **settings: Any) -> str:
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    ids = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), max_position_embeddings=16384, **ids, **settings
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    if teach:
        teach_records(model, tokenizer)
    model.save_pretrained(folder / kind)
    tokenizer.save_pretrained(folder / kind)
    path = folder / kind / "config.json"  # mlx-lm knows the layer types under the names that were given
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))
    return str(folder / kind)


def teach_records(model: Any, tokenizer: Any) -> None:
    """Only the tokens that occur get a logit of their own, which is far quicker. The others stay at 0."""
    rows = []
    for prompt, record in zip(PROMPTS, RECORDS, strict=True):
        answer = json.dumps(dict(zip(Employee.model_fields, record, strict=True)), indent=2)
        messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": answer}]
        rows.append(torch.tensor(tokenizer.apply_chat_template(messages, return_dict=False)))
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    used, labels = ids.unique(return_inverse=True)
    embeddings = torch.nn.Parameter(model.get_input_embeddings().weight[used].detach())
    head = torch.nn.Parameter(torch.zeros_like(embeddings))
    optimizer = torch.optim.Adam([embeddings, head, *model.model.layers.parameters()], lr=5e-3)
    for _ in range(60):
        logits = model.model(inputs_embeds=embeddings[labels], use_cache=False).last_hidden_state @ head.T
        logits = torch.nn.functional.pad(logits, (0, 1), value=math.log(len(tokenizer)))
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten()).backward()
        optimizer.step()
    with torch.no_grad():
        model.get_input_embeddings().weight[used] = embeddings
        model.lm_head.weight.zero_()[used] = head


def new_prompt(length: int) -> list[int]:
    return _random.choices(range(1000, 20_000), k=length)


def our_loop(model: ost.Model, prompts: list[list[int]], each_step: Callable[[Loop], object]) -> None:
    loop = Loop(model._runtime)
    options = Options(max_tokens=NEW_TOKENS + 1)
    jobs = [Job(model._runtime, prompt, options) for prompt in prompts]
    for job in jobs:
        loop.add(job)
    while len(loop):
        loop.step()
        if all(job.tokens for job in jobs):
            each_step(loop)


def host_loop(model: ost.Model, prompt: list[int], each_token: Callable[[], object]) -> None:
    inner = model._runtime.model
    if isinstance(inner, torch.nn.Module):

        def note(ids: Any, _: Any) -> Any:
            each_token()
            return torch.tensor([False])

        ids = torch.tensor([prompt], device=inner.device)
        inner.generate(ids, max_new_tokens=NEW_TOKENS + 1, do_sample=False, stopping_criteria=[note])
    else:
        import mlx.core as mx
        from mlx_lm.generate import generate_step

        for _ in generate_step(mx.array(prompt), inner, max_tokens=NEW_TOKENS + 1):
            each_token()


def one_run(model: ost.Model, length: int, *, is_ours: bool, is_mlx: bool) -> dict[str, float]:
    times, pools = [perf_counter()], []
    if is_mlx:
        import mlx.core as mx

        mx.set_cache_limit(2 << 30)  # as on Metal: the CPU's pool is capped
        mx.clear_cache()
        mx.reset_peak_memory()
        before = mx.get_active_memory()

    def note(*_: object) -> None:
        times.append(perf_counter())
        pools.append(mx.get_cache_memory() if is_mlx else 0)

    if is_ours:
        our_loop(model, [new_prompt(length)], note)
    else:
        host_loop(model, new_prompt(length), note)
    # mlx-lm works one token ahead, so its first and last gaps are not those of one token.
    figures = {
        "prompt (s)": times[1] - times[0],
        "token (ms)": 1000 * (times[-2] - times[2]) / (len(times) - 4),
    }
    if is_mlx:
        figures |= {"peak (MiB)": (mx.get_peak_memory() - before) / MIB, "pool (MiB)": max(pools) / MIB}
    return figures


def beside_the_host(name: str, runtime: Any, length: int, rounds: int) -> Iterator[Row]:
    model = ost.load(name, runtime=runtime)
    runs: dict[bool, list[dict[str, float]]] = {False: [], True: []}
    for size in [64] + [length] * rounds:
        for is_ours, done in runs.items():
            done.append(one_run(model, size, is_ours=is_ours, is_mlx=runtime == "mlx"))
    for figure in runs[True][0]:
        host, ours = (min(run[figure] for run in done[1:]) for done in runs.values())
        yield {
            "runtime": runtime,
            "figure": figure,
            "the library's": host,
            "ours": ours,
            "ratio": ours / host,
        }


def mixed_batch(name: str, runtime: Any) -> Row:
    model = ost.load(name, runtime=runtime, prompt_cache_bytes=0)
    sizes = []

    def note(loop: Loop) -> None:
        caches = [group.cache for group in loop._groups]
        held = sum(buffer.nbytes for cache in caches for buffer in cache.whole.buffers.values())
        sizes.append((held, sum(sum(cache.lengths) * cache.token_bytes for cache in caches)))

    our_loop(model, [new_prompt(length) for length in [945] + [40] * 15], note)
    held, needed = (max(column) / MIB for column in zip(*sizes, strict=True))
    return {"runtime": runtime, "sum of the rows (MiB)": needed, "held (MiB)": held, "ratio": held / needed}


def hybrid(name: str, runtime: Any, rounds: int) -> Row:
    model = ost.load(name, runtime=runtime)
    plain = ost.load(name, runtime=runtime, prompt_cache_bytes=0)
    results = {
        drafts: [plain.generate(prompt, Employee, max_tokens=150, drafts=drafts) for prompt in PROMPTS]
        for drafts in (False, True)
    }
    without, with_ = (sum(it.stats.forward_passes for it in done) for done in results.values())
    same = sum(one.text == other.text for one, other in zip(*results.values(), strict=True))
    seconds: dict[ost.Model, list[float]] = {plain: [], model: []}
    for _ in range(rounds):
        text = " ".join(_random.choices(["red", "green", "blue", "black"], k=1000))
        messages = [{"role": "user", "content": text}]
        answer = model.generate(messages, max_tokens=8).text
        messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": "Go on."}]
        for one, times in seconds.items():
            began = perf_counter()
            one.generate(messages, max_tokens=1)
            times.append(perf_counter() - began)
    return {
        "runtime": runtime,
        "passes without drafts": without,
        "with": with_,
        "fewer (x)": without / with_,
        "same text": f"{same} of {len(PROMPTS)}",
        "second turn without the cache (ms)": 1000 * min(seconds[plain]),
        "with (ms)": 1000 * min(seconds[model]),
        "sooner (x)": min(seconds[plain]) / min(seconds[model]),
    }


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", help="in place of the random Llama")
    parser.add_argument("--prompt-tokens", type=int, default=1100)
    parser.add_argument(
        "--runtimes", nargs="+", choices=["transformers", "mlx"], default=["transformers", "mlx"]
    )
    parser.add_argument("--only", choices=["loops", "batch", "hybrid"])
    args = parser.parse_args()
    rounds, tables = 2 if args.quick else 5, {}
    with TemporaryDirectory() as scratch:
        sizes = {
            "hidden_size": 256,
            "intermediate_size": 768,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
        }
        if args.only != "hybrid":
            name = args.model or save(Path(scratch), "llama", num_hidden_layers=4, **sizes)
        if args.only in (None, "loops"):
            tables[f"A prompt of {args.prompt_tokens} tokens, and {NEW_TOKENS} more"] = [
                row for it in args.runtimes for row in beside_the_host(name, it, args.prompt_tokens, rounds)
            ]
        if args.only in (None, "batch"):
            tables["Keys and values of 945 tokens beside 15 rows of 40"] = [
                mixed_batch(name, it) for it in args.runtimes
            ]
        if args.only in (None, "hybrid"):
            name = save(
                Path(scratch),
                "granitemoehybrid",
                teach=True,
                **sizes | {"hidden_size": 128, "shared_intermediate_size": 768, "num_local_experts": 0},
                **{
                    "num_hidden_layers": 2,
                    "layer_types": ["mamba", "attention"],
                    "attention_multiplier": 0.2,
                },
                **{"mamba_n_heads": 4, "mamba_d_state": 16, "mamba_chunk_size": 32},
            )
            tables["A hybrid"] = [hybrid(name, it, rounds) for it in args.runtimes]
    publish(args.output, "runtimes", tables)


if __name__ == "__main__":
    main()
