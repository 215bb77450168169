"""The constraint for a turn in which a model may call tools."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..constraints import Constraint, Shorthand
from ..constraints.base import require_count
from ..constraints.foreign import as_constraint
from ..errors import ConstraintError
from .binding import abilities, named_format, tokenizer_format
from .declarations import Tool, is_python_tool, read_tool, run_tool
from .formats import Format
from .messages import for_template, normal_messages, with_calls_as_text, with_tools_as_text
from .named import FALLBACK, NAMED
from .parsing import ReplyParser, parse_reply
from .replies import Reply, ToolCall
from .templates import Message, template_of
from .turn import Turn

_CHOICES = ("auto", "required", "none")


@dataclass(frozen=True, init=False)
class Tools(Shorthand):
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
    _format_name: str | None = field(repr=False)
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
            sources |= {tool.name: given} if is_python_tool(given) else {}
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
        is_name = isinstance(format, str)
        vars(self).update(
            tools=tuple(named.values()),
            choice=choice,
            parallel=parallel,
            answer=None if answer is None else as_constraint(answer),
            allowed=tuple(dict.fromkeys(names)),
            reasoning=None if reasoning is True else int(reasoning),
            _format=None
            if format is None
            else named_format(format)
            if is_name
            else tokenizer_format(format, {}),
            _format_name=format if is_name else None,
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

    def prompt(self, tokenizer: Any, messages: Sequence[Any], **options: Any) -> tuple[str, Tools]:
        """The text of a conversation with these tools, and the constraint for what follows that very text.

        `options` are variables for the chat template, such as `enable_thinking`.
        """
        template = template_of(tokenizer, options)
        if template is None:
            raise ConstraintError("the tokenizer has no chat template")
        ready, listed = self._conversation(tokenizer, messages, options)
        try:
            text = template.render(ready, listed, True)
        except Exception as error:  # a template is a program, and may raise anything at messages it dislikes
            raise ConstraintError(f"the chat template refuses the messages: {error}") from error
        return text, self._after(tokenizer, text, options)

    def _conversation(
        self, tokenizer: Any, messages: Sequence[Any], options: Mapping[str, Any]
    ) -> tuple[list[Message], list[dict[str, Any]] | None]:
        """The messages and the `tools` to render. A tokenizer without a template gets plain messages."""
        found = abilities(tokenizer, options)
        ready = normal_messages(messages)
        named = None
        if found.format is not None and self._format_name != FALLBACK:
            ready = for_template(ready, found.format)
        else:
            named = NAMED[self._format_name or FALLBACK]
            ready = with_calls_as_text(ready, named)
        if found.lists_tools and self._format_name != FALLBACK:
            return ready, [tool.listed() for tool in self.tools] or None
        shown = () if self.choice == "none" else self.tools
        return with_tools_as_text(ready, shown, named) if shown else ready, None

    def _after(self, tokenizer: Any, prompt: str, options: Mapping[str, Any]) -> Tools:
        """The same tools for what follows a prompt, in the tokenizer's format unless one was named."""
        format = self._format if self._format_name else tokenizer_format(tokenizer, options)
        assert format is not None
        bound = object.__new__(Tools)
        vars(bound).update(self.__getstate__(), _format=format.after(prompt), _sources=self._sources)
        return bound

    def __getstate__(self) -> dict[str, Any]:
        """A worker process needs only the constraint, and a function may not be one that pickle can find."""
        state = {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}
        return state | {"_sources": {}}

    @cached_property
    def turn(self) -> Turn:
        if self._format is None:
            raise ConstraintError(
                "these Tools have no format; pass format=tokenizer, or the name of a format"
            )
        is_named = self.choice not in _CHOICES
        return Turn(
            self._format,
            self.tools,
            (self.choice,) if is_named else () if self.choice == "none" else self.allowed,
            required=is_named or self.choice == "required",
            parallel=self.parallel and not is_named,
            answer=self.answer,
            budget=self.reasoning,
        )

    def expand(self) -> Constraint:
        return self.turn.expand()
