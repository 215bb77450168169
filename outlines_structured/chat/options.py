"""The options that shape a prompt, and their checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import RequestError
from .effort import BUDGETS, Effort
from .named import NAMED

# Arguments of `apply_chat_template` itself. With `chat_template`, a request could run a program of its own.
_NOT_FOR_TEMPLATES = {
    *("conversation", "messages", "chat_template", "add_generation_prompt", "continue_final_message"),
    *("tokenize", "padding", "truncation", "max_length", "tokenizer_kwargs", "sanitize_control_tokens"),
    *("return_tensors", "return_dict", "return_assistant_tokens_mask"),
}


@dataclass(frozen=True, kw_only=True)
class PromptOptions:
    """See docs/generation.md for the meaning of each."""

    chat: bool = True
    system: str | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None
    show_constraint: bool = False
    continue_final_message: bool = False
    reasoning_effort: Effort | None = None
    max_reasoning_tokens: int | None = None
    start_after: str | None = None
    tool_format: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.system, str | None):
            raise RequestError(f"system must be a string, not {self.system!r:.60}", "system")
        if self.start_after is not None and not is_text(self.start_after):
            raise RequestError("start_after must be a non-empty string", "start_after")
        name, budget = "max_reasoning_tokens", self.max_reasoning_tokens
        if budget is not None and not (type(budget) is int and 0 <= budget < 1 << 31):
            raise RequestError(f"{name} must be an integer from 0 up, not {budget!r}", name)
        for name, known in (("reasoning_effort", BUDGETS), ("tool_format", NAMED)):
            if (value := getattr(self, name)) not in (None, *known):
                raise RequestError(f"{name} must be one of {', '.join(known)}, not {value!r:.60}", name)
        name, given = "chat_template_kwargs", self.chat_template_kwargs
        if not isinstance(given, Mapping | None) or not all(isinstance(key, str) for key in given or ()):
            raise RequestError(f"{name} must map names to values", name)
        for key in _NOT_FOR_TEMPLATES.intersection(given or ()):
            raise RequestError(f"{name} holds the template's variables, and cannot set {key!r}", name)

    @property
    def reasoning_budget(self) -> int | None:
        """The most tokens that the reasoning may take."""
        if self.max_reasoning_tokens is None and self.reasoning_effort is not None:
            return BUDGETS[self.reasoning_effort]
        return self.max_reasoning_tokens


def is_text(value: object) -> bool:
    return isinstance(value, str) and value != "" and is_encodable(value)


def is_encodable(text: str) -> bool:
    """False for a text with a lone surrogate, which JSON can carry and UTF-8 cannot."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True
