"""Answers a constrained request, inside mlx-lm's own handler.

mlx-lm still reads the options, counts the tokens and writes the reply, but it is shown no text. It would take
markers out of a JSON string, and knows fewer formats of calls. The text is read here from the tokens instead.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from copy import copy, deepcopy
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ...chat import Delta
from ...chat.reader import ReplyReader
from ...errors import BackendError
from ...server.errors import ApiError, as_api_error
from ._models import Enforcer, Loaded, Model, model_named
from ._request import Wanted

if TYPE_CHECKING:
    _Handler = Any
else:
    _Handler = object


class _Refused(BaseException):
    """Passes through mlx-lm, which makes a 404 of every `Exception` before the first token."""


class Constraining(_Handler):  # type: ignore[misc]
    """Goes before `APIHandler` among the bases of a class. An instance serves one request."""

    mlx_lm: Any
    """The module of the server."""
    response_generator: Any
    _reader: ReplyReader | None = None

    def handle_completion(self, request: Any, stop_words: list[str]) -> None:
        try:
            self._wanted = Wanted(self.body, is_chat=request.request_type == "chat")
        except Exception as error:
            return self._send_error(error)
        if not self._wanted:
            super().handle_completion(request, stop_words)
            return None
        self._generator = self.response_generator
        self.response_generator = SimpleNamespace(cli_args=self._generator.cli_args, generate=self._generate)
        try:
            super().handle_completion(request, stop_words)
        except _Refused as refused:
            self._send_error(refused.args[0])
        except ConnectionError:
            raise
        except Exception as error:
            if self.stream:
                return self._send_event(as_api_error(error).body())
            self._headers_buffer.clear()  # of the 200, which has not been sent
            self._send_error(error)
        finally:
            self.response_generator = self._generator

    def generate_response(self, text: str, finish_reason: str | None, *args: Any, **options: Any) -> Any:
        """Under a constraint mlx-lm calls this once, for the whole reply or for the last chunk."""
        if self._reader is not None:
            reply = self._reader.reply
            if reply.tool_calls and finish_reason == "stop":
                finish_reason = "tool_calls"
            if not self.stream:
                text, options["reasoning_text"] = reply.content or "", reply.reasoning
                options["tool_calls"] = [
                    _call(call.id, call.name, json.dumps(call.arguments, ensure_ascii=False))
                    for call in reply.tool_calls
                ]
        response = super().generate_response(text, finish_reason, *args, **options)
        if self._reader is not None and options.get("top_tokens"):
            response["choices"][0]["logprobs"] = {"content": self._logprobs}
        return response

    def _generate(self, request: Any, args: Any, **options: Any) -> tuple[Any, Iterator[Any]]:
        model = self._model(request, args)
        try:
            variables = self._generator.cli_args.chat_template_args | (args.chat_template_kwargs or {})
            with self._wanted.blame():
                turn = self._wanted.bind(
                    request, model.tokenizer, variables, lambda: self._render(request, model, variables)
                )
                args.enforcer = Enforcer(turn.output()[0] or turn, model)
        except Exception as error:
            raise _Refused(error) from None
        context, responses = self._generator.generate(request, args, **options)
        context.text_sm, context.initial_state = self.mlx_lm.TextStateMachine(), "normal"
        self._logprobs: list[dict[str, Any]] = []
        self._reader = ReplyReader(model.backend.vocabulary, turn)
        return context, self._read(responses, args.enforcer, self._reader, model.tokenizer)

    def _model(self, request: Any, args: Any) -> Model:
        model = model_named(args.model.model)
        if model.tokenizer is None:
            question = copy(args)
            question.wants_tokenizer = True
            try:
                context, _ = self._generator.generate(replace(request, messages=[], tools=None), question)
            except Loaded as loaded:
                model.tokenizer = loaded.tokenizer
            else:
                context.stop()
                raise _Refused(BackendError("mlx-lm's server no longer calls _tokenize"))
        return model

    def _render(self, request: Any, model: Model, variables: dict[str, Any]) -> str:
        """The prompt as mlx-lm will render it, for its end says whether the model is thinking."""
        if not model.tokenizer.has_chat_template:
            return ""
        try:
            messages = deepcopy(request.messages)
            self.mlx_lm.process_message_content(messages, keep_images=True)
            prompt: str = model.tokenizer.apply_chat_template(
                messages, tools=request.tools, tokenize=False, add_generation_prompt=True, **variables
            )
        except Exception as error:  # a template is a program, and may raise anything at messages it dislikes
            raise ApiError(f"the chat template refuses the messages: {error}", "messages") from None
        return prompt

    def _read(
        self, responses: Iterator[Any], enforcer: Enforcer, reader: ReplyReader, tokenizer: Any
    ) -> Iterator[Any]:
        for response in responses:
            if enforcer.error is not None:
                raise enforcer.error
            if not enforcer.has_run:
                raise BackendError("mlx-lm's server no longer calls _make_logits_processors")
            reader.read(response.token)
            self._logprobs += [_logprob(response, tokenizer)] if response.top_tokens else []
            if response.finish_reason is not None:
                reader.close(cut=response.finish_reason == "length")
            for delta in reader.take_deltas() if self.stream else ():
                self._send_delta(delta)
            yield replace(response, text="")

    def _send_delta(self, delta: Delta) -> None:
        options: dict[str, Any] = {}
        if delta.kind == "reasoning":
            options["reasoning_text"] = delta.text
        elif delta.kind == "call":
            options["tool_calls"] = [{"index": delta.index, **_call(delta.id, delta.text, "")}]
        elif delta.kind == "arguments":
            options["tool_calls"] = [{"index": delta.index, "function": {"arguments": delta.text}}]
        self._send_event(super().generate_response("" if options else delta.text, None, **options))

    def _send_event(self, event: Any) -> None:
        self.wfile.write(f"data: {json.dumps(event)}\n\n".encode())
        self.wfile.flush()

    def _send_error(self, error: Exception) -> None:
        told = as_api_error(error)
        self._set_completion_headers(told.status)
        self.end_headers()
        self.wfile.write(json.dumps(told.body()).encode())


def _logprob(response: Any, tokenizer: Any) -> dict[str, Any]:
    """mlx-lm's own entry names any of the likeliest tokens as the chosen one, and lists forbidden ones."""
    allowed = (rival for rival in response.top_tokens if math.isfinite(rival["logprob"]))
    return {
        "id": response.token,
        "token": tokenizer.convert_ids_to_tokens([response.token])[0],
        "logprob": response.logprob,
        "top_logprobs": sorted(allowed, key=lambda rival: -rival["logprob"]),
    }


def _call(id_: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
