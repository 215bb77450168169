"""`serve`: answer OpenAI's and Anthropic's APIs over HTTP."""

from __future__ import annotations

import argparse
import gc
import os
import signal
import socket
import sys

from ..chat.options import PromptOptions
from ..extras import import_extra
from ..generation.loading import load_runtime
from ..generation.options import Options
from ..generation.runtimes.base import Runtime
from ..interface.registry import backend_class
from ..server.settings import Settings
from .files import read_text
from .generation_options import add_runtime_option, add_template_options
from .options import EXIT_ERROR, EXIT_OK, Subparsers, UsageError, add_model_options

_KEY_VARIABLE = "OUTLINES_STRUCTURED_API_KEY"
_NUMBERS = {
    **dict.fromkeys(("max_tokens", "max_reasoning_tokens", "top_k"), int),
    **dict.fromkeys(("temperature", "top_p", "min_p", "repetition_penalty", "presence_penalty"), float),
}
_DEFAULTS = (*_NUMBERS, "generation_config", "reasoning_effort", "tool_format", "chat_template_kwargs")


def add_parser(subparsers: Subparsers) -> argparse.ArgumentParser:
    parser = subparsers.add_parser(
        "serve",
        help="serve a model with OpenAI's and Anthropic's APIs",
        description="Serve one model with OpenAI's and Anthropic's APIs, and enforce formats and tools.",
    )
    add_model_options(parser)
    add_runtime_option(parser)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 picks a free one (default: %(default)s)")
    parser.add_argument("--api-key", metavar="KEY", help=f"require this key (default: ${_KEY_VARIABLE})")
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
    parser.add_argument(
        "--prompt-cache-mib", type=int, metavar="N", help="0 turns it off (default: by the machine's memory)"
    )
    parser.add_argument("--context-length", type=int, metavar="N", help="(default: the model's)")
    parser.add_argument("--chat-template", metavar="FILE", help="a Jinja template in place of the model's")

    group = parser.add_argument_group("defaults, for the requests that set none")
    for name, number in _NUMBERS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=number, metavar="N")
    group.add_argument("--generation-config", action="store_true", help="sample as the model's settings say")
    add_template_options(group)
    return parser


def run(args: argparse.Namespace) -> int:
    settings = _settings(args)
    template = None if args.chat_template is None else _read_template(args.chat_template)
    hosting = import_extra("outlines_structured.server.hosting", "server")
    with _bind(args.host, args.port) as listener:  # first, since loading takes long
        server = hosting.Server(hosting.Service(_load(args, template), settings))
        gc.freeze()  # or a large body sets off collections that walk all of torch, and hold up every thread
        # uvicorn finishes the running requests, and then raises the signal again for this handler.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        listener.listen()
        host, port = listener.getsockname()[:2]
        address = f"[{host}]" if listener.family == socket.AF_INET6 else host
        print(f"serving {settings.model_name} at http://{address}:{port}/v1", file=sys.stderr, flush=True)
        server.run([listener])
    return EXIT_OK if server.started else EXIT_ERROR


def _read_template(path: str) -> str:
    template = read_text(path)
    if "{{" not in template:
        raise UsageError(f"{path} is no Jinja template")
    return template


def _load(args: argparse.Namespace, template: str | None) -> Runtime:
    mib = args.prompt_cache_mib
    runtime = load_runtime(args.model, args.runtime, None if mib is None else mib << 20)
    if args.context_length is not None:
        if args.context_length > (runtime.context_length or args.context_length):
            raise UsageError(f"--context-length is above the model's own, {runtime.context_length}")
        runtime.context_length = args.context_length
    if template is not None:
        runtime.tokenizer.chat_template = template
        options = PromptOptions(chat_template_kwargs=args.chat_template_kwargs)
        runtime.prompter.make_prompt("?", None, options)  # a fault in it shows now, and not at each request
    return runtime


def _settings(args: argparse.Namespace) -> Settings:
    if not (args.max_batch > 0 and args.compile_seconds > 0 and args.compile_mib > 0 and args.max_queue >= 0):
        raise UsageError(
            "--max-batch, --compile-seconds and --compile-mib must be above 0, and --max-queue not below"
        )
    if (args.prompt_cache_mib or 0) < 0 or (args.context_length is not None and args.context_length < 2):
        raise UsageError("--prompt-cache-mib must not be below 0, nor --context-length below 2")
    defaults = {name: value for name in _DEFAULTS if (value := getattr(args, name)) is not None}
    Options(**defaults)  # it checks them
    api_key = os.environ.get(_KEY_VARIABLE) if args.api_key is None else args.api_key
    if api_key == "":  # most likely an unset shell variable, which must not open the server to all
        raise UsageError("the API key is empty")
    backend_class(args.backend)
    return Settings(
        model_name=args.model_name or args.model,
        backend=args.backend,
        api_key=api_key,
        defaults=defaults,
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
