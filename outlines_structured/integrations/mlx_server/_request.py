"""From the body of a request to its constraint, and to the parser of what is written under that."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ...chat.binding import abilities
from ...chat.formats import Format, Link, Reasoning, Stage
from ...chat.grammar import turn_constraint
from ...chat.parsing import ReplyParser
from ...chat.turn import turn_for
from ...constraints import Constraint
from ...errors import ConstraintError
from ...server.bodies import ChatBody, read_body
from ...server.errors import ApiError
from ...server.formats import find_format, refusal
from ...server.tools import find_tools

_FORMAT_FIELDS = ("response_format", "structured_outputs", "grammar", "json_schema")
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_ANSWER_LINKS = (Link(Stage.START, "", Stage.CONTENT), Link(Stage.CONTENT, "", Stage.END))
_PLAIN = Format(_ANSWER_LINKS, (), None)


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
    ) -> tuple[Constraint, ReplyParser]:
        """`render` gives the prompt. The messages are told of the tools if the template omits them."""
        if self._tools is not None:
            request.messages, request.tools = self._tools._conversation(tokenizer, request.messages, options)
            tools = self._tools._after(tokenizer, render(), options)
            return tools, tools.parser()
        assert self._answer is not None
        format = _thinking_format(tokenizer, options) if request.request_type == "chat" else None
        if format is None:
            return self._answer, ReplyParser(turn_for(_PLAIN, (), True), {})
        turn = turn_for(format.after(render()), (), True)
        whole = turn_constraint(turn, (), required=False, parallel=False, answer=self._answer, reasoning=None)
        return whole, ReplyParser(turn, {})


def _thinking_format(tokenizer: Any, options: Mapping[str, Any]) -> Format | None:
    """The template's own if it shows reasoning, and else one made of the markers that mlx-lm has found."""
    learned = abilities(tokenizer, options).format
    if learned and learned.reasoning:
        return learned
    if not tokenizer.has_thinking:
        return None
    start, end = tokenizer.think_start, tokenizer.think_end
    closers = (Link(Stage.REASONING, end + space, Stage.CONTENT) for space in ("", "\n", "\n\n"))
    links = (*_ANSWER_LINKS, Link(Stage.START, start, Stage.REASONING), *closers)
    return Format(links, (), None, Reasoning(start, end))
