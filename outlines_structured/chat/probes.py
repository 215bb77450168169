"""Conversations whose every part is a word that no template holds, and the text of their last turn."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from .formats import MARKER
from .templates import Message, Template

USER, LATER, CONTENT, THOUGHT = "Zquser", "Zqlater", "Zqcontent", "Zqthought"
NAMES = ("zqfirst", "zqsecond", "zqthird")
IDS = ("Zqid7Aaaa", "Zqid7Bbbb", "Zqid7Cccc")
KEYS = ("zqkeya", "zqkeyb")
WORDS = ("Zqworda", "Zqwordb")
NUMBERS = (73519, 86243)
_DESCRIPTION = "Zqdescription"
_PIECE = re.compile(rf"{MARKER.pattern}|\w+|.", re.DOTALL)
_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class MessageForm(NamedTuple):
    """How a template has to be handed a message with calls."""

    as_text: bool = False
    no_content: str | None = ""
    ids: Literal["any", "named"] = "any"
    followed: bool = False
    """Whether it shows the calls only in a message that is not the last."""
    has_tools: bool = True


class Prober:
    def __init__(self, template: Template, form: MessageForm) -> None:
        self.template = template
        self.form = form
        self.error = ""
        """What the template last raised."""

    def tail(self, messages: Sequence[Message], *, prompt: bool = False, tools: Any = None) -> str | None:
        """What the template writes after the user's words. None if it raises."""
        try:
            text = self.template.render(
                [{"role": "user", "content": USER}, *messages],
                (tools or listed({})) if self.form.has_tools else None,
                prompt,
            )
        except Exception as error:  # a template is a program, and may raise anything
            self.error = f"{type(error).__name__}: {error}"
            return None
        return text.rpartition(USER)[2].rpartition(_DESCRIPTION)[2]  # some list the tools after them

    def turn(
        self,
        calls: Sequence[Mapping[str, Any]] = (),
        content: str | None = "",
        ids: Sequence[str] = IDS,
        **fields: Any,
    ) -> str | None:
        """The tail of a conversation in which the assistant makes calls with these arguments."""
        form = self.form
        message = {"role": "assistant", "content": content or form.no_content, **fields}
        later: list[Message] = [{"role": "user", "content": LATER}]
        if content is None:
            message["content"] = None
        if calls:
            if form.ids == "named":
                ids = [f"functions.{name}:{index}" for index, name in enumerate(NAMES)]
            message["tool_calls"] = [
                {
                    "id": id_,
                    "type": "function",
                    "function": {"name": name, "arguments": json.dumps(values) if form.as_text else values},
                }
                for id_, name, values in zip(ids, NAMES, calls, strict=False)
            ]
            later = [{"role": "tool", "content": LATER, "tool_call_id": ids[0], "name": NAMES[0]}]
        text = self.tail(
            [message, *(later if form.followed else ())], tools=listed(calls[0] if calls else {})
        )
        return text and text.partition(LATER)[0]


def listed(arguments: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The probes' tools, with parameters that these arguments fit."""
    kinds = dict.fromkeys(KEYS, "string") | {
        key: _KINDS.get(type(it), "string") for key, it in arguments.items()
    }
    properties = {
        key: {"type": kind, "description": _DESCRIPTION}
        | ({"items": {"type": "string"}} if kind == "array" else {})
        for key, kind in kinds.items()
    }
    parameters = {"type": "object", "properties": properties, "required": []}
    return [
        {
            "type": "function",
            "function": {"name": name, "description": _DESCRIPTION, "parameters": parameters},
        }
        for name in NAMES
    ]


def common_start(*texts: str) -> str:
    """What all the texts begin with, up to the last marker or word that they share whole."""
    return "".join(_common([_PIECE.findall(text) for text in texts]))


def common_end(*texts: str) -> str:
    return "".join(reversed(_common([_PIECE.findall(text)[::-1] for text in texts])))


def _common(lists: list[list[str]]) -> list[str]:
    rows = zip(*lists, strict=False)
    differing = (at for at, row in enumerate(rows) if len(set(row)) > 1)
    return lists[0][: next(differing, min(map(len, lists)))]
