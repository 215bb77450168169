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
from ._models import Additions, Loaded
from ._request import RenderedTokenizer, ScopedToken

# The parameters or fields that are relied on.
_INTERFACE = {
    "main": "",
    "_run_http_server": "host port response_generator handler_class",
    "_make_logits_processors": "args",
    "ResponseGenerator._tokenize": "self tokenizer request args",
    "ResponseGenerator.generate": "self request generation_args",
    "APIHandler.validate_model_parameters": "self",
    "APIHandler.handle_chat_completions": "self",
    "APIHandler.handle_completion": "self request stop_words",
    "APIHandler.generate_response": "self text finish_reason tool_calls reasoning_text",
    "APIHandler._set_completion_headers": "self status_code",
    "CompletionRequest": "request_type prompt messages tools",
    "GenerationArguments": "model stop_words",
    "GenerationContext": "text_sm initial_state",
    "Response": "text token logprob finish_reason top_tokens",
    "Vision": "cache_key",
    "TextStateMachine": "",
}


def install(server: Any, tool_format: str | None) -> None:
    """`server` is the module `mlx_lm.server`. It is left as it was if its interface is not the known one."""
    _check_interface(server)
    tokenize, make_processors = server.ResponseGenerator._tokenize, server._make_logits_processors

    def _tokenize(self: Any, tokenizer: Any, request: Any, args: Any) -> Any:
        """What is raised here goes back to the request's thread."""
        additions: Additions = args.additions
        loaded = Loaded(tokenizer, self.model_provider.processor is not None)
        if additions.wants_tokenizer:
            raise loaded
        if additions.enforcer:
            additions.enforcer.prepare(args.model.model, loaded)
        if additions.rendered:
            tokenizer = RenderedTokenizer(tokenizer, additions.rendered)
        prompt, segments, _, _, vision = tokenized = tokenize(self, tokenizer, request, args)
        if prompt:
            first = ScopedToken(prompt[0], additions.cache_scope)
            for tokens in (prompt, segments[0], *([vision.cache_key] if vision else [])):
                tokens[0] = first
        return tokenized

    def _make_logits_processors(args: Any) -> list[Any]:
        return [*make_processors(args), *filter(None, [args.additions.enforcer])]

    handler = type(
        "APIHandler", (Constraining, server.APIHandler), {"mlx_lm": server, "tool_format": tool_format}
    )
    server.ResponseGenerator._tokenize = _tokenize
    server._make_logits_processors = _make_logits_processors
    server._run_http_server = partial(server._run_http_server, handler_class=handler)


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
