"""Starts the real command on a free port of 127.0.0.1."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from anthropic import Anthropic
from openai import OpenAI

KEY = "sesame"
GRANITE = "ibm-granite/granite-4.0-350m"


@dataclass
class Server:
    url: str
    client: OpenAI
    anthropic: Anthropic
    process: subprocess.Popen | None = None
    runtime: Any = None
    """Of a server in this process."""

    def chat(self, prompt, **fields):
        """Fields that the client does not know go in `extra_body`."""
        return self.client.chat.completions.create(
            model="model", messages=[{"role": "user", "content": prompt}], **fields
        )

    def respond(self, input, **fields):
        return self.client.responses.create(model="model", input=input, **fields)

    def metric(self, name):
        text = self.client.get(f"{self.url}/metrics", cast_to=str)
        return float(re.search(rf"^outlines_structured_{re.escape(name)} (.*)$", text, re.MULTILINE)[1])


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


@contextmanager
def connected(url, **owner):
    """The clients validate every reply and event with their own types."""
    options = {"api_key": KEY, "max_retries": 0, "_strict_response_validation": True}
    with OpenAI(base_url=f"{url}/v1", **options) as client, Anthropic(base_url=url, **options) as anthropic:
        yield Server(url, client, anthropic, **owner)


@contextmanager
def serving(folder, model, *options):
    log = folder / "server.log"
    command = [
        sys.executable,
        "-m",
        "outlines_structured.cli",
        "serve",
        "--model",
        model,
        "--model-name",
        "model",
    ]
    with log.open("w") as file:
        process = subprocess.Popen([*command, "--port", "0", "--api-key", KEY, *options], stderr=file)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"at (http://127\.0\.0\.1:\d+)/v1", log.read_text())

    try:
        with connected(wait_for(address)[1], process=process) as server:
            yield server
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()
    assert "Traceback" not in log.read_text(), log.read_text()
