"""The one way from a text or a conversation to the model's input, and to the turn that follows it.

Messages are brought into one form (messages.py), kept from making control tokens (escaping.py), fitted to the
chat template (fitting.py, listing.py) and rendered (rendering.py). The end of that text then says how the
assistant's turn begins.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias

from ..constraints import Constraint, Shorthand
from ..errors import RequestError
from ..lazy import lazy
from ..vocabulary import Vocabulary
from .adapting import needs_for_question
from .binding import abilities, frame_of, named_format, needs, tokenizer_format
from .description import describe
from .effort import effort_variables
from .escaping import Escaper, unescape
from .formats import MARKER, PLAIN, Format, Reasoning, Stage
from .messages import REASONING, as_parts, joined, normal_messages
from .options import PromptOptions, is_encodable
from .rendering import NO_TEMPLATE, Renderer
from .templates import Encoding, Message, encoding_of, template_of
from .turn import Turn

Conversation: TypeAlias = str | Sequence[Mapping[str, Any]]
"""A text of the user's, or a list of messages."""
WithImages: TypeAlias = Callable[[list[int], Sequence[Any]], list[int]]

_SLICE = 1 << 16  # characters
_TOKENS_PER_CUT = 16  # more than a cut adds to the count of a text


class WholeTurn(Shorthand):
    """A constraint on all of the assistant's turn. Any other is on its answer."""

    format_name: str | None
    """Of the tool format, unless that is the template's own."""

    @abstractmethod
    def turn_in(self, format: Format) -> Turn: ...


@dataclass(frozen=True)
class Prompt:
    text: str
    """For a caller to encode. An invisible character stands in each name that is not to become a token."""
    turn: Turn
    """What follows this very text."""
    _encode: Callable[[], list[int]] = field(repr=False)
    messages: list[Message] | None = field(default=None, repr=False)
    """As they were given, in their normal form, so without what the options add. None for a raw prompt."""
    images: Sequence[Any] = field(default=(), repr=False)
    """As they were given. Only `ids` reads them."""
    is_open: bool = False
    """Whether it ends in the caller's own text, and so perhaps inside a token."""

    @lazy
    def ids(self) -> list[int]:
        """Raises `RequestError` if they do not fit the context."""
        return self._encode()


