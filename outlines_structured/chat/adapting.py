"""Hands a chat template its input in the form that it needs, for the probes and the prompts alike.

The template of a model that sees often takes a content only as a list of parts, and it may do so for some
roles only. One that was written for tools may loop over them, even if there are none.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

from .messages import as_parts
from .templates import Message, Template

_WORD = "Zqshown"
_PRINTED_PART = re.compile(rf"""["']text["']: ?["']{_WORD}""")
_QUESTION = {"role": "user", "content": "?"}


class Needs(NamedTuple):
    parts: bool = False
    """Whether the user's content must be a list of parts."""
    tools: bool = False
    """Whether there must be a list of tools."""
    other_roles: tuple[str, ...] = ()
    """Those whose content must have the other form than the user's."""

    def met(self, template: Template) -> Template:
        """The same template, for normal messages."""

        def adapted(message: Message) -> Message:
            is_list = self.parts != (message["role"] in self.other_roles)
            return message | {"content": as_parts(message["content"] or "")} if is_list else message

        def render(
            messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None, prompt: bool
        ) -> str:
            return template.render(
                list(map(adapted, messages)), tools or ([] if self.tools else None), prompt
            )

        return template._replace(render=render)


def needs_of(template: Template) -> Needs:
    needs = needs_for_question(template) or Needs()
    for role in ("system", "assistant", "tool"):
        said = {"role": role, "content": _WORD}
        messages = [said, _QUESTION] if role == "system" else [_QUESTION, said, _QUESTION]
        other = needs._replace(other_roles=(*needs.other_roles, role))
        if not _shows(needs.met(template), messages) and _shows(other.met(template), messages):
            needs = other
    return needs


def needs_for_question(template: Template) -> Needs | None:
    """None if it shows a plain question in no form."""
    forms = (Needs(parts, tools) for parts, tools in product((False, True), repeat=2))
    return next((it for it in forms if _shows(it.met(template), [_QUESTION | {"content": _WORD}])), None)


def _shows(template: Template, messages: list[Message]) -> bool:
    """A list that is printed where a string was expected has the word too, but does not count."""
    try:
        text = template.render(messages, None, True)
    except Exception:  # a template is a program, and may raise anything
        return False
    return _WORD in text and not _PRINTED_PART.search(text)
