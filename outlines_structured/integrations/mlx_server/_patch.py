"""mlx-lm's server has no hooks, so three of its functions are wrapped.

Each request has a thread of its own, and one generation thread serves them all. An exception in a batch ends
that thread for good. So a request's thread reads, renders and compiles, and sends along an `Enforcer`, which
never raises. Only the generation thread loads models, so the first request for one asks it for the tokenizer.
"""

from __future__ import annotations

from functools import partial
from importlib.metadata import version
from inspect import signature
from operator import attrgetter
from typing import Any

from ...errors import BackendError
from ._handler import Constraining
from ._models import Enforcer, Loaded

# The parameters or fields that are relied on.
_INTERFACE = {
    "main": "",
    "_run_http_server": "host port response_generator handler_class",
    "_make_logits_processors": "args",
    "process_message_content": "messages keep_images",
    "ResponseGenerator._tokenize": "self tokenizer request args",
    "ResponseGenerator.generate": "self request generation_args",
    "APIHandler.handle_completion": "self request stop_words",
    "APIHandler.generate_response": "self text finish_reason tool_calls reasoning_text",
    "APIHandler._set_completion_headers": "self status_code",
    "CompletionRequest": "request_type prompt messages tools",
    "GenerationArguments": "model chat_template_kwargs",
    "GenerationContext": "text_sm initial_state",
    "Response": "text token logprob finish_reason top_tokens",
    "TextStateMachine": "",
}


def install(server: Any) -> None:
    """`server` is the module `mlx_lm.server`. It is left as it was if its interface is not the known one."""
    _check_interface(server)
    tokenize, make_processors = server.ResponseGenerator._tokenize, server._make_logits_processors

    def _tokenize(self: Any, tokenizer: Any, request: Any, args: Any) -> Any:
        """What is raised here goes back to the request's thread."""
        if getattr(args, "wants_tokenizer", False):
            raise Loaded(tokenizer)
        if enforcer := _enforcer(args):
            enforcer.prepare(args.model.model, tokenizer)
        return tokenize(self, tokenizer, request, args)

    def _make_logits_processors(args: Any) -> list[Any]:
        return [*make_processors(args), *filter(None, [_enforcer(args)])]

    handler = type("APIHandler", (Constraining, server.APIHandler), {"mlx_lm": server})
    server.ResponseGenerator._tokenize = _tokenize
    server._make_logits_processors = _make_logits_processors
    server._run_http_server = partial(server._run_http_server, handler_class=handler)


def _enforcer(args: Any) -> Enforcer | None:
    return getattr(args, "enforcer", None)


def _check_interface(server: Any) -> None:
    for name, listed in _INTERFACE.items():
        try:
            parameters = signature(attrgetter(name)(server)).parameters
        except AttributeError:
            raise _mismatch(f"it has no {name}") from None
        known = listed.split()
        required = {key for key, parameter in parameters.items() if parameter.default is parameter.empty}
        is_record = name[0].isupper() and "." not in name  # which mlx-lm fills, so it may gain fields
        if [key for key in parameters if key in known] != known or not (is_record or required <= {*known}):
            raise _mismatch(f"its {name} takes ({', '.join(parameters)})")


def _mismatch(cause: str) -> BackendError:
    return BackendError(
        f"the server of mlx-lm {version('mlx-lm')} is not the one that mlx-server knows: {cause}; "
        "install a version that it does with: pip install 'mlx-lm==0.32.*'"
    )
