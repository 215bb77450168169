"""From the body of a request to its constraint, as the turn that follows its prompt."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...chat.binding import frame_of
from ...chat.formats import thinking_format
from ...chat.turn import Turn
from ...errors import ConstraintError
from ...server.bodies import ChatBody, read_body
from ...server.errors import ApiError
from ...server.formats import find_format, refusal
from ...server.tools import find_tools

_FORMAT_FIELDS = ("response_format", "structured_outputs", "grammar", "json_schema")
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")


class Wanted:
    """What a request asks for. It is false if that is nothing. Whatever is wrong raises `ApiError`."""

    def __init__(self, body: Mapping[str, Any], *, is_chat: bool) -> None:
        fields = _FORMAT_FIELDS + _TOOL_FIELDS if is_chat else _FORMAT_FIELDS
        given = {name: body[name] for name in fields if body.get(name) is not None}
        # The other fields, and the messages, are for mlx-lm to judge.
        read = read_body(ChatBody, given | {"messages": [{"role": "user", "content": ""}]})
        format, toolset = find_format(read), find_tools(read)
        if toolset and toolset.custom_names:
            raise ApiError("this server takes only tools of the type function", "tools")
        self._param = format.param if format else "tools"
        with self.blame():
            self._answer = format.build() if format else None
            self._param = "tools" if toolset else self._param
            self._tools = toolset.build(self._answer) if toolset else None
        if self and body.get("stop"):
            raise ApiError("stop would cut off a text that must fit a format or tools; leave it out", "stop")

    def __bool__(self) -> bool:
        return self._answer is not None or self._tools is not None

    @contextmanager
    def blame(self) -> Iterator[None]:
        try:
            yield
        except ConstraintError as error:
            raise refusal(self._param, error) from None

    def bind(
        self, request: Any, tokenizer: Any, options: Mapping[str, Any], render: Callable[[], str]
    ) -> Turn:
        """`render` gives the prompt. The messages are told of the tools if the template omits them."""
        if self._tools is not None:
            request.messages, request.tools = self._tools._conversation(tokenizer, request.messages, options)
            return self._tools._after(tokenizer, render(), options).turn
        if request.request_type != "chat":
            return Turn(answer=self._answer)
        frame = frame_of(tokenizer, options)
        if frame.reasoning is None and tokenizer.has_thinking:  # mlx-lm has found markers among the tokens
            frame = thinking_format(tokenizer.think_start, tokenizer.think_end)
        return Turn(frame.after(render()), answer=self._answer)
