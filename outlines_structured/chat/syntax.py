"""Where free text ends and a link begins: the rules that the grammar and the parser share.

The parser never backtracks. It ends a free text at the first *trigger* of a link that leaves it, and of the
links that match at one place it takes the longest. The grammar keeps that reading the only one: free text
holds no trigger, and does not begin as if the link before it were a longer one.

A link may be too short to tell by itself where it leads, as in `[f(` for a call. Its *cue* is then the link
with what must follow it: a tool's name, or the start of a JSON answer. Every other link is its own cue.

The texts here are patterns, with a `GAP` wherever a model may write another amount of whitespace.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from ..constraints.turns import GAP, WORD
from .formats import MARKER, Format, Link, Shape, Slot, Stage, State, trigger
from .patterns import loosened

CONTENTS = (Stage.PREAMBLE, Stage.CONTENT, Stage.AFTERWORD)
TEXTS = (Stage.REASONING, *CONTENTS)
Content: TypeAlias = Literal["prose", "text", "json", "object"]
"""Free, or under a constraint: one that may begin with whitespace, one for JSON, or one for a JSON object."""

_SHORTEST_TRIGGER = 4
_BLANKS = f"{GAP} \t\r\n"
_JSON_STARTS = {"object": ("{",), "json": (*'{["-0123456789', "true", "false", "null")}


class Cue(NamedTuple):
    text: str
    link: Link


class Syntax:
    """`choice` says whether the turn has calls. `names` are needed only where a trigger holds one."""

    def __init__(self, format: Format, content: Content, choice: str, names: tuple[str, ...]) -> None:
        self.format = format
        self.content = content
        self.shapes = [_loosened_shape(shape, format) for shape in format.shapes]
        self.links = self._links(choice)
        self.cues: dict[State, list[Cue]] = {stage: [] for stage in TEXTS}
        """For each state, the ways to leave it, longest first. Free contents differ only in the grammar."""
        for link in self.links:
            is_shared = link.source in CONTENTS and content == "prose"
            for source in CONTENTS if is_shared else (link.source,):
                self.cues.setdefault(source, []).extend(self._cues(link))
        for cues in self.cues.values():
            cues.sort(key=lambda cue: (-len(cue.text.replace(GAP, "")), cue.link.target is not Stage.END))
        self.has_names = any(WORD in cue.text for stage in CONTENTS for cue in self.cues[stage])
        self.triggers = {stage: _triggers(self.cues[stage], names) for stage in TEXTS}
        self.late_calls = [
            cue
            for cue in (self.cues[Stage.PREAMBLE] if choice != "none" else ())
            if isinstance(cue.link.target, int) and trigger(cue.text) not in self.triggers[Stage.REASONING]
        ]
        """The ways in which calls may end a text that can hold anything, such as reasoning left open."""
        self.call_triggers = _triggers(self.late_calls, names)
        self.sure_closers = _distinct(self._sure_closers())
        """These end the reasoning even in a string of such a call, which was then only a sketch."""
        self.false_starts = {stage: _distinct(self._false_starts(stage)) for stage in TEXTS}
        self.call_markers = _distinct(self._call_markers())
        self.reserved = set(self._reserved())

    def texts(self, source: State, target: State) -> list[str]:
        return [link.text for link in self.links if link.source == source and link.target == target]

    def _links(self, choice: str) -> list[Link]:
        is_free = self.content == "prose"
        links: dict[tuple[State, str, State], Link] = {}
        for link in self.format.open_links():
            # The mask supplies the opener of a call that is demanded, or that could be taken for the answer.
            if link.is_lapse and (choice == "required" or ("{" in link.text and not is_free)):
                continue
            if is_free or Stage.AFTERWORD not in (link.source, link.target):
                text = self._pattern(link)
                links.setdefault((link.source, text.rstrip(_BLANKS), link.target), link._replace(text=text))
        self._unmarked = {
            link
            for (source, text, target), link in links.items()
            if target is Stage.PREAMBLE and (source, text, Stage.CONTENT) in links and not is_free
        }
        """The links into a preamble that begins as the answer does."""
        if choice != "auto":
            dropped, self._unmarked = self._unmarked, set()
            return [link for link in links.values() if link not in dropped]
        to_answer = self._unmarked and self.content == "object"
        return [*links.values(), *([Link(Stage.PREAMBLE, "", Stage.CONTENT)] if to_answer else [])]

    def _pattern(self, link: Link) -> str:
        text, bare = link.text, link.text.rstrip()
        if not bare and not (isinstance(link.source, int) and isinstance(link.target, int)):
            return ""
        pattern = loosened(text)
        if link.source is Stage.START:
            # Beside a bare answer, a gap would let a first blank commit the model to something else.
            is_exact = self.content != "prose" and self.format.may_begin_with_content
            pattern = (text.removesuffix(text.lstrip()) if is_exact else GAP) + pattern.lstrip(_BLANKS)
        elif link.source in TEXTS:  # its trigger is looked for as it stands
            pattern = pattern.lstrip(GAP) if trigger(pattern.lstrip(GAP)) == trigger(text) else text
        if link.target is Stage.END and link.source not in TEXTS:
            return pattern.rstrip(_BLANKS) + GAP
        if isinstance(link.target, int) or not pattern.endswith(GAP):
            return pattern
        if link.target is Stage.CONTENT and self.content == "text":
            return pattern[:-1] + text[len(bare) :]  # or its whitespace could be that of the answer
        return pattern if link.target is Stage.CONTENT and self.content != "prose" else pattern[:-1]

    def _cues(self, link: Link) -> list[Cue]:
        if link.target is Stage.CONTENT and self.content == "text":  # a free model may space it otherwise
            return [Cue(text, link._replace(text=text)) for text in {link.text, link.text.rstrip()}]
        if link in self._unmarked and self.content == "text":
            return []  # it is read as the answer, until calls end it
        endings: Iterable[str] = [""]
        if link.target is Stage.CONTENT and self._unmarked:
            endings = _JSON_STARTS[self.content]
        elif isinstance(link.target, int) and self._needs_name(link, link.target):
            between = (self.format.shapes if link.source in CONTENTS else self.shapes)[link.target][1]
            assert isinstance(between, tuple)
            opening = "{" if self.format.style is None and not between[0].strip() else ""
            endings = [WORD + text + opening for text in between]
        return [Cue(link.text + ending, link) for ending in endings]

    def _needs_name(self, link: Link, shape: int) -> bool:
        if isinstance(link.source, int) or self.shapes[shape][0] is not Slot.NAME:
            return False
        to_content = (text.rstrip(_BLANKS) for text in self.texts(link.source, Stage.CONTENT))
        own = min((link.text.removeprefix(it) for it in (*to_content, "")), key=len).strip(_BLANKS)
        if MARKER.search(own):
            return False
        if link.source in CONTENTS:
            return len(own) < _SHORTEST_TRIGGER
        return self.content != "prose" or not own or (link.is_lapse and "{" in own)

    def _sure_closers(self) -> Iterable[str]:
        """Where the template ends the line after its closer, one in the middle of a line may be a quote."""
        for closer in self.triggers[Stage.REASONING]:
            if any(f"{closer}\n" in link.text for link in self.format.links):
                yield from (closer + after for after in ("\n", *(GAP + it for it in self.call_triggers)))
            else:
                yield closer

    def _false_starts(self, stage: Stage) -> Iterable[str]:
        for link in self.links:
            for cue in self.cues[link.source] if link.target is stage else ():
                if cue.text.startswith(link.text) and cue.link.target is not stage:
                    yield trigger(cue.text[len(link.text) :].strip(_BLANKS))

    def _call_markers(self) -> Iterable[str]:
        """Markers of calls, which content must not hold even where no call can follow it."""
        reasoning = self.format.reasoning
        for link in self.links:
            found = MARKER.match(link.text.lstrip(GAP))
            is_call = found and link.source is Stage.START and isinstance(link.target, int)
            if found and is_call and not (reasoning and found[0] in reasoning.opener + reasoning.closer):
                yield found[0]

    def _reserved(self) -> Iterable[str]:
        """Names that would make a call read as text, like `user` where ` to=user` opens the answer."""
        for call in self.links:
            if isinstance(call.target, int) and self.shapes[call.target][0] is Slot.NAME:
                between = self.shapes[call.target][1]
                assert isinstance(between, tuple)
                name = re.compile(rf"{re.escape(call.text)}(.+?){re.escape(trigger(between[0]))}")
                for other in self.links:
                    found = name.match(other.text)
                    if found and other.source == call.source and other.target in TEXTS:
                        yield found[1]


def syntax_for(format: Format, content: Content, choice: str, names: tuple[str, ...]) -> Syntax:
    """Most formats have one syntax for all sets of tools."""
    shared = _syntax(format, content, choice, ())
    return _syntax(format, content, choice, names) if shared.has_names else shared


_syntax = lru_cache(maxsize=128)(Syntax)


def _loosened_shape(shape: Shape, format: Format) -> Shape:
    """Arguments that take whitespace before their first tag need none from the literal before them."""
    is_spaced = format.style and format.style.spaced and format.style.key_open
    pieces: list[Slot | tuple[str, ...]] = []
    for piece, following in zip(shape, (*shape[1:], None), strict=True):
        is_blank = not isinstance(piece, Slot) and not "".join(piece).strip()
        if is_blank and following is Slot.ARGUMENTS and is_spaced:
            pieces.append(("",))
        else:
            pieces.append(piece if isinstance(piece, Slot) else tuple(dict.fromkeys(map(loosened, piece))))
    return tuple(pieces)


def _triggers(cues: Iterable[Cue], names: tuple[str, ...]) -> tuple[str, ...]:
    starts = _distinct(trigger(cue.text) for cue in cues)
    return _distinct(it.replace(WORD, name) for it in starts for name in (names if WORD in it else [""]))


def _distinct(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, texts)))
