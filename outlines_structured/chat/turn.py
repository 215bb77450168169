"""Where free text ends and a link begins: the rules that the grammar and the parser share.

The parser never backtracks. It ends a free text at the first *trigger* of a link that leaves it, and of the
links that match at one place it takes the longest. The grammar keeps that reading the only one: free text
holds no trigger, and does not begin as if the link before it were a longer one.

A link into a call may be too short to tell a call by, as in `[f(` or plain `f\\n{`. Its *cue* is then the
link together with a tool's name and what follows that. Every other link is its own cue.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from ..errors import ConstraintError
from .formats import MARKER, Format, Link, Slot, Stage, State, trigger

CONTENTS = (Stage.PREAMBLE, Stage.CONTENT, Stage.AFTERWORD)
TEXTS = (Stage.REASONING, *CONTENTS)
_SHORTEST_TRIGGER = 4


class Cue(NamedTuple):
    text: str
    link: Link


class Turn:
    """With `answered`, the content is under a constraint of its own, and never stands beside calls."""

    def __init__(self, format: Format, names: tuple[str, ...], answered: bool) -> None:
        self.format = format
        self.answered = answered
        self._names = names
        self.links = list(dict.fromkeys(self._links()))
        self.cues: dict[State, list[Cue]] = {}
        """For each state, the ways to leave it, longest first. Contents differ only in the grammar."""
        for link in self.links:
            for source in CONTENTS if link.source in CONTENTS else (link.source,):
                self.cues.setdefault(source, []).extend(Cue(text, link) for text in self._cue_texts(link))
        for cues in self.cues.values():
            cues.sort(key=lambda cue: (-len(cue.text), cue.link.target is Stage.END))
        self.triggers = {
            stage: _distinct(trigger(cue.text) for cue in self.cues.get(stage, ())) for stage in TEXTS
        }
        self.false_starts = {stage: _distinct(self._false_starts(stage)) for stage in TEXTS}
        self.strays = _distinct(self._strays())
        self.reserved = set(self._reserved())

    def texts(self, source: State, target: State) -> list[str]:
        return [link.text for link in self.links if link.source == source and link.target == target]

    def check_name(self, name: str) -> None:
        if name in self.reserved:
            raise ConstraintError(f"the tool {name!r} has a name that this format uses for something else")

    def _links(self) -> Iterable[Link]:
        for link in self.format.open_links():
            if self.answered and {link.source, link.target} & {Stage.PREAMBLE, Stage.AFTERWORD}:
                continue
            bare = link.text.rstrip()
            is_free = link.target in TEXTS and not (self.answered and link.target is Stage.CONTENT)
            if is_free and (not bare or bare.endswith((">", "]"))):
                link = link._replace(text=bare)  # the free text takes the whitespace
            yield link

    def _cue_texts(self, link: Link) -> list[str]:
        if not isinstance(link.target, int) or not self._names:
            return [link.text]
        first, between, *_ = self.format.shapes[link.target]
        if first is not Slot.NAME or not needs_names(link, self.answered):
            return [link.text]
        assert isinstance(between, tuple)
        opening = "{" if self.format.style is None and not between[0].strip() else ""
        return [link.text + name + text + opening for name in self._names for text in between]

    def _false_starts(self, stage: Stage) -> Iterable[str]:
        if self.format.reasoning and stage in (Stage.PREAMBLE, Stage.CONTENT):
            yield self.format.reasoning.opener  # or reasoning that is over would go on in the content
        for link in self.links:
            for cue in self.cues[link.source] if link.target is stage else ():
                if cue.text.startswith(link.text) and cue.link.target is not stage:
                    yield trigger(cue.text[len(link.text) :].lstrip())

    def _strays(self) -> Iterable[str]:
        """Markers of calls, which content must not hold even where no call can follow it."""
        reasoning = self.format.reasoning
        for link in self.links:
            found = MARKER.match(link.text.lstrip())
            is_call = found and link.source is Stage.START and isinstance(link.target, int)
            if found and is_call and not (reasoning and found[0] in reasoning.opener + reasoning.closer):
                yield found[0]

    def _reserved(self) -> Iterable[str]:
        """Names that would make a call read as text, like `user` where ` to=user` opens the answer."""
        for call in self.links:
            if isinstance(call.target, int) and self.format.shapes[call.target][0] is Slot.NAME:
                between = self.format.shapes[call.target][1]
                assert isinstance(between, tuple)
                for other in self.links:
                    if other.source == call.source and other.target in TEXTS and between[0]:
                        rest = other.text.removeprefix(call.text)
                        if other.text.startswith(call.text) and (after := trigger(between[0])) in rest:
                            yield rest.partition(after)[0]


def needs_names(link: Link, answered: bool) -> bool:
    if not isinstance(link.target, int) or isinstance(link.source, int) or MARKER.search(link.text):
        return False
    return answered or len(link.text.strip()) < (_SHORTEST_TRIGGER if link.source in TEXTS else 1)


def turn_for(format: Format, names: tuple[str, ...], answered: bool) -> Turn:
    """Most formats have one turn for all sets of tools."""
    shared = _turn(format, (), answered)
    return _turn(format, names, answered) if any(needs_names(it, answered) for it in shared.links) else shared


_turn = lru_cache(maxsize=128)(Turn)


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
