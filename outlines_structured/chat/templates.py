"""A model's chat template, as a function from messages to text."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from ..errors import ConstraintError

Message: TypeAlias = dict[str, Any]
Render: TypeAlias = Callable[[Sequence[Message], Sequence[Mapping[str, Any]] | None, bool], str]
"""Takes messages, tools and whether to add the generation prompt. It may raise anything."""


class Template(NamedTuple):
    render: Render
    source: str
    key: tuple[Any, ...]
    """Equal for templates that render alike."""
    end: str = ""
    """The name of the end-of-sequence token."""


def template_of(tokenizer: Any, options: Mapping[str, Any]) -> Template | None:
    """`options` are variables for the template. None if the tokenizer has no template."""
    options_key = json.dumps(options, sort_keys=True, default=repr) if options else ""
    if hasattr(tokenizer, "apply_chat_template"):
        return _of_tokenizer(tokenizer, options, options_key)
    if isinstance(getattr(tokenizer, "metadata", None), Mapping) and hasattr(tokenizer, "token_eos"):
        return _of_llama(tokenizer, options, options_key)
    if hasattr(getattr(tokenizer, "tokenizer", None), "apply_chat_template"):
        return _of_tokenizer(tokenizer.tokenizer, options, options_key)
    raise ConstraintError(
        "format must be a tokenizer of transformers or mlx-lm, a Llama of llama.cpp or the name of a format, "
        f"not {type(tokenizer).__name__}"
    )


def _of_tokenizer(tokenizer: Any, options: Mapping[str, Any], options_key: str) -> Template | None:
    source = getattr(tokenizer, "chat_template", None)
    # Mistral's tokenizers and some of mlx-lm's have code in the place of a template.
    in_code = type(tokenizer).__name__.startswith("MistralCommon") or getattr(
        tokenizer, "has_chat_template", False
    )
    if not source and not in_code:
        return None

    def render(messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None, prompt: bool) -> str:
        given = {**options, "tools": tools} if tools else options
        return str(
            tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompt, **given)
        )

    source = "\n".join(source.values()) if isinstance(source, Mapping) else source or ""
    end = str(getattr(tokenizer, "eos_token", None) or "")
    origin = source or getattr(tokenizer, "name_or_path", None) or id(tokenizer)
    return Template(render, source, (type(tokenizer), origin, end, options_key), end)


def _of_llama(llama: Any, options: Mapping[str, Any], options_key: str) -> Template | None:
    metadata = llama.metadata
    source = metadata.get("tokenizer.chat_template.tool_use") or metadata.get("tokenizer.chat_template")
    if not source:
        return None
    start, end = (
        llama.detokenize([id_], special=True).decode(errors="replace") if id_ >= 0 else ""
        for id_ in (llama.token_bos(), llama.token_eos())
    )
    formatters: dict[bool, Any] = {}

    def render(messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None, prompt: bool) -> str:
        if prompt not in formatters:
            formatter = import_module("llama_cpp.llama_chat_format").Jinja2ChatFormatter
            formatters[prompt] = formatter(
                source, eos_token=end, bos_token=start, add_generation_prompt=prompt
            )
        return str(formatters[prompt](messages=messages, tools=tools, **options).prompt)

    return Template(render, source, (type(llama), source, end, options_key), end)
