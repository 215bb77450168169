"""mlx-lm's server has no hooks, so three of its functions are wrapped.

Each request has a thread of its own, and one generation thread serves them all. An exception in a batch ends
that thread for good. So a request's thread reads, renders and compiles, and sends along a `RequestProcessor`,
which never raises. Only the generation thread loads models, so the first request for one asks it for the
tokenizer.
"""

from __future__ import annotations

from functools import partial
from typing import Any

from .._interface import Host
from ._handler import Constraining
from ._models import Additions, Loaded
from ._request import RenderedTokenizer, ScopedToken

_MLX_LM = Host("mlx-lm", "Install a version that mlx-server knows: pip install 'mlx-lm==0.32.*'")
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
    for path, parameters in _INTERFACE.items():
        _MLX_LM.require_parameters(server.__name__, path, parameters.split())
    tokenize, make_processors = server.ResponseGenerator._tokenize, server._make_logits_processors

    def _tokenize(self: Any, tokenizer: Any, request: Any, args: Any) -> Any:
        """What is raised here goes back to the request's thread."""
        additions: Additions = args.additions
        loaded = Loaded(tokenizer, self.model_provider.processor is not None)
        if additions.wants_tokenizer:
            raise loaded
        if additions.processor:
            additions.processor.prepare(args.model.model, loaded)
        if additions.rendered:
            tokenizer = RenderedTokenizer(tokenizer, additions.rendered)
        prompt, segments, _, _, vision = tokenized = tokenize(self, tokenizer, request, args)
        if prompt:
            first = ScopedToken(prompt[0], additions.cache_scope)
            for tokens in (prompt, segments[0], *([vision.cache_key] if vision else [])):
                tokens[0] = first
        return tokenized

    def _make_logits_processors(args: Any) -> list[Any]:
        return [*make_processors(args), *filter(None, [args.additions.processor])]

    handler = type(
        "APIHandler", (Constraining, server.APIHandler), {"mlx_lm": server, "tool_format": tool_format}
    )
    server.ResponseGenerator._tokenize = _tokenize
    server._make_logits_processors = _make_logits_processors
    server._run_http_server = partial(server._run_http_server, handler_class=handler)
