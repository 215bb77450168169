"""The Codex CLI goes from a question to a call, its result and an answer, with a scripted model.

run.py runs this file in the project's own environment, in a network namespace that has only loopback.
"""

import json
import os
import socket
import subprocess

import pytest

from ..server.running import KEY
from ..server.scripted import scripted, xml_call

CONFIG = """
model = "model"
model_provider = "local"
check_for_update_on_startup = false

[model_providers.local]
name = "local"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SERVER_KEY"

[analytics]
enabled = false
[feedback]
enabled = false
[otel]
exporter = "none"
trace_exporter = "none"
metrics_exporter = "none"
[features]
apps = false
plugins = false
"""
_ANALYSIS = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant"
SPELLINGS = {  # of a call, and of an answer
    "qwen3_coder": (lambda name, **values: f"I will look.\n\n{xml_call(name, **values)}", "{}"),
    "qwen3_5_think": (
        lambda name, **values: f"Hm.\n</think>\n\n{xml_call(name, **values)}",
        "Hm.\n</think>\n\n{}",
    ),
    "gptoss": (
        lambda name, **values: (
            f"{_ANALYSIS}<|channel|>commentary to=functions.{name}<|message|>{json.dumps(values)}"
        ),
        _ANALYSIS + "<|channel|>final<|message|>{}",
    ),
}


@pytest.mark.parametrize("template", SPELLINGS)
def test_codex(template, tmp_path):
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    call, answer = SPELLINGS[template]
    (tmp_path / "note.txt").write_text("The code is 4711.")
    turns = [
        call("exec_command", cmd="cat note.txt"),
        call("multi_agent_v1__close_agent", target="nobody"),  # in a namespace
        answer.format("It is in the note."),
    ]
    prompts = []
    with scripted(template) as server:
        server.runtime.script = lambda prompt: prompts.append(prompt) or turns[len(prompts) - 1]
        (tmp_path / "config.toml").write_text(CONFIG.format(url=server.url))
        done = subprocess.run(
            [os.environ["CODEX"], "exec", "--skip-git-repo-check", "What is the code?"],
            env={"PATH": os.defpath, "HOME": tmp_path, "CODEX_HOME": tmp_path, "SERVER_KEY": KEY},
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
    assert (done.returncode, done.stdout.strip()) == (0, "It is in the note."), done.stderr
    assert ["The code is 4711." in prompt for prompt in prompts] == [False, True, True]
    assert "invalid agent id nobody" in prompts[2]
