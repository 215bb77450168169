"""The one request that every route is translated to."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from ..chat import Tools
from ..chat.prompts import Prompt, Prompter
from ..constraints import Constraint, JsonSchema
from ..constraints.schema_text import load_json
from ..generation.images import read_data_url
from ..generation.options import Options
from .errors import ApiError, blamed_on, log

Mode: TypeAlias = Literal["none", "auto", "required"]
MOST_TOOLS = 1024
_MOST_IMAGES = 64


class RequestedConstraint(NamedTuple):
    """A constraint on the answer. `build` may raise `ConstraintError`, just as compiling may."""

    param: str
    build: Callable[[], Constraint]
    enforce: bool = True


@dataclass(frozen=True)
class RequestedTool:
    name: str
    fields: dict[str, Any]
    """The rest of its declaration, as OpenAI's `function` or `custom` holds it."""
    is_custom: bool = False
    """Whether it takes a text. To the model, that is the one argument of a function."""
    namespace: str | None = None

    def declaration(self) -> dict[str, Any]:
        kind = "custom" if self.is_custom else "function"
        return {"type": kind, kind: self.fields | {"name": name_for_model(self.name, self.namespace)}}


def name_for_model(name: str, namespace: str | None) -> str:
    """Chat templates know no namespaces."""
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


@dataclass(frozen=True)
class RequestedTools:
    declared: list[RequestedTool]
    choice: Mode = "auto"
    allowed: list[str] | None = None
    """The names of those that may be called, if not all."""
    parallel: bool = True
    hosted: list[str] = field(default_factory=list)
    """The types of the tools that were offered, and that only the API's maker can run or describe."""

    def __post_init__(self) -> None:
        if len(self.declared) > MOST_TOOLS:
            raise ApiError(f"there are {len(self.declared)} tools, and the most is {MOST_TOOLS}", "tools")
        if len(self.by_name) < len(self.declared):
            raise ApiError("two tools have the same name", "tools")
        if (self.choice == "required" and not self._callable) or self._callable - self.by_name.keys():
            hint = ", and this server runs no hosted tools" if self.hosted else ""
            raise ApiError(f"tool_choice asks for a tool that is not among the tools{hint}", "tool_choice")
        if self.hosted:
            log.warning("left out the hosted tools that a request offered: %.200r", sorted({*self.hosted}))

    @property
    def by_name(self) -> dict[str, RequestedTool]:
        """By the name that the model knows."""
        return {name_for_model(tool.name, tool.namespace): tool for tool in self.declared}

    @property
    def may_call(self) -> bool:
        return bool(self.declared) and self.choice != "none"

    @property
    def _callable(self) -> set[str]:
        """A choice names a tool without its namespace."""
        names = self.by_name
        if self.allowed is None:
            return set(names)
        bare = {tool.name: name for name, tool in names.items()}
        return {name if name in names else bare.get(name, name) for name in self.allowed}

    def build(self, answer: Constraint | None) -> Tools:
        declarations = [tool.declaration() for tool in self.declared]
        allowed = sorted(self._callable)
        return Tools(declarations, choice=self.choice, parallel=self.parallel, answer=answer, allowed=allowed)


@dataclass(frozen=True)
class Request:
    prompts: list[Any]
    """One list of messages, or else texts or lists of token ids to continue."""
    options: Options
    n: int
    constraint: RequestedConstraint | None
    tools: RequestedTools
    cache_scope: Hashable | None
    """Requests share cached prompts only if this is equal, and not None."""

    @property
    def places(self) -> int:
        """The sequences that it takes to answer."""
        return self.n * self.options.beams * len(self.prompts)

    def answer(self) -> Constraint | None:
        """The constraint on the answer. One that is not enforced may be bad, and is then none."""
        if self.constraint is None:
            return None
        try:
            with blamed_on(self.constraint.param):
                answer = self.constraint.build()
                if isinstance(answer, JsonSchema):
                    load_json(answer.text)  # making the prompt reads it, and would blame the tools
                return answer
        except ApiError:
            if self.constraint.enforce:
                raise
            return None

    def make_prompts(self, prompter: Prompter, answer: Constraint | None) -> list[Prompt]:
        with blamed_on("tools"):
            wanted = self.tools.build(answer) if self.tools.declared else None
        with blamed_on("tools" if wanted or not self.constraint else self.constraint.param):
            prompts = [
                prompter.from_ids(given, answer, self.options)
                if isinstance(given, list) and not self.options.chat
                else prompter.make_prompt(given, wanted or answer, self.options)
                for given in self.prompts
            ]
        if len(prompts[0].images) > _MOST_IMAGES:
            raise ApiError(
                f"there are {len(prompts[0].images)} images, and the most is {_MOST_IMAGES}", "messages"
            )
        for image in prompts[0].images:
            read_data_url(image)  # a prompt would take any other text for a path
        return prompts
