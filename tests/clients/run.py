"""Runs real clients against the server: `python -m tests.clients.run [options] [pytest's options]`.

They get an environment of their own, which is made on the first run. The server runs in this one.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from ..server.running import GRANITE, KEY, serving

HERE = Path(__file__).parent
NO_TRACING = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=HERE.parents[1] / ".venv-clients")
    parser.add_argument("--runtime", default="transformers", help="for the frameworks (default: %(default)s)")
    parser.add_argument("--codex", action="store_true", help="run the Codex CLI instead; it needs Linux")
    args, options = parser.parse_known_args()
    python = args.venv.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(args.venv, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / "requirements.txt"], check=True)
    return run_codex(python, options) if args.codex else run_frameworks(python, args.runtime, options)


def run_frameworks(python, runtime, options):
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), GRANITE, "--runtime", runtime) as server,
    ):
        # Nothing else is passed on, so that no key, proxy or tracer of the user's is picked up.
        environment = {
            "PATH": os.defpath,
            "HOME": folder,
            "SERVER_URL": f"{server.url}/v1",
            "SERVER_KEY": KEY,
        }
        command = [python, "-m", "pytest", "--noconftest", HERE / "frameworks.py", *options]
        return subprocess.run(command, env=environment | NO_TRACING).returncode


def run_codex(python, options):
    find = "import codex_cli_bin; print(codex_cli_bin.bundled_codex_path())"
    codex = subprocess.check_output([python, "-c", find], text=True).strip()
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    command = [*alone, sys.executable, "-m", "pytest", HERE / "codex.py", *options]
    return subprocess.run(command, env=os.environ | {"CODEX": codex}).returncode


if __name__ == "__main__":
    raise SystemExit(main())
