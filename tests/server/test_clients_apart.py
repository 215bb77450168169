"""Clients share cached prompts only if they say that they are the same, and none can hold the server up."""

import json
import signal
import socket
import time
from urllib.parse import urlsplit

import pytest

from .running import KEY, serving, wait_for
from .scripted import scripted


def cached(server, text, **fields):
    return server.chat(text, max_tokens=1, extra_body=fields).usage.prompt_tokens_details.cached_tokens


@pytest.mark.parametrize("field", ["prompt_cache_key", "cache_salt", "user", "safety_identifier"])
def test_requests_that_differ_in_a_label_share_nothing(server, field):
    text = f"{field}: the door code is 4711. " * 3
    assert cached(server, text, **{field: "ann"}) == 0
    assert cached(server, text, **{field: "bob"}) == cached(server, text) == 0
    assert cached(server, text, **{field: "ann"}) > 16


def test_the_same_on_anthropics_route(server):
    def read(**fields):
        messages = [{"role": "user", "content": "For Anthropic, the door code is 4711. " * 3}]
        message = server.anthropic.messages.create(model="model", max_tokens=1, messages=messages, **fields)
        return message.usage.cache_read_input_tokens

    clients = [
        {"metadata": {"user_id": "ann"}},
        {"metadata": {"user_id": "bob"}},
        {"workspace_id": "ann"},
        {},
    ]
    assert not any(read(**client) for client in clients) and all(read(**client) for client in clients)


def test_a_request_can_keep_out_of_the_cache(server):
    text = "Keep out: the door code is 4711. " * 3
    assert [cached(server, text, cache_prompt=keeps) for keeps in (False, False, True, False)] == [0] * 4
    assert cached(server, text)


def begin_upload(server, body=b'{"prompt"', length=100):
    connection = socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout=60)
    head = f"POST /v1/completions HTTP/1.1\r\nHost: a\r\nx-api-key: {KEY}\r\nContent-Length: {length}\r\n\r\n"
    connection.sendall(head.encode() + body)
    server.client.models.list()  # the server has now seen the connection
    return connection


def test_a_body_that_stalls_gets_a_408():
    with scripted("qwen2_5", client_seconds=0.2) as server, begin_upload(server) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_a_stopping_server_finishes_its_answers_and_drops_who_stalls(monkeypatch):
    monkeypatch.setattr("outlines_structured.server.hosting.GRACE_SECONDS", 0.3)
    body = json.dumps({"prompt": "a"}).encode()
    with scripted("qwen2_5", client_seconds=600) as server:
        server.runtime.script = lambda _: time.sleep(1) or "Yes"
        stalled, served = begin_upload(server), begin_upload(server, body, len(body))
        wait_for(lambda: server.runtime.prompt)
    with stalled, served:
        assert b'"text": "Yes"' in served.makefile("rb").read()


def test_the_flags_and_a_second_signal(tmp_path, tiny_folder):
    (tmp_path / "t.jinja").write_text("{{ messages[0].content }}{{ ' one' * times }}")
    flags = ["--chat-template", str(tmp_path / "t.jinja"), "--chat-template-kwargs", '{"times": 20}']
    flags += ["--context-length", "64", "--prompt-cache-mib", "0", "--max-tokens", "3"]
    with serving(tmp_path, tiny_folder, "--runtime", "transformers", *flags) as server:
        assert server.client.models.retrieve("model").context_length == 64
        usage = [server.chat("count", logit_bias={"70": 100}).usage for _ in range(2)][-1]
        assert usage.prompt_tokens > 20
        assert (usage.completion_tokens, usage.prompt_tokens_details.cached_tokens) == (3, 0)
        with begin_upload(server):
            server.process.terminate()
            wait_for(lambda: "Waiting for connections" in (tmp_path / "server.log").read_text())
            server.process.terminate()
            assert server.process.wait(60) == 128 + signal.SIGTERM
