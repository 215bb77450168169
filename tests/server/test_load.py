"""Many requests at once, full queues, clients that leave, and shutting down."""

import re
import signal
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from pydantic import BaseModel

from ..conftest import SMOLLM
from ..runtimes.records import Person
from ..tiny_model import ANSWERS
from .running import serving, wait_for

ENDLESS = {"extra_body": {"structured_outputs": {"regex": "[~^]{5000}"}}}
PERSON = {"type": "json_schema", "json_schema": {"name": "person", "schema": Person.model_json_schema()}}


def check_mixed_requests(server):
    def ask(number):
        kind, prompt = number % 4, ["spaced", "compact", "indented"][number % 3]
        if kind == 0:
            assert server.chat(prompt, response_format=PERSON).choices[0].message.content == ANSWERS[prompt]
        elif kind == 1:
            chunks = server.chat("fenced", stream=True)
            assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == ANSWERS["fenced"]
        elif kind == 2:
            pattern = f"{number}: [a-z]{{4}}"
            answer = server.chat(prompt, temperature=1, extra_body={"structured_outputs": {"regex": pattern}})
            assert re.fullmatch(pattern, answer.choices[0].message.content)
        else:
            with pytest.raises(openai.BadRequestError, match=f"missing{number}"):
                server.chat(prompt, extra_body={"grammar": f"root ::= missing{number}"})

    with ThreadPoolExecutor(32) as pool:
        list(pool.map(ask, range(32)))


def test_32_mixed_requests(server):
    check_mixed_requests(server)


def test_32_mixed_requests_on_mlx(tmp_path, tiny_folder):
    pytest.importorskip("mlx_lm")
    with serving(tmp_path, tiny_folder, "--runtime", "mlx") as server:
        check_mixed_requests(server)


def test_a_short_request_joins_a_long_one_and_leaves_first(server):
    with server.chat("count", stream=True, **ENDLESS) as long:
        next(long)
        assert server.chat("count").choices[0].message.content == ANSWERS["count"]
        assert server.metric("running") == 1


def test_clients_that_leave_free_their_places(server):
    wait_for(lambda: server.metric("running") == 0)
    finished = server.metric("completion_tokens_total")
    with server.chat("count", stream=True, **ENDLESS) as stream:
        next(stream)
    with pytest.raises(openai.APITimeoutError):
        server.chat("count", timeout=0.3, **ENDLESS)
    wait_for(lambda: server.metric("running") == 0)
    assert server.metric("completion_tokens_total") == finished


def test_a_full_queue_gives_429(server):
    with server.chat("count", stream=True, n=16 + 64, **ENDLESS) as stream:
        next(stream)
        assert (server.metric("running"), server.metric("waiting")) == (16, 64)
        with pytest.raises(openai.RateLimitError):
            server.chat("count")
    wait_for(lambda: server.metric("running") + server.metric("waiting") == 0)
    assert server.chat("count").choices[0].message.content == ANSWERS["count"]


class City(BaseModel):
    city_name: str
    country: str


def test_a_pretrained_model_and_sigterm(tmp_path):
    messages = [
        {"role": "system", "content": "Answer in JSON."},
        {"role": "user", "content": "Name the capital of France."},
    ]
    with serving(tmp_path, SMOLLM, "--runtime", "transformers") as server:
        with server.client.chat.completions.stream(
            model="model", messages=messages, response_format=City
        ) as stream:
            next(stream)
            server.process.send_signal(signal.SIGTERM)
            assert stream.get_final_completion().choices[0].message.parsed == City(
                city_name="Paris", country="France"
            )
        assert server.process.wait(60) == 0
