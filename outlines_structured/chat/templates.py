"""A model's chat template, as a function from messages to text, and what is needed to encode that text."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from ..errors import ConstraintError
from ..vocabulary import Vocabulary

Message: TypeAlias = dict[str, Any]
Render: TypeAlias = Callable[[Sequence[Message], Sequence[Mapping[str, Any]] | None, bool], str]
"""Takes messages, tools and whether to add the generation prompt. It may raise anything."""

_BRACKETED = re.compile(r"[<\[◁].*[>\]▷]|.*[|｜].*\w.*[|｜].*", re.DOTALL)
# Gemma has added tokens for these, which are words of ordinary text.
_HTML_TAG = re.compile(
    r"</?(?:a|b|blockquote|body|caption|code|div|em|footer|h[1-6]|html|i|iframe|img|li|s|span|strong|su[bp]"
    r"|table|tbody|td|tfoot|th|thead|tr|u|ul)>"
)
_vocabularies: WeakKeyDictionary[Any, Vocabulary] = WeakKeyDictionary()
"""Of the tokenizers that list their control tokens in no other way. An entry goes with its tokenizer."""


class Template(NamedTuple):
    render: Render
    source: str
    key: tuple[Any, ...]
    """Equal for templates that render alike."""
    end: str = ""
    """The name of the end-of-sequence token."""


class Encoding(NamedTuple):
    tokenize: Callable[[str, bool], list[int]]
    """Takes a text, and whether to add the tokens that begin any text. A name becomes its control token."""
    control_ids: Mapping[str, int]
    normalize: Callable[[str], str] | None = None
    """What the tokenizer does to a text first, such as NFKC."""


def template_of(tokenizer: Any, options: Mapping[str, Any]) -> Template | None:
    """`options` are variables for the template. None if the tokenizer has no template."""
    template = _template_of(tokenizer, options)
    if template is None or not options:
        return template
    # Keys are kept, and a variable may be as large as a request.
    digest = hashlib.sha256(json.dumps(options, sort_keys=True, default=repr).encode()).digest()
    return template._replace(key=(*template.key, digest))


def _template_of(tokenizer: Any, options: Mapping[str, Any]) -> Template | None:
    if _is_llama(tokenizer):
        return _of_llama(tokenizer, options)
    if _is_mistral(tokenizer):
        return _of_mistral(tokenizer, options)
    inner = getattr(tokenizer, "tokenizer", None)  # a multimodal processor holds one
    holders = [it for it in (tokenizer, inner) if hasattr(it, "apply_chat_template")]
    if not holders:
        raise ConstraintError(
            "format must be a tokenizer of transformers or mlx-lm, a Llama of llama.cpp or the name of a "
            f"format, not {type(tokenizer).__name__}"
        )
    return next(filter(None, (_of_tokenizer(it, options) for it in holders)), None)


def encoding_of(tokenizer: Any, source: str) -> Encoding:
    """`source` is that of the template."""
    if _is_llama(tokenizer):
        vocabulary = _vocabulary_of(tokenizer)
        found = {
            name: tokenizer.tokenize(name.encode(), False, True) for name in re.findall(r"<[^<>\s]+>", source)
        }
        return Encoding(
            lambda text, begins: list(tokenizer.tokenize(text.encode(), begins, True)),
            {name: ids[0] for name, ids in found.items() if len(ids) == 1} | dict(vocabulary.special_ids),
        )
    if _is_mistral(tokenizer):
        return _mistral_encoding(tokenizer)
    inner = tokenizer if hasattr(tokenizer, "added_tokens_decoder") else tokenizer.tokenizer
    normalizer = getattr(getattr(inner, "backend_tokenizer", None), "normalizer", None)
    added = {it.content: id_ for id_, it in inner.added_tokens_decoder.items() if _is_control(it, source)}
    return Encoding(
        lambda text, begins: list(inner.encode(text, add_special_tokens=begins, verbose=False)),
        dict(zip(inner.all_special_tokens, inner.all_special_ids, strict=True)) | added,
        getattr(normalizer, "normalize_str", None),
    )


def _is_control(token: Any, source: str) -> bool:
    """An added token that is not special may also be a run of spaces, or a word that was added to a model."""
    name = token.content
    if token.special or (name in source and re.search(r"\w", name) and not name.strip().isalnum()):
        return True
    return bool(_BRACKETED.fullmatch(name)) and not _HTML_TAG.fullmatch(name)


def _is_llama(tokenizer: Any) -> bool:
    return isinstance(getattr(tokenizer, "metadata", None), Mapping) and hasattr(tokenizer, "token_eos")


def _is_mistral(tokenizer: Any) -> bool:
    return getattr(tokenizer, "backend", None) == "mistral_common"


def _vocabulary_of(tokenizer: Any) -> Vocabulary:
    if tokenizer not in _vocabularies:
        source = tokenizer.tokenizer() if _is_llama(tokenizer) else tokenizer.tokenizer
        _vocabularies[tokenizer] = Vocabulary.from_tokenizer(source)
    return _vocabularies[tokenizer]


def _of_tokenizer(tokenizer: Any, options: Mapping[str, Any]) -> Template | None:
    source = getattr(tokenizer, "chat_template", None)
    # Some tokenizers have code in the place of a template. mlx-lm's wrapper knows whether its own has.
    is_own = not tokenizer.apply_chat_template.__module__.startswith("transformers.")
    if not source and not getattr(tokenizer, "has_chat_template", is_own):
        return None

    def render(messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None, prompt: bool) -> str:
        given = options if tools is None else {**options, "tools": tools}
        return str(
            tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompt, **given)
        )

    source = "\n".join(source.values()) if isinstance(source, Mapping) else source or ""
    end = str(getattr(getattr(tokenizer, "tokenizer", tokenizer), "eos_token", None) or "")
    origin = source or getattr(tokenizer, "name_or_path", None) or id(tokenizer)
    return Template(render, source, (type(tokenizer), origin, end), end)


def _of_mistral(tokenizer: Any, options: Mapping[str, Any]) -> Template:
    """mistral-common writes ids and no text, and takes no conversation that ends with a finished turn."""
    vocabulary, end = _vocabulary_of(tokenizer), tokenizer.eos_token

    def render(messages: Sequence[Message], tools: Sequence[Mapping[str, Any]] | None, prompt: bool) -> str:
        is_turn = not prompt and messages[-1]["role"] == "assistant"
        calls = messages[-1].get("tool_calls", ()) if is_turn else ()
        results = [
            {"role": "tool", "content": "", "tool_call_id": it["id"], "name": it["function"]["name"]}
            for it in calls
        ]
        ids = tokenizer.apply_chat_template(
            [*messages, *results],
            tools=tools or None,
            continue_final_message=is_turn and not calls,
            return_dict=False,
            **options,
        )
        pieces = (vocabulary.tokens[id_] or tokenizer.convert_ids_to_tokens(id_).encode() for id_ in ids)
        text = b"".join(pieces).decode()
        return (text.rpartition(end)[0] if calls else text) + (end if is_turn else "")

    inner = tokenizer.tokenizer.instruct_tokenizer
    return Template(render, "", (type(inner), inner.tokenizer.file_path, tokenizer.mode), end)


def _mistral_encoding(tokenizer: Any) -> Encoding:
    """Its own `encode` spells every name out."""
    vocabulary = _vocabulary_of(tokenizer)

    def tokenize(text: str, begins: bool) -> list[int]:
        if begins:
            return list(tokenizer.encode(text))
        pieces = vocabulary.split_at_special_names(text)
        return [
            it
            for piece, id_ in pieces
            for it in (vocabulary.encode(piece.encode()) if id_ is None else [id_])
        ]

    return Encoding(tokenize, vocabulary.special_ids)


def _of_llama(llama: Any, options: Mapping[str, Any]) -> Template | None:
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

    return Template(render, source, (type(llama), source, end), end)
