"""From the body of a request to its prompt, and that prompt in the form in which mlx-lm takes it."""

from __future__ import annotations

import secrets
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any, Self

from ...chat.formats import thinking_format
from ...chat.messages import as_parts
from ...chat.prompts import Prompt, Prompter
from ...errors import RequestError
from ...protocols.errors import ApiError
from ...protocols.openai.chat_body import ChatBody, CompletionBody
from ...protocols.request import Request

_FIELDS = {
    *("response_format", "structured_outputs", "grammar", "json_schema", "stop", "show_constraint"),
    *("prompt_cache_key", "cache_salt", "user", "safety_identifier", "cache_prompt"),
}
_CHAT_FIELDS = _FIELDS | {
    *("tools", "tool_choice", "parallel_tool_calls", "tool_format", "chat_template_kwargs", "system"),
    *("reasoning", "reasoning_effort", "max_reasoning_tokens", "enable_thinking"),
    *("continue_final_message", "add_generation_prompt"),
}


def read_request(body: Mapping[str, Any], defaults: Mapping[str, Any], key: str, *, is_chat: bool) -> Request:
    """The other fields are for mlx-lm to judge, and a message may have any, as it may there."""
    given = {name: body[name] for name in (_CHAT_FIELDS if is_chat else _FIELDS) if name in body}
    if is_chat:
        request = ChatBody.read(given | {"messages": [{"role": "user"}]}).request(defaults, (key,))
    else:
        request = CompletionBody.read(given | {"prompt": ""}).request(defaults, (key,))
    if any(tool.is_custom for tool in request.tools.declared):
        raise ApiError("this server takes only tools of the type function", "tools")
    if request.constraint and request.options.stop_texts:
        raise ApiError("stop would cut off a text that must fit a format; leave it out", "stop")
    if not (is_chat or isinstance(body.get("prompt"), str)):
        raise ApiError("prompt must be a string", "prompt")
    return replace(request, prompts=[body.get("messages" if is_chat else "prompt")])


def with_own_markers(prompt: Prompt, tokenizer: Any) -> Prompt:
    """mlx-lm finds the markers of reasoning among the tokens, also where the template never shows them."""
    turn = prompt.turn
    if turn.format.reasoning or turn.tools is not None or not tokenizer.has_thinking:
        return prompt
    format = thinking_format(tokenizer.think_start, tokenizer.think_end).after(prompt.text)
    return replace(prompt, turn=replace(turn, format=format))


@dataclass(frozen=True)
class Rendered:
    """Stands in for the chat template when mlx-lm tokenizes. A distributed server pickles it."""

    text: str
    ids: list[int]
    system_ids: list[int]
    """They begin as `ids` do for as long as the system's part lasts, at whose end mlx-lm saves its cache."""

    @classmethod
    def of(cls, prompt: Prompt, request: Request, prompter: Prompter) -> Self:
        system_ids: list[int] = []
        if system := list(takewhile(lambda it: it["role"] == "system", prompt.messages or ())):
            options = replace(request.options, continue_final_message=False, show_constraint=False)
            opening = replace(request, prompts=[[*system, {"role": "user", "content": ""}]], options=options)
            with suppress(RequestError):
                system_ids = opening.make_prompts(prompter, None)[0].ids
        return cls(prompt.text, prompt.ids, system_ids)

    def outline(self, messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """All that mlx-lm still needs of the messages: the images, and the first and the last role."""
        images = [it for message in messages for it in as_parts(message["content"]) if "image" in it]
        system = [{"role": "system", "content": ""}] if self.system_ids else []
        return [*system, {"role": "user", "content": images}, {"role": messages[-1]["role"], "content": ""}]


class RenderedTokenizer:
    """mlx-lm's tokenizer, whose template gives a prompt that has been made already."""

    has_chat_template = True

    def __init__(self, tokenizer: Any, rendered: Rendered) -> None:
        self._tokenizer = tokenizer
        self._rendered = rendered

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tokenizer, name)

    def apply_chat_template(self, _: Any, *, add_generation_prompt: bool, tokenize: bool, **__: Any) -> Any:
        if not tokenize:
            return self._rendered.text
        return list(self._rendered.ids if add_generation_prompt else self._rendered.system_ids)


class ScopedToken(int):
    """The first token of a prompt. It equals only that of the same scope.

    mlx-lm's prompt cache is a tree of dicts with tokens as keys, so each scope gets a branch of its own.
    """

    scope: Hashable

    def __new__(cls, token: int, scope: Hashable | None = None) -> Self:
        made = super().__new__(cls, token)
        made.scope = secrets.token_hex() if scope is None else scope
        return made

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScopedToken) and (int(self), self.scope) == (int(other), other.scope)

    def __hash__(self) -> int:
        return hash((int(self), self.scope))
