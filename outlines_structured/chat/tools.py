"""The constraint for a turn in which a model may call tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from ..constraints import Constraint
from ..constraints.base import require_count
from ..constraints.foreign import as_constraint
from ..errors import ConstraintError, RequestError
from ..lazy import lazy
from .binding import named_format, tokenizer_format
from .declarations import Tool, is_python_tool, read_tool, run_tool
from .effort import BUDGETS
from .formats import Format
from .options import PromptOptions
from .parsing import ReplyParser, parse_reply
from .prompts import Prompt, Prompter, WholeTurn
from .replies import Reply, ToolCall
from .turn import Turn

_CHOICES = ("auto", "required", "none")


class PromptText(str):
    """The text of a prompt."""

    _prompt: Prompt

    def __new__(cls, prompt: Prompt) -> PromptText:
        text = super().__new__(cls, prompt.text)
        text._prompt = prompt
        return text

    @property
    def ids(self) -> list[int]:
        """Its tokens. The name of a control token in a message is spelled exactly, with ordinary ones."""
        return self._prompt.ids

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


@dataclass(frozen=True, init=False)
class Tools(WholeTurn):
    """An assistant's turn, in which every call has the model's own format and fits its tool's schema.

    Args:
        tools: Typed functions, Pydantic classes, or dicts as OpenAI, Anthropic or MCP write them.
        format: A tokenizer with its chat template, or the name of a format. `Model.generate` needs none.
        choice: "auto", "required", "none", or the tool to call once: its name, or the tool as it is declared.
        parallel: Whether a turn may have several calls, where the format can.
        answer: A constraint or a schema for the content of a turn without calls.
        allowed: The names of the tools that may be called. The model is still told of all.
        reasoning: False for none, or the most tokens that it may take.
    """

    tools: tuple[Tool, ...] = field(repr=False)
    choice: str
    parallel: bool
    answer: Constraint | None
    allowed: tuple[str, ...]
    reasoning: int | None
    _format: Format | None = field(repr=False)
    format_name: str | None = field(repr=False)
    _begun: str | None = field(repr=False)
    _sources: Mapping[str, Any] = field(repr=False, compare=False)

    def __init__(
        self,
        tools: Iterable[Any],
        format: Any = None,
        *,
        choice: Any = "auto",
        parallel: bool = True,
        answer: Any = None,
        allowed: Iterable[str] | None = None,
        reasoning: bool | int = True,
    ) -> None:
        if isinstance(tools, str | bytes | Mapping | type) or not isinstance(tools, Iterable):
            raise ConstraintError(f"Tools takes a list of tools, not {tools!r:.60}")
        named: dict[str, Tool] = {}
        sources: dict[str, Any] = {}
        for number, given in enumerate(tools):
            tool = read_tool(given, number)
            if tool.name in named:
                raise ConstraintError(f"two tools have the name {tool.name!r}")
            named[tool.name] = tool
            if is_python_tool(given):
                sources[tool.name] = given
        names = list(named) if allowed is None else [allowed] if isinstance(allowed, str) else list(allowed)
        for name in names:
            if not isinstance(name, str) or name not in named:
                raise ConstraintError(f"the allowed tool {name!r:.80} is not among the tools")
        if not isinstance(parallel, bool):
            raise ConstraintError(f"parallel must be True or False, not {parallel!r:.60}")
        if isinstance(choice, Mapping) or is_python_tool(choice):  # its name may be one of the three words
            chosen = read_tool(choice, 0).name
            if chosen not in names:
                raise ConstraintError(f"the chosen tool {chosen!r} is not among those that may be called")
            choice, names, parallel = "required", [chosen], False
        if not isinstance(choice, str) or choice not in (*_CHOICES, *names):
            options = ", ".join(map(repr, (*_CHOICES, *names)))
            raise ConstraintError(f"the choice {choice!r:.80} is none of {options:.400}")
        if choice == "required" and not names:
            raise ConstraintError("the choice 'required' needs at least one tool")
        if not isinstance(reasoning, bool):
            require_count(reasoning, "reasoning, if not True or False,")
        format_name = format if isinstance(format, str) else None
        if format is not None:
            format = tokenizer_format(format, {}) if format_name is None else named_format(format_name)
        vars(self).update(
            tools=tuple(named.values()),
            choice=choice,
            parallel=parallel,
            answer=None if answer is None else as_constraint(answer),
            allowed=tuple(dict.fromkeys(names)),
            reasoning=None if reasoning is True else int(reasoning),
            _format=format,
            format_name=format_name,
            _begun=None,
            _sources=sources,
        )

    def run(self, call: ToolCall) -> Any:
        """Calls the tool's function, with the arguments turned into its own types, and returns what it does.

        A class gives its instance. Raises `ConstraintError` if the arguments do not fit those types.
        """
        if call.name not in self._sources:
            raise ConstraintError(f"no tool {call.name!r:.80} was given as a function or a class to run")
        return run_tool(self._sources[call.name], call.arguments)

    def parse(self, text: str) -> Reply:
        """The turn in a text as it was generated: special tokens kept, without the end-of-sequence token.

        Raises `ConstraintError` for a call that is unfinished, or is not in the format.
        """
        return parse_reply(self.turn, text)

    def parser(self) -> ReplyParser:
        """`parse` for a stream: `feed` it each piece of the text, then `close` it."""
        return ReplyParser(self.turn)

    def prompt(self, tokenizer: Any, messages: Sequence[Any], **options: Any) -> tuple[PromptText, Tools]:
        """The text of a conversation with these tools, and the constraint for what follows that very text.

        `options` are `reasoning_effort`, `continue_final_message`, and variables for the chat template, such
        as `enable_thinking`. The text has its tokens as `ids`.
        """
        prompter = Prompter(tokenizer)
        if not prompter.has_template:
            raise ConstraintError("the tokenizer has no chat template")
        goes_on = options.pop("continue_final_message", False)
        effort = options.pop("reasoning_effort") if options.get("reasoning_effort") in (*BUDGETS,) else None
        try:
            shaping = PromptOptions(
                chat_template_kwargs=options, continue_final_message=goes_on, reasoning_effort=effort
            )
            prompt = prompter.make_prompt(messages, self, shaping)
        except RequestError as error:
            raise ConstraintError(str(error)) from error
        if prompt.turn.begun and self.answer is not None:
            raise ConstraintError("a processor cannot go on from a begun answer; use Model.generate")
        bound = copy(self)
        vars(bound).update(_format=prompt.turn.format, _begun=prompt.turn.begun, _sources=self._sources)
        return PromptText(prompt), bound

    def __getstate__(self) -> dict[str, Any]:
        """A worker process needs only the constraint, and a function may not be one that pickle can find."""
        state = {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}
        return state | {"_sources": {}}

    @lazy
    def turn(self) -> Turn:
        if self._format is None:
            raise ConstraintError(
                "these Tools have no format; pass format=tokenizer, or the name of a format"
            )
        return replace(self.turn_in(self._format), begun=self._begun)

    def turn_in(self, format: Format) -> Turn:
        is_named = self.choice not in _CHOICES
        return Turn(
            format,
            self.tools,
            (self.choice,) if is_named else () if self.choice == "none" else self.allowed,
            required=is_named or self.choice == "required",
            parallel=self.parallel and not is_named,
            answer=self.answer,
            budget=self.reasoning,
        )

    def sources(self) -> list[Constraint]:
        return self.turn.sources()

    def expand(self) -> Constraint:
        return self.turn.expand()
