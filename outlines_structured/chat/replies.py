"""What a turn is read as: a whole reply, or the deltas of a stream."""

from __future__ import annotations

from dataclasses import InitVar, dataclass, field
from typing import Any, Literal, NamedTuple

from ..constraints import Constraint
from ..interface.values import value_of
from ..lazy import lazy
from .arguments import byte_backend


@dataclass(frozen=True)
class ToolCall:
    """`id` is the model's own where its format has one, and else a new one. Calls compare without it."""

    id: str = field(compare=False)
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    """An assistant's turn. A text that it lacks is None, and the others have no whitespace around them."""

    content: str | None
    reasoning: str | None
    tool_calls: list[ToolCall]
    answered: InitVar[tuple[Constraint, str] | None] = None
    """The constraint on the answer, and the text that fits it."""

    def __post_init__(self, answered: tuple[Constraint, str] | None) -> None:
        vars(self)["_answered"] = answered

    @lazy
    def answer(self) -> Any:
        """The content as the `answer` of the tools parses it. None without one, and in a turn with calls.

        Raises `GenerationError` if a validator of a Pydantic class objects.
        """
        if (answered := vars(self)["_answered"]) is None:
            return None
        constraint, text = answered
        return value_of(byte_backend(), constraint, text.encode(errors="replace"))

    def to_message(self) -> dict[str, Any]:
        """The turn as a message, to append to the conversation."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content or ""}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in self.tool_calls
            ]
        return message


class Delta(NamedTuple):
    """More of a turn. A "call" has the tool's name as its text, and comes before that call's "arguments"."""

    kind: Literal["reasoning", "content", "call", "arguments"]
    text: str
    index: int = 0  # type: ignore[assignment]
    """Which call it belongs to."""
    id: str = ""
    """Of a "call"."""
