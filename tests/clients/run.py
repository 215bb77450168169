"""Runs agent frameworks against the server: `python -m tests.clients.run [--venv FOLDER] [pytest's options]`.

They get an environment of their own, which is made on the first run. The server runs in this one.
"""

import argparse
import os
import subprocess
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
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--venv", type=Path, default=HERE.parents[1] / ".venv-clients")
    args, options = parser.parse_known_args()
    python = args.venv.absolute() / "bin" / "python"
    if not python.exists():
        venv.create(args.venv, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "-r", HERE / "requirements.txt"], check=True)
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), GRANITE, "--runtime", "transformers") as server,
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


if __name__ == "__main__":
    raise SystemExit(main())
