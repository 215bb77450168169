"""How a model writes its turn, as data. The grammar and the parser are both made from this.

A turn is a path from START to END. It passes through free texts (reasoning, content) and calls, and each
step from one to the next is a *link*: a literal text. Qwen3's are, among others:

    START     --  <think>                               -->  REASONING
    REASONING --  </think>\\n\\n<tool_call>\\n{"name": "  -->  a call
    a call    --  }\\n</tool_call>                       -->  END

A call is a *shape*: the slots for its name, arguments, id and index, and the literals between these. What
comes before its first slot and after its last one belongs to the links.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Literal, NamedTuple, TypeAlias

from ..constraints.arguments import ArgumentStyle

MARKER = re.compile(r"<[^<>\s][^<>\n]{0,60}>|\[/?[A-Z][A-Z_ ]{2,40}\]")
"""What looks like a control token. Whether it is one is for the vocabulary to say."""


class Stage(Enum):
    START = auto()
    REASONING = auto()
    PREAMBLE = auto()
    """Content before calls."""
    CONTENT = auto()
    """Content in a turn without calls."""
    AFTERWORD = auto()
    """Content after calls."""
    END = auto()


class Slot(Enum):
    """Each value is a private-use character, which stands for the slot while a format is learned."""

    NAME = "\ue000"
    ARGUMENTS = "\ue001"
    ID = "\ue002"
    INDEX = "\ue003"


Shape: TypeAlias = tuple[Slot | tuple[str, ...], ...]
"""Slots, and between each two the literals of which one is written."""
State: TypeAlias = Stage | int
"""A number is a call, by the index of its shape."""


class Link(NamedTuple):
    source: State
    text: str
    target: State
    is_lapse: bool = False
    """Whether it lacks the marker that opens a call, which the template has and a model may forget."""


class Reasoning(NamedTuple):
    opener: str
    closer: str
    key: str = "reasoning_content"
    """Where the template looks for it in a message."""


@dataclass(frozen=True)
class Format:
    links: tuple[Link, ...]
    shapes: tuple[Shape, ...]
    style: ArgumentStyle | None
    """None for JSON."""
    reasoning: Reasoning | None = None
    prompted: Literal["nothing", "opened", "closed"] = "nothing"
    """What the prompt has done about the reasoning."""
    ids: Literal["any", "nine", "named"] = "any"
    """What the template takes for an id: anything, nine letters and digits, or `functions.NAME:INDEX`."""
    arguments_as_text: bool = False
    """Whether the template wants the arguments of earlier calls as JSON text."""
    no_content: str | None = ""
    """What the template wants as the content of a message that has only calls."""

    def after(self, prompt: str) -> Format:
        """The format of what follows this very prompt."""
        if self.reasoning is None:
            return self
        end = prompt.rstrip()
        if end.endswith(self.reasoning.opener):
            return replace(self, prompted="opened")
        return replace(self, prompted="closed" if end.endswith(self.reasoning.closer) else "nothing")

    def open_links(self) -> list[Link]:
        """The links that the prompt has left to take."""
        if self.reasoning is None or self.prompted == "nothing":
            return list(self.links)
        later = [link for link in self.links if link.source is not Stage.START]
        if self.prompted == "opened":
            return [Link(Stage.START, "", Stage.REASONING), *later]
        markers = self.reasoning.opener, self.reasoning.closer
        first = [link for link in self.links if link.source is Stage.START]
        return [*(link for link in first if not link.text.lstrip().startswith(markers)), *later]

    @property
    def may_begin_with_content(self) -> bool:
        """Whether nothing has to be written before it."""
        first = (link for link in self.open_links() if link.source is Stage.START)
        return any(link.target is Stage.CONTENT and not link.text.strip() for link in first)

    def slot_pattern(self, slot: Slot) -> str:
        """The regex of an id or an index."""
        if slot is Slot.INDEX:
            return "[0-9]{1,4}"
        return "[A-Za-z0-9]{9}" if self.ids == "nine" else r"[A-Za-z0-9_.:\-]{1,64}"


PLAIN = Format((Link(Stage.START, "", Stage.CONTENT), Link(Stage.CONTENT, "", Stage.END)), (), None)
"""A turn that is its content and nothing else."""


def thinking_format(opener: str, closer: str) -> Format:
    """A plain turn that may begin with reasoning between two markers."""
    links = Link(Stage.START, opener, Stage.REASONING), Link(Stage.REASONING, f"{closer}\n\n", Stage.CONTENT)
    return Format((*PLAIN.links, *links), (), None, Reasoning(opener, closer))


class FormatError(Exception):
    """Why a template cannot be explained."""


def trigger(text: str) -> str:
    """The start of a link, by which it is told from free text: up to the end of its first marker."""
    found = MARKER.search(text)
    return text[: found.end()] if found else text
