"""Runs a chat template on normal messages, so that it shows all of them, and all of the tools."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from ..errors import RequestError
from .binding import Abilities
from .declarations import Tool
from .escaping import Escaper, unescape
from .fitting import Rewrite, fit
from .formats import PLAIN, Format
from .listing import Listed, list_tools, with_tools_as_text
from .messages import REASONING
from .named import FALLBACK, NAMED
from .templates import Message, Template
from .turn import Turn

_QUESTION = "Zqquestion"
_CUT = "Zqcut8d41c7"
"""Marks where a begun answer ends, in a text that goes on to close the turn."""


def _render_plainly(messages: Sequence[Message], tools: object, prompt: bool) -> str:
    if len(messages) == 1:
        return str(messages[0]["content"])
    return (
        "".join(f"{message['role'].title()}: {message['content']}\n" for message in messages) + "Assistant:"
    )


NO_TEMPLATE = Template(_render_plainly, "", ())


class Renderer:
    """One template with its variables.

    Args:
        turn: The one that is to follow.
        found: What the template does about tools, if the conversation has any.
        format_name: Of the tool format, if the caller named one.
    """

    def __init__(
        self,
        template: Template,
        escaper: Escaper,
        turn: Turn,
        found: Abilities | None,
        format_name: str | None,
    ) -> None:
        own = found if found and format_name != FALLBACK else Abilities(False, None)
        self._template = template
        self._escaper = escaper
        self._turn = turn
        self._writer = NAMED[format_name or FALLBACK]
        self._lists_tools = own.lists_tools
        self._has_format = own.format is not None
        self._format = own.format or replace(PLAIN, reasoning=turn.format.reasoning)
        self._writes_calls = format_name is not None and own.format is None

    def render(self, messages: list[Message]) -> str:
        """The text, with the escaper's breaks. If the turn is begun, it ends inside the last message."""
        messages = self._escaper.escape(messages)
        tools, goes_on = self._turn.tools or (), self._turn.begun is not None
        listed = self._escaper.escape(self._list(tools))
        if self._turn.allowed and not listed:
            functions = self._escaper.escape([tool.function() for tool in tools])
            messages = with_tools_as_text(messages, functions, None if self._has_format else self._writer)

        def run(messages: list[Message], listed: list[Listed] | None) -> str:
            if not goes_on:
                return self._run(messages, listed, prompt=True)
            last = messages[-1] | {"content": messages[-1]["content"] + _CUT}
            return self._run([*messages[:-1], last], listed, prompt=False).rpartition(_CUT)[0]

        def trial(messages: list[Message]) -> str:
            """Whether a template lists the tools can depend on the messages, as on a system message."""
            if not listed:
                return run(messages, None)
            first = listed[0] | {"function": listed[0]["function"] | {"description": _QUESTION}}
            if _QUESTION not in (text := run(messages, [first, *listed[1:]])):
                raise RequestError("it leaves the tools out")
            return text

        always = [Rewrite.CALLS_AS_TEXT] if self._writes_calls else []
        fitted = fit(messages, trial, self._writer, always=always, never=[Rewrite.END_WITH_USER] * goes_on)
        try:
            return run(fitted, listed)
        except Exception as error:  # a template is a program, and may raise anything at messages it dislikes
            cause = unescape(str(error))
            raise RequestError(
                f"the model's chat template refuses the messages: {cause}", "messages"
            ) from error

    def _list(self, tools: Sequence[Tool]) -> list[Listed] | None:
        if not (tools and self._lists_tools):
            return None
        question = [{"role": "user", "content": _QUESTION}]
        return list_tools(tools, lambda listed: self._run(question, listed, prompt=True))

    def _run(self, messages: list[Message], listed: list[Listed] | None, *, prompt: bool) -> str:
        return self._template.render(_spelled(messages, self._format), listed, prompt)


def _spelled(messages: list[Message], format: Format) -> list[Message]:
    """With reasoning, ids and arguments as the template of this format takes them."""
    ids: dict[str, str] = {}
    numbers = count()

    def call(given: Mapping[str, Any]) -> Message:
        id_, function = given["id"], given["function"]
        if format.ids == "named":
            id_ = f"functions.{function['name']}:{next(numbers)}"
        elif format.ids == "nine" and not re.fullmatch("[A-Za-z0-9]{9}", id_):
            id_ = hashlib.sha256(id_.encode(errors="replace")).hexdigest()[:9]
        ids[given["id"]] = id_
        if format.arguments_as_text:
            function = function | {"arguments": json.dumps(function["arguments"], ensure_ascii=False)}
        return {**given, "id": id_, "function": function}

    spelled = [dict(message) for message in messages]
    for message in spelled:
        if format.reasoning and REASONING in message:
            message[format.reasoning.key] = message[REASONING]
        if "tool_calls" in message:
            message["tool_calls"] = list(map(call, message["tool_calls"]))
            message["content"] = message["content"] or format.no_content
        if "tool_call_id" in message:
            message["tool_call_id"] = ids.get(str(message["tool_call_id"]), message["tool_call_id"])
    return spelled
