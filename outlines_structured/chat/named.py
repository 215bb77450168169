"""Formats by name. Each writes an assistant's message, and is learned like any template."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from .templates import Message, Template

FALLBACK = "fallback"
"""The format of a model whose template knows no tools."""


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _tags(arguments: Mapping[str, Any], pattern: str) -> str:
    return "".join(
        pattern.format(key, it if isinstance(it, str) else _json(it)) for key, it in arguments.items()
    )


def _gemma(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_gemma(one)}" for key, one in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_gemma, value))}]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else _json(value)


class Named(NamedTuple):
    call: Callable[[str, Mapping[str, Any]], str]
    separator: str | None = "\n"
    """None if a turn has one call."""
    calls: str = "{}"
    content: str = "{}"
    reasoning: str = "<think>\n{}\n</think>\n\n"
    preamble: bool = True

    def write(self, content: str, calls: Sequence[Mapping[str, Any]]) -> str:
        written = [self.call(call["function"]["name"], call["function"]["arguments"]) for call in calls]
        if not written:
            return self.content.format(content)
        text = self.calls.format(
            (self.separator or "").join(written if self.separator is not None else written[:1])
        )
        return f"{content}\n{text}" if content and self.preamble else text

    def template(self, name: str) -> Template:
        def render(messages: Sequence[Message], tools: Any, prompt: bool) -> str:
            text = str(messages[0]["content"])
            for message in messages[1:2]:
                thought = message.get("reasoning_content")
                text += self.reasoning.format(thought) if thought else ""
                text += self.write(message["content"] or "", message.get("tool_calls", ()))
            return text

        return Template(render, "", (name,))


_HERMES = Named(
    lambda name, values: f"<tool_call>\n{_json({'name': name, 'arguments': values})}\n</tool_call>"
)
NAMED = {
    FALLBACK: _HERMES,
    "hermes": _HERMES,
    "qwen3_coder": Named(
        lambda name, values: (
            f"<tool_call>\n<function={name}>\n"
            + _tags(values, "<parameter={}>\n{}\n</parameter>\n")
            + "</function>\n</tool_call>"
        )
    ),
    "glm": Named(
        lambda name, values: (
            f"<tool_call>{name}{_tags(values, '<arg_key>{}</arg_key><arg_value>{}</arg_value>')}</tool_call>"
        ),
        "",
    ),
    "llama3": Named(lambda name, values: _json({"name": name, "parameters": values}), None, preamble=False),
    "pythonic": Named(
        lambda name, values: f"{name}({', '.join(f'{key}={one!r}' for key, one in values.items())})",
        ", ",
        "[{}]",
        preamble=False,
    ),
    "mistral": Named(
        lambda name, values: f"[TOOL_CALLS]{name}[ARGS]{_json(values)}", "", reasoning="[THINK]{}[/THINK]"
    ),
    "deepseek": Named(
        lambda name, values: f"<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{_json(values)}<｜tool▁call▁end｜>",
        "",
        "<｜tool▁calls▁begin｜>{}<｜tool▁calls▁end｜>",
    ),
    "gemma4": Named(
        lambda name, values: f"<|tool_call>call:{name}{_gemma(values)}<tool_call|>",
        "",
        reasoning="<|channel>thought\n{}\n<channel|>",
    ),
    "harmony": Named(
        lambda name, values: f" to=functions.{name}<|channel|>commentary json<|message|>{_json(values)}",
        None,
        content="<|channel|>final<|message|>{}",
        reasoning="<|channel|>analysis<|message|>{}<|end|><|start|>assistant",
        preamble=False,
    ),
}
