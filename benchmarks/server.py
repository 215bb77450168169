"""The server under load: tokens a second for one client and for eight, and memory. Also large bodies.

It starts a server of its own on 127.0.0.1. Every client sends the same number of requests, one after another.
"""

import json
import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from time import perf_counter, sleep
from typing import Any

import psutil
from openai import BadRequestError, OpenAI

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


def large_bodies() -> Iterator[tuple[str, dict[str, Any]]]:
    """Some are far past the limits on items, and some just within them."""
    call = {"function": {"name": "ring", "arguments": "{}"}}
    yield "empty messages", {"messages": [{}] * 1_700_000}
    yield "empty lists as a schema", {"json_schema": [[]] * 1_700_000}
    yield "numbers in a schema", {"json_schema": {"enum": [n / 7 for n in range(110_000)]}}
    yield (
        "numbers in a tool",
        {
            "tools": [
                {
                    "type": "function",
                    "function": {"name": "it", "parameters": {"enum": [n / 7 for n in range(110_000)]}},
                }
            ]
        },
    )
    yield "many messages", {"messages": [{"role": "user", "content": "word " * 30}] * 10_000}
    yield "many calls", {"messages": [{"role": "assistant", "tool_calls": [call] * 1000}] * 32}
    yield "words", {"messages": [{"role": "user", "content": "🦩" + "word " * 1_000_000}]}
    yield "spaces", {"messages": [{"role": "user", "content": " " * 2_000_000}]}
    yield "escapes", {"messages": [{"role": "user", "content": '"' * 4_000_000}]}


def beside_large_bodies(client: OpenAI, server: psutil.Process, fields: dict[str, Any]) -> Row:
    body = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 1} | fields
    data = json.dumps(body, separators=(",", ":")).encode()

    def send() -> None:
        with suppress(BadRequestError):
            client.post("/chat/completions", cast_to=object, content=data)

    client.models.list()  # the address is printed before the server has finished starting
    before = peak = server.memory_info().rss
    slowest = 0.0
    with ThreadPoolExecutor(CLIENTS) as pool:
        requests = [pool.submit(send) for _ in range(CLIENTS)]
        while not all(request.done() for request in requests):
            began = perf_counter()
            client.get(str(client.base_url.join("/health")), cast_to=object)
            slowest = max(slowest, perf_counter() - began)
            peak = max(peak, server.memory_info().rss)
            sleep(0.01)
    for request in requests:
        request.result()
    growth = (peak - before) / (CLIENTS * len(data))
    return {"MB": len(data) / 1e6, "slowest /health (s)": slowest, "memory / size": growth}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--runtime", choices=["transformers", "mlx"], default="transformers")
    parser.add_argument("--only", choices=["throughput", "memory", "bodies"])
    parser.add_argument("--schemas", type=int, help="default: 1000, or 100 with --quick")
    parser.add_argument(
        "--schema-tokens", type=int, default=2, help="generated for each of them (default: 2)"
    )
    args = parser.parse_args()
    rounds = 1 if args.quick else 3
    tables = {}
    with serving(args.model, args.runtime) as (client, server):
        if args.only in (None, "throughput"):
            essays = [f"Write a long essay about {topic}." for topic in TOPICS]
            tables[f"Tokens a second, {args.model}"] = [
                throughput(client, "free text", essays, None, rounds),
                throughput(client, "a schema, with drafts", PROMPTS, Employee.model_json_schema(), rounds),
            ]
        if args.only in (None, "memory"):
            schemas = args.schemas or (100 if args.quick else 1000)
            tables["Resident memory"] = memory(client, server, schemas, args.schema_tokens)
        if args.only in (None, "bodies"):
            tables[f"{CLIENTS} large bodies at once"] = [
                {"body": name, **beside_large_bodies(client, server, fields)}
                for name, fields in large_bodies()
            ]
    publish(args.output, "server", tables)


if __name__ == "__main__":
    main()
