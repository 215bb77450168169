"""Turns a text or a conversation into token ids."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ..chat import Tools
from ..errors import ConstraintError
from .options import Options, RequestError, is_encodable
from .runtimes.base import Runtime

Messages: TypeAlias = Sequence[Mapping[str, Any]]
Prompt: TypeAlias = str | Messages


class _EncodedChat(str):
    """A chat encoder's text, with its ids: encoding the text would spell out the control tokens."""

    ids: list[int]


def encode_prompt(runtime: Runtime, prompt: Prompt, options: Options | None = None) -> list[int]:
    """A text becomes a user's message, unless `chat` is off or the model has no chat template."""
    options = options or Options()
    if isinstance(prompt, str) and not (options.chat and runtime.has_chat_template):
        return encode_text(runtime, f"{options.system}\n\n{prompt}" if options.system else prompt)
    text = render(runtime, _as_messages(prompt, options), **options.chat_template_kwargs or {})
    return encode_text(runtime, text, rendered=True)


def encode_with_tools(
    runtime: Runtime, prompt: Prompt, tools: Tools, options: Options
) -> tuple[list[int], Tools]:
    """The ids, and the constraint on what follows. With `chat` off, a text must list the tools itself."""
    variables = options.chat_template_kwargs or {}
    if isinstance(prompt, str) and not options.chat:
        return encode_prompt(runtime, prompt, options), tools._after(runtime.tokenizer, prompt, variables)
    text, tools = render_with_tools(runtime, _as_messages(prompt, options), tools, **variables)
    return encode_text(runtime, text, rendered=True), tools


def _as_messages(prompt: Prompt, options: Options) -> Messages:
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    check_messages(messages)
    if options.system is None:
        return messages
    if messages[0]["role"] == "system":
        raise RequestError("the messages have a system message already; leave out system", "system")
    return [{"role": "system", "content": options.system}, *messages]


def render_with_tools(
    runtime: Runtime, messages: Messages, tools: Tools, /, **variables: Any
) -> tuple[str, Tools]:
    """`render` with the tools, earlier calls and results, and the constraint on what follows that text."""
    if "tools" in variables:
        raise RequestError("the constraint gives the template its tools already", "chat_template_kwargs")
    try:
        ready, listed = tools._conversation(runtime.tokenizer, messages, variables)
    except ConstraintError as error:
        raise RequestError(str(error), "messages") from None
    text = render(runtime, ready, **variables, **({"tools": listed} if listed else {}))
    return text, tools._after(runtime.tokenizer, text, variables)


def render(runtime: Runtime, messages: Messages, /, **template_options: Any) -> str:
    """The text of a conversation, up to where the assistant answers."""
    check_messages(messages)
    if not runtime.has_chat_template:
        return _render_plainly(messages)
    try:
        rendered = runtime.tokenizer.apply_chat_template(
            [dict(message) for message in messages],
            tokenize=runtime.has_chat_encoder,
            return_dict=False,
            add_generation_prompt=True,
            **template_options,
        )
    except Exception as error:  # a template is a program, and may raise anything at messages it dislikes
        raise RequestError(f"the model's chat template refuses the messages: {error}", "messages") from error
    if isinstance(rendered, str):
        return rendered
    text = _EncodedChat(runtime.tokenizer.decode(rendered))
    text.ids = rendered
    return text


def encode_text(runtime: Runtime, text: str, *, rendered: bool = False) -> list[int]:
    """Token ids that fit the context. A chat template has written the special tokens already."""
    if isinstance(text, _EncodedChat):
        return checked_ids(runtime, text.ids)
    if not is_encodable(text):
        raise RequestError("the prompt has a lone surrogate, which is not a character", "prompt")
    templated = rendered and runtime.has_chat_template
    ids = runtime.tokenizer.encode(text, add_special_tokens=not templated, verbose=False)
    start = runtime.tokenizer.bos_token_id
    return checked_ids(runtime, ids or ([] if start is None else [start]))


def checked_ids(runtime: Runtime, ids: list[int]) -> list[int]:
    if not ids:
        raise RequestError("the prompt is empty", "prompt")
    if not 0 <= min(ids) <= max(ids) < runtime.vocabulary.vocab_size:
        raise RequestError("the prompt has a token id that the model does not know", "prompt")
    if runtime.context_length is not None and len(ids) >= runtime.context_length:
        raise RequestError(
            f"the prompt has {len(ids)} tokens, and the model's context length is {runtime.context_length}",
            "prompt",
        )
    return ids


def check_messages(messages: object) -> None:
    if not isinstance(messages, Sequence) or not messages:
        raise RequestError(f"a prompt is a text or a list of messages, not {messages!r:.60}", "prompt")
    for number, message in enumerate(messages):
        if (
            not isinstance(message, Mapping)
            or not isinstance(message.get("role"), str)
            or not ("content" in message or "tool_calls" in message)
        ):
            raise RequestError(f"message {number} needs a 'role' and a 'content'", "messages")


def _render_plainly(messages: Messages) -> str:
    if not all(isinstance(message.get("content"), str) for message in messages):
        raise RequestError("the model has no chat template, so each content must be a string", "messages")
    if len(messages) == 1:
        return str(messages[0]["content"])
    return (
        "".join(f"{message['role'].title()}: {message['content']}\n" for message in messages) + "Assistant:"
    )
