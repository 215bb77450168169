"""Answers a request, inside mlx-lm's own handler.

mlx-lm still reads the options, counts the tokens and writes the reply, but it is shown no text. It would make
control tokens of a message's words, take markers out of a JSON string, and know fewer formats of calls. So
the prompt is made here, and the reply is read here from the tokens. Only plain text completion is left to it.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from ...chat import Delta
from ...chat.reader import ReplyReader
from ...chat.turn import Turn
from ...errors import BackendError
from ...protocols.errors import as_api_error, blamed_on, log_warnings
from ._models import Additions, Loaded, RequestProcessor, ServedModel, model_named
from ._request import Rendered, read_request, with_own_markers

_NO_LIMIT = 1 << 30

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
    tool_format: str | None
    response_generator: Any
    _notes: tuple[str, ...] = ()
    _reader: ReplyReader | None = None
    _logprobs: list[dict[str, Any]]

    def validate_model_parameters(self) -> None:
        self.max_tokens: int = _NO_LIMIT if self.max_tokens == -1 else self.max_tokens
        super().validate_model_parameters()

    def handle_chat_completions(self) -> Any:
        """mlx-lm would fetch the URL of an image, so it is not shown the messages."""
        body = self.body
        self.body: dict[str, Any] = body | {"messages": []}
        try:
            return super().handle_chat_completions()
        finally:
            self.body = body

    def handle_completion(self, request: Any, stop_words: list[str]) -> None:
        variables = self.response_generator.cli_args.chat_template_args
        defaults = {"chat_template_kwargs": variables, "tool_format": self.tool_format}
        try:
            key = self.headers.get("Authorization", "")
            self._request = read_request(self.body, defaults, key, is_chat=request.request_type == "chat")
        except Exception as error:
            return self._send_error(error)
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
                return self._send_event(as_api_error(error).for_openai())
            self._headers_buffer.clear()  # of the 200, which has not been sent
            self._send_error(error)
        finally:
            self.response_generator = self._generator

    def generate_response(self, text: str, finish_reason: str | None, *args: Any, **options: Any) -> Any:
        """Since it is shown no text, mlx-lm calls this once, for the whole reply or for the last chunk."""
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
        return response | ({"notes": self._notes} if self._notes else {})

    def _generate(self, request: Any, args: Any, **options: Any) -> tuple[Any, Iterator[Any]]:
        asked = self._request
        args.additions = Additions(asked.cache_scope)
        if not (asked.options.chat or asked.constraint):
            return self._generator.generate(request, args, **options)  # type: ignore[no-any-return]
        model = self._model(request, args)
        if not (model.tokenizer.has_chat_template or asked.constraint or asked.tools.declared):
            request.messages = asked.prompts[0]  # it writes them out by the request's `role_mapping`
            return self._generator.generate(request, args, **options)  # type: ignore[no-any-return]
        try:
            turn, processor = self._prepare(request, args, model)
        except Exception as error:
            raise _Refused(error) from None
        args.stop_words = []  # they would cut reasoning and calls
        context, responses = self._generator.generate(request, args, **options)
        context.text_sm, context.initial_state = self.mlx_lm.TextStateMachine(), "normal"
        self._logprobs = []
        self._reader = ReplyReader(
            model.backend.vocabulary,
            turn,
            stops=asked.options.stop_texts,
            is_new_text=asked.options.chat and turn.begun is None,
            enforced=processor is not None,
        )
        return context, self._read(responses, processor, self._reader, model.tokenizer)

    def _prepare(self, request: Any, args: Any, model: ServedModel) -> tuple[Turn, RequestProcessor | None]:
        """Puts the prompt and the constraint where the generation thread finds them."""
        asked, rendered, processor = self._request, None, None
        [prompt] = asked.make_prompts(model.prompter, asked.answer())
        if prompt.messages is not None:
            prompt = with_own_markers(prompt, model.tokenizer)
            rendered = Rendered.of(prompt, asked, model.prompter)
            request.messages, request.tools = rendered.outline(prompt.messages or []), None
        else:
            request.prompt = prompt.text
        turn = prompt.turn
        if turn.budget is not None and turn.format.reasoning and turn.output()[0] is None:
            turn = replace(turn, tools=())  # only a mask can end the reasoning here
        if (constraint := turn.output()[0]) is not None:
            with blamed_on(asked.constraint.param if asked.constraint and not turn.tools else "tools"):
                processor = RequestProcessor(constraint, turn.begun or "", model)
            self._notes = processor.notes
            log_warnings(self._notes)
        args.additions = Additions(asked.cache_scope, rendered, processor)
        return turn, processor

    def _model(self, request: Any, args: Any) -> ServedModel:
        model = model_named(args.model.model)
        if model.tokenizer is None:
            question = copy(args)
            question.additions = Additions(None, wants_tokenizer=True)
            try:
                context, _ = self._generator.generate(replace(request, messages=[], tools=None), question)
            except Loaded as loaded:
                model.learn(loaded)
            else:
                context.stop()
                raise _Refused(BackendError("mlx-lm's server no longer calls _tokenize"))
        return model

    def _read(
        self,
        responses: Iterator[Any],
        processor: RequestProcessor | None,
        reader: ReplyReader,
        tokenizer: Any,
    ) -> Iterator[Any]:
        for response in responses:
            if processor and processor.error is not None:
                raise processor.error
            if processor and not processor.has_run:
                raise BackendError("mlx-lm's server no longer calls _make_logits_processors")
            reader.read(response.token)
            self._logprobs += [_logprob(response, tokenizer)] if response.top_tokens else []
            finish_reason = "stop" if reader.stop_text else response.finish_reason
            if finish_reason is not None:
                reader.close(cut=finish_reason == "length" or bool(reader.stop_text))
            for delta in reader.take_deltas() if self.stream else ():
                self._send_delta(delta)
            yield replace(response, text="", finish_reason=finish_reason)
            if reader.stop_text:
                return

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
        self.wfile.write(json.dumps(told.for_openai()).encode())


def _logprob(response: Any, tokenizer: Any) -> dict[str, Any]:
    """mlx-lm's own entry names any of the likeliest tokens as the chosen one, and lists forbidden ones."""
    allowed = (it for it in response.top_tokens if math.isfinite(it["logprob"]))
    return {
        "id": response.token,
        "token": tokenizer.convert_ids_to_tokens([response.token])[0],
        "logprob": response.logprob,
        "top_logprobs": sorted(allowed, key=lambda it: -it["logprob"]),
    }


def _call(id_: str, name: str, arguments: str) -> dict[str, Any]:
    return {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
