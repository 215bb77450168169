"""From a tokenizer or a name to a format: learned, checked by further probes, and kept."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

from ..errors import ConstraintError
from .adapting import Needs, needs_of
from .declarations import read_tool
from .effort import THINKING_SWITCHES
from .formats import PLAIN, Format, FormatError, Stage
from .learning import find_prober, learn, learn_frame
from .named import FALLBACK, NAMED
from .parsing import ReplyParser
from .probes import KEYS, NAMES, MessageForm, Prober, listed
from .templates import Template, template_of
from .turn import Turn
from .variants import with_variants

_T = TypeVar("_T")
_MOST_KEPT = 256
_CHECKS: tuple[list[dict[str, Any]], ...] = (
    [{KEYS[0]: "two words, é", KEYS[1]: -12}],
    [{KEYS[0]: 0.25, KEYS[1]: False}],
    [{KEYS[0]: ["a", "b"], KEYS[1]: {"c": [1, 2], "d": "e"}}],
    [{KEYS[1]: "b"}, {KEYS[0]: 1}],
)


class Abilities(NamedTuple):
    """What a chat template does about tools."""

    lists_tools: bool
    format: Format | None
    """None if it renders no call, or none that can be explained."""
    refusal: str = ""
    """Why the model has no format, not even the fallback."""


_known: dict[Hashable, Any] = {}
"""What has been learned of the latest templates. It holds no tokenizer."""


@cache
def named_format(name: str) -> Format:
    if name not in NAMED:
        raise ConstraintError(f"no tool format is called {name!r:.60}; the names are {', '.join(NAMED)}")
    prober = Prober(NAMED[name].template(name), MessageForm())
    return with_variants(learn(prober, prober), "")


def tokenizer_format(tokenizer: Any, options: Mapping[str, Any]) -> Format:
    found = abilities(tokenizer, options)
    if found.refusal:
        raise ConstraintError(
            f"no tool format can be learned from the chat template: {found.refusal}. "
            "Name one as the format of Tools, as tool_format, or with --tool-format: "
            f"{', '.join(NAMED)}"
        )
    return found.format or named_format(FALLBACK)


def abilities(tokenizer: Any, options: Mapping[str, Any]) -> Abilities:
    return _learned(_study, tokenizer, options) or Abilities(False, None)


def frame_of(tokenizer: Any, options: Mapping[str, Any]) -> Format:
    """The format of a turn without tools."""
    return _learned(_study_frame, tokenizer, options) or PLAIN


def needs(tokenizer: Any, options: Mapping[str, Any]) -> Needs:
    return _learned(_study_needs, tokenizer, options) or Needs()


def _learned(
    study: Callable[[Template, Template], _T], tokenizer: Any, options: Mapping[str, Any]
) -> _T | None:
    """`study` takes the template, and the same with its reasoning switched on."""
    template = template_of(tokenizer, options)
    if template is None:
        return None
    found: _T | None = _known.get((study, template.key))
    if found is None:
        if len(_known) >= _MOST_KEPT:
            _known.clear()
        thinking = template_of(tokenizer, {**options, **dict.fromkeys(THINKING_SWITCHES, True)}) or template
        found = _known[study, template.key] = study(template, thinking)
    return found


def _study_needs(template: Template, thinking: Template) -> Needs:
    return needs_of(template)


def _study_frame(template: Template, thinking: Template) -> Format:
    template, thinking = map(needs_of(template).met, (template, thinking))
    return with_variants(learn_frame(template, thinking), template.source)


def _study(template: Template, thinking: Template) -> Abilities:
    template, thinking = map(needs_of(template).met, (template, thinking))
    question = [{"role": "user", "content": "?"}]
    try:
        lists_tools = NAMES[0] in template.render(question, listed({}), True)
    except Exception as error:  # a template is a program, and may raise anything
        return Abilities(False, None, f"it fails on a question with tools ({type(error).__name__}: {error})")
    prober = find_prober(template)
    if prober is None:
        return Abilities(lists_tools, None, "it lists tools, but renders no call" if lists_tools else "")
    try:
        format = with_variants(learn(prober, Prober(thinking, prober.form)), template.source)
        _check(format, prober)
    except FormatError as error:
        return Abilities(lists_tools, None, str(error))
    return Abilities(lists_tools, format)


def _check(format: Format, prober: Prober) -> None:
    """Calls that the format was not learned from must read back as they went in."""
    is_parallel = any(link.source == link.target == 0 for link in format.links)
    bare = format.after("")
    for calls in _CHECKS:
        if len(calls) > 1 and not is_parallel:
            continue
        tools = tuple(read_tool(listed(values)[at], at) for at, values in enumerate(calls))
        turn = Turn(bare, tools, NAMES)
        text = prober.turn(calls) or ""
        # The tail begins with the turn's header, so each place at which a first call can begin is tried.
        leads = {link.text for link in bare.links if link.source is Stage.START and link.target == 0}
        starts = {at for lead in leads for at in range(len(text)) if text.startswith(lead, at)}
        for start in sorted(starts):
            parser = ReplyParser(turn)
            try:
                parser.feed(text[start:])
                parser.close()
            except ConstraintError:
                pass  # what follows the turn is no part of it
            if [call.arguments for call in parser.reply.tool_calls] == calls:
                break
        else:
            raise FormatError(f"a call with the arguments {calls[0]} does not read back from {text[-300:]!r}")
