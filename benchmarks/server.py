"""The server under load: tokens a second for one client and for eight, and memory over many schemas.

It starts a server of its own on 127.0.0.1. Every client sends the same number of requests, one after another.
"""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import psutil
from openai import OpenAI

from .drafts import PROMPTS, Employee
from .report import Row, new_parser, publish

CLIENTS = 8
TOPICS = ["rivers", "bread", "chess", "volcanoes", "bicycles", "owls", "glass", "maps"]


@contextmanager
def serving(model: str, runtime: str) -> Iterator[tuple[OpenAI, psutil.Process]]:
    command = [
        sys.executable,
        "-m",
        "outlines_structured.cli",
        "serve",
        "--model",
        model,
        "--runtime",
        runtime,
    ]
    with subprocess.Popen(
        [*command, "--port", "0", "--model-name", "model"], stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            address = next(
                (found for line in server.stderr if (found := re.search(r"http://127\S+/v1", line))), None
            )
            if not address:
                raise SystemExit(f"the server did not start; try: {' '.join(command)}")
            threading.Thread(target=server.stderr.read, daemon=True).start()
            with OpenAI(base_url=address[0], api_key="unused", max_retries=0) as client:
                yield client, psutil.Process(server.pid)
        finally:
            server.terminate()
            server.wait()


def ask(client: OpenAI, prompt: str, schema: Any, max_tokens: int) -> int:
    """The number of tokens in the answer."""
    response_format: Any = (
        {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
        if schema
        else {"type": "text"}
    )
    answer = client.chat.completions.create(
        model="model",
        messages=[{"role": "user", "content": prompt}],
        response_format=response_format,
        max_tokens=max_tokens,
        temperature=0,
    )
    assert answer.usage
    return answer.usage.completion_tokens


def throughput(client: OpenAI, name: str, prompts: list[str], schema: Any, rounds: int) -> Row:
    def tokens_a_second(clients: int, requests: int) -> float:
        def one_client(number: int) -> int:
            return sum(
                ask(client, prompts[(number + turn) % len(prompts)], schema, 96) for turn in range(requests)
            )

        began = perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            return sum(pool.map(one_client, range(clients))) / (perf_counter() - began)

    ask(client, "Warm up.", schema, 4)
    alone, together = tokens_a_second(1, rounds), tokens_a_second(CLIENTS, rounds)
    return {"requests": name, "1 client": alone, f"{CLIENTS} clients": together, "ratio": together / alone}


def distinct_schema(number: int) -> dict[str, Any]:
    """Its keys, bounds, pattern and members are all its own, and its first token depends on them."""
    fields = {
        f"code_{number}": {"type": "string", "pattern": f"^[A-Z]{{{1 + number % 7}}}-{number}[a-z]*$"},
        f"amount_{number}": {"type": "integer", "minimum": number, "maximum": 7 * number + 10},
        f"state_{number}": {"enum": [f"open_{number}", f"shut_{number}"]},
        f"note_{number}": {"type": "string", "maxLength": 10 + number},
    }
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}


def memory(client: OpenAI, server: psutil.Process, schemas: int, max_tokens: int) -> list[Row]:
    rows: list[Row] = []
    stride = max(1, schemas // 10)
    with ThreadPoolExecutor(CLIENTS) as pool:
        for first in range(0, schemas, stride):
            numbers = range(first, min(first + stride, schemas))
            list(pool.map(lambda number: ask(client, "JSON:", distinct_schema(number), max_tokens), numbers))
            workers = sum(child.memory_info().rss for child in server.children())
            rows.append(
                {
                    "schemas": numbers.stop,
                    "server (MiB)": server.memory_info().rss >> 20,
                    "workers (MiB)": workers >> 20,
                }
            )
    return rows


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--runtime", choices=["transformers", "mlx"], default="transformers")
    parser.add_argument("--only", choices=["throughput", "memory"])
    parser.add_argument("--schemas", type=int, help="default: 1000, or 100 with --quick")
    parser.add_argument(
        "--schema-tokens", type=int, default=2, help="generated for each of them (default: 2)"
    )
    args = parser.parse_args()
    rounds = 1 if args.quick else 3
    tables = {}
    with serving(args.model, args.runtime) as (client, server):
        if args.only != "memory":
            essays = [f"Write a long essay about {topic}." for topic in TOPICS]
            tables[f"Tokens a second, {args.model}"] = [
                throughput(client, "free text", essays, None, rounds),
                throughput(client, "a schema, with drafts", PROMPTS, Employee.model_json_schema(), rounds),
            ]
        if args.only != "throughput":
            schemas = args.schemas or (100 if args.quick else 1000)
            tables["Resident memory"] = memory(client, server, schemas, args.schema_tokens)
    publish(args.output, "server", tables)


if __name__ == "__main__":
    main()
