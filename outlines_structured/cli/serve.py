"""`serve`: answer OpenAI's API over HTTP."""

from __future__ import annotations

import argparse
import copy
import gc
import os
import signal
import socket
import sys
from typing import Any

from ..extras import import_extra
from ..generation.loading import load_runtime
from ..interface.registry import backend_class
from ..server.settings import Settings
from .generate import add_runtime_option
from .options import EXIT_ERROR, EXIT_OK, Subparsers, UsageError, add_model_options

_KEY_VARIABLE = "OUTLINES_STRUCTURED_API_KEY"


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "serve",
        help="serve a model with OpenAI's API",
        description="Serve one model with OpenAI's API, and enforce each request's response_format.",
    )
    add_model_options(parser)
    add_runtime_option(parser)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: %(default)s)")
    parser.add_argument(
        "--api-key", metavar="KEY", help=f"require this bearer token (default: ${_KEY_VARIABLE})"
    )
    parser.add_argument("--model-name", metavar="NAME", help="what clients call the model (default: --model)")
    for flag, kind, default, text in (
        ("--max-batch", int, Settings.max_batch, "sequences decoded together"),
        ("--max-queue", int, Settings.max_queue, "sequences that may wait; more get a 429"),
        ("--compile-seconds", float, Settings.compile_seconds, "processor time for one grammar"),
        ("--compile-mib", int, Settings.compile_bytes >> 20, "memory for compiling one grammar"),
    ):
        parser.add_argument(
            flag, type=kind, default=default, metavar="N", help=f"{text} (default: %(default)s)"
        )
    return parser


def run(args: argparse.Namespace) -> int:
    settings = _settings(args)
    uvicorn = import_extra("uvicorn", "server")
    app = import_extra("outlines_structured.server.app", "server")
    with _bind(args.host, args.port) as listener:  # first, since loading takes long
        service = app.Service(load_runtime(args.model, args.runtime), settings)
        server = uvicorn.Server(uvicorn.Config(app.create_app(service), log_config=_logging(uvicorn)))
        gc.freeze()  # or a large body sets off collections that walk all of torch, and hold up every thread
        # uvicorn finishes the running requests, and then raises the signal again for this handler.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        listener.listen()
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if listener.family == socket.AF_INET6 else host
        print(f"serving {settings.model_name} at http://{address}:{port}/v1", file=sys.stderr, flush=True)
        server.run([listener])
    return EXIT_OK if server.started else EXIT_ERROR


def _settings(args: argparse.Namespace) -> Settings:
    if not (args.max_batch > 0 and args.compile_seconds > 0 and args.compile_mib > 0 and args.max_queue >= 0):
        raise UsageError(
            "--max-batch, --compile-seconds and --compile-mib must be above 0, and --max-queue not below"
        )
    api_key = os.environ.get(_KEY_VARIABLE) if args.api_key is None else args.api_key
    if api_key == "":  # most likely an unset shell variable, which must not open the server to all
        raise UsageError("the API key is empty")
    backend_class(args.backend)
    return Settings(
        model_name=args.model_name or args.model,
        backend=args.backend,
        api_key=api_key,
        max_batch=args.max_batch,
        max_queue=args.max_queue,
        compile_seconds=args.compile_seconds,
        compile_bytes=args.compile_mib << 20,
    )


def _bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(
        socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP
    )
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        listener.close()
        raise UsageError(f"cannot listen on {host} port {port}: {error}") from None
    return listener


def _logging(uvicorn: Any) -> dict[str, Any]:
    """uvicorn's own set-up, with the access log on standard error too."""
    config: dict[str, Any] = copy.deepcopy(uvicorn.config.LOGGING_CONFIG)
    config["handlers"]["access"]["stream"] = "ext://sys.stderr"
    return config