class Prompter:
    """Makes prompts for one tokenizer. `with_images` gives each image its tokens, for a model that sees."""

    def __init__(
        self,
        tokenizer: Any,
        vocabulary: Vocabulary | None = None,
        context_length: int | None = None,
        with_images: WithImages | None = None,
    ) -> None:
        template = template_of(tokenizer, {})
        self.has_template = template is not None
        self.takes_images = with_images is not None
        self._source = template.source if template else ""
        self._tokenizer = tokenizer
        self._known_vocabulary = vocabulary
        self._context_length = context_length
        self._with_images = with_images

    def make_prompt(
        self,
        given: Conversation,
        constraint: Constraint | None,
        options: PromptOptions,
        *,
        up_to_answer: bool = False,
    ) -> Prompt:
        """With `up_to_answer` it also has what the model would write before its answer, but no reasoning.

        Raises `RequestError` for what the model cannot be shown, and `ConstraintError` for its tools.
        """
        options = replace(options, max_reasoning_tokens=0) if up_to_answer else options
        options = replace(options, chat_template_kwargs=self._variables(options))
        if isinstance(constraint, WholeTurn):
            options = replace(options, tool_format=constraint.format_name or options.tool_format)
            turn = self._turn_with_tools(constraint, options)
        else:
            turn = Turn(frame_of(self._tokenizer, _switches(options)), answer=constraint)
        description = describe(turn.answer) if options.show_constraint and turn.answer is not None else ""
        if isinstance(given, str) and not (options.chat and (self.has_template or turn.tools is not None)):
            return self._of_text(given, turn, description, options)
        try:
            messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
            return self._of_messages(messages, turn, description, options, up_to_answer)
        except RecursionError:
            raise RequestError("a message or a tool is nested too deeply", "messages") from None

    def from_ids(self, ids: list[int], constraint: Constraint | None, options: PromptOptions) -> Prompt:
        """A raw prompt that the caller has encoded."""
        if options.system or options.show_constraint:
            raise RequestError("system and show_constraint cannot add to a prompt of token ids", "prompt")
        return replace(
            self._prompt("", Turn(answer=constraint), options), _encode=partial(self._checked, ids)
        )

    @lazy
    def _encoding(self) -> Encoding:
        return encoding_of(self._tokenizer, self._source)

    @lazy
    def _escaper(self) -> Escaper:
        return Escaper(self._encoding, MARKER.findall(self._source))

    @lazy
    def _vocabulary(self) -> Vocabulary:
        return self._known_vocabulary or Vocabulary.from_tokenizer(self._tokenizer)

    def _variables(self, options: PromptOptions) -> dict[str, Any]:
        given = dict(options.chat_template_kwargs or {})

        def takes(variables: dict[str, Any]) -> bool:
            template = template_of(self._tokenizer, variables | given)
            return template is None or needs_for_question(template) is not None

        return (
            effort_variables(options.reasoning_effort, options.reasoning_budget, self._source, takes) | given
        )

    def _turn_with_tools(self, tools: WholeTurn, options: PromptOptions) -> Turn:
        if "tools" in (options.chat_template_kwargs or ()):
            raise RequestError("the constraint gives the template its tools already", "chat_template_kwargs")
        if options.tool_format:
            return tools.turn_in(named_format(options.tool_format))
        switches = _switches(options)
        turn = tools.turn_in(tokenizer_format(self._tokenizer, switches))
        if abilities(self._tokenizer, switches).format or frame_of(self._tokenizer, switches).reasoning:
            return turn
        # The fallback format has a place for reasoning, and this model knows none.
        return turn if options.start_after or not options.chat else replace(turn, budget=0)

    def _of_text(self, given: str, turn: Turn, description: str, options: PromptOptions) -> Prompt:
        """With `chat` off it is the caller's own template, and names in it are meant as tokens."""
        if turn.tools is None:
            turn = replace(turn, format=PLAIN)
            if options.max_reasoning_tokens and not options.start_after:
                name = "max_reasoning_tokens"
                raise RequestError(f"without a chat template, {name} needs start_after as its marker", name)
        text = "\n\n".join([*filter(None, [options.system, self._escaper.escape(description)]), given])
        prompt = self._prompt(self._escaper.escape(text) if options.chat else text, turn, options)
        return replace(prompt, is_open=True)

    def _of_messages(
        self, given: object, turn: Turn, description: str, options: PromptOptions, up_to_answer: bool
    ) -> Prompt:
        messages = normal_messages(given, takes_images=self.takes_images)
        messages = [_with_reasoning_apart(message, turn.format.reasoning) for message in messages]
        goes_on = options.continue_final_message
        turn = replace(turn, begun=_begun(messages)) if goes_on else turn
        shown, images = _without_images(_with_additions(messages, options.system, description))

        variables = self._escaper.escape(options.chat_template_kwargs)
        template = template_of(self._tokenizer, variables) or NO_TEMPLATE
        template = needs(self._tokenizer, _switches(options)).met(template)
        has_calls = turn.tools or any("tool_calls" in message for message in messages)
        found = abilities(self._tokenizer, _switches(options)) if has_calls else None
        text = Renderer(template, self._escaper, turn, found, options.tool_format).render(shown)
        if up_to_answer and not goes_on:
            text, turn = text + _way_to_answer(turn.format.after(text)), replace(turn, format=PLAIN)
        prompt = self._prompt(text, turn, options, images, is_templated=self.has_template)
        return replace(prompt, messages=messages, images=images, is_open=goes_on)

    def _prompt(
        self,
        text: str,
        turn: Turn,
        options: PromptOptions,
        images: Sequence[Any] = (),
        *,
        is_templated: bool = False,
    ) -> Prompt:
        """`text` has the escaper's breaks, so no caller's text can pass for the opening of the reasoning."""
        budget = min((it for it in (turn.budget, options.reasoning_budget) if it is not None), default=None)
        turn = replace(turn, format=turn.format.after(text), budget=budget, start_after=options.start_after)
        return Prompt(self._escaper.as_text(text), turn, partial(self._ids, text, images, is_templated))

    def _ids(self, text: str, images: Sequence[Any], is_templated: bool) -> list[int]:
        if not is_encodable(text):
            raise RequestError("the prompt has a lone surrogate, which is not a character", "prompt")
        self._check_long_text(unescape(text))
        ids = self._escaper.as_ids(
            text, lambda it: self._encoding.tokenize(it, not is_templated), lambda: self._vocabulary
        )
        if not ids and (start := getattr(self._tokenizer, "bos_token_id", None)) is not None:
            ids = [start]
        return self._checked(self._with_images(ids, images) if images and self._with_images else ids)

    def _check_long_text(self, text: str) -> None:
        """A tokenizer takes a hundred bytes for each of a text's, so a long one is counted in slices."""
        limit, count = self._context_length, 0
        if limit is None or len(text) <= max(_SLICE, limit):
            return
        for end in range(_SLICE, len(text) + _SLICE, _SLICE):
            count += len(self._encoding.tokenize(text[end - _SLICE : end], False)) - _TOKENS_PER_CUT
            if count > limit:
                raise TooLongError(max(count, count * len(text) // end), limit, is_estimate=True)

    def _checked(self, ids: list[int]) -> list[int]:
        if not ids:
            raise RequestError("the prompt is empty", "prompt")
        if self._known_vocabulary and not 0 <= min(ids) <= max(ids) < self._known_vocabulary.vocab_size:
            raise RequestError("the prompt has a token id that the model does not know", "prompt")
        if self._context_length is not None and len(ids) >= self._context_length:
            raise TooLongError(len(ids), self._context_length)
        return ids


class TooLongError(RequestError):
    """The prompt fills the context. A client that is told so can shorten the conversation."""

    def __init__(self, tokens: int, limit: int, is_estimate: bool = False) -> None:
        count = f"about {tokens}" if is_estimate else tokens
        super().__init__(
            f"the prompt has {count} tokens, and the model's context length is {limit}", "prompt"
        )
        self.tokens, self.limit = tokens, limit

    def __reduce__(self) -> tuple[Any, ...]:
        return TooLongError, (self.tokens, self.limit)


def _switches(options: PromptOptions) -> dict[str, Any]:
    """The variables that may change the format. With documents it would be learned anew for each prompt."""
    variables = (options.chat_template_kwargs or {}).items()
    return {name: value for name, value in variables if not isinstance(value, list | tuple | Mapping)}


def _way_to_answer(format: Format) -> str:
    source = Stage.REASONING if format.prompted == "opened" else Stage.START
    texts = [
        link.text for link in format.open_links() if (link.source, link.target) == (source, Stage.CONTENT)
    ]
    return texts[0] if texts and all(map(str.strip, texts)) else ""


def _with_reasoning_apart(message: Message, reasoning: Reasoning | None) -> Message:
    """A caller with a loop of its own sends an answer back as it was written, after its reasoning."""
    content = message["content"]
    if (
        not reasoning
        or message["role"] != "assistant"
        or REASONING in message
        or not isinstance(content, str)
    ):
        return message
    thought, closer, answer = content.lstrip().partition(reasoning.closer)
    if not (closer and thought.startswith(reasoning.opener) and MARKER.fullmatch(reasoning.opener)):
        return message
    return message | {"content": answer.lstrip(), REASONING: thought.removeprefix(reasoning.opener).strip()}


def _begun(messages: list[Message]) -> str:
    last = messages[-1]
    if last["role"] != "assistant" or "tool_calls" in last or not isinstance(last["content"], str):
        raise RequestError(
            "continue_final_message needs a last message of the assistant's, with only text and no calls",
            "continue_final_message",
        )
    return last["content"]


def _with_additions(messages: list[Message], system: str | None, description: str) -> list[Message]:
    """The description of the constraint goes before the user's last message."""
    if description:
        last = max((at for at, message in enumerate(messages) if message["role"] == "user"), default=None)
        if last is None:
            raise RequestError("show_constraint needs a message of the user to add to", "show_constraint")
        told = messages[last] | {"content": joined([description, messages[last]["content"]])}
        messages = [*messages[:last], told, *messages[last + 1 :]]
    return messages if system is None else [{"role": "system", "content": system}, *messages]


def _without_images(messages: list[Message]) -> tuple[list[Message], list[Any]]:
    """A template needs only their places."""
    images = [it["image"] for message in messages for it in as_parts(message["content"]) if "image" in it]
    return [
        message
        if isinstance(message["content"], str)
        else message | {"content": [it if "text" in it else {"type": "image"} for it in message["content"]]}
        for message in messages
    ], images
