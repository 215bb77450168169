"""Learns a format from a template, by rendering turns that differ in one thing.

In each rendered turn the probe's own words are replaced by one character each. What is left between those
characters are the literals of the call's shape, and the links. Nothing here knows a marker by its name,
except where a template never shows its reasoning.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import product

from .formats import (
    MARKER,
    PLAIN,
    Format,
    FormatError,
    Link,
    Reasoning,
    Shape,
    Slot,
    Stage,
    State,
    thinking_format,
    trigger,
)
from .probes import CONTENT, IDS, LATER, NAMES, THOUGHT, MessageForm, Prober, common_start
from .styles import ONE_ARGUMENT, is_python_dict, learn_style
from .templates import Template

_THOUGHT, _CONTENT, _CALL = "\ue004", "\ue005", "\ue006"
_SLOTS = "".join(slot.value for slot in Slot)
_REASONING_KEYS = ("reasoning_content", "thinking", "reasoning", "thought", "tool_plan")
_THINK_CLOSER = re.compile(r"</(?:\w+:)?(?:think|thinking|thought)>|\[/THINK\]")
_THINKS = re.compile("reasoning|thinking|thought")
_LONGEST_OPENING = 80


def find_prober(template: Template) -> Prober | None:
    """A prober to which the template shows a call. None if there is none."""
    for followed, ids in product((False, True), ("any", "named")):
        shown = []
        for no_content, as_text in product(("", None), (False, True)):
            prober = Prober(
                template, MessageForm(as_text, no_content, "any" if ids == "any" else "named", followed)
            )
            text = prober.turn([ONE_ARGUMENT]) or ""
            if NAMES[0] in text and next(iter(ONE_ARGUMENT.values())) in text:
                if not is_python_dict(text):  # which a template prints that expects JSON text
                    return prober
                shown.append(prober)
        if shown:
            return shown[0]
    return None


def learn(prober: Prober, thinking: Prober) -> Format:
    """`thinking` renders with the reasoning switched on. Raises `FormatError`."""
    return _Learner(prober, thinking).format()


def learn_frame(template: Template, thinking: Template) -> Format:
    """What stands around the content of a turn without tools."""
    form = MessageForm(has_tools=False)
    prober = Prober(template, form)
    try:
        frame = _Learner(prober, Prober(thinking, form)).frame()
    except FormatError:  # so only a usual marker of reasoning counts, in the template or opened by its prompt
        prompt = prober.tail([], prompt=True) or ""
        closer = _THINK_CLOSER.search(template.source + prompt.replace("<", "</"))
        return thinking_format(closer[0].replace("/", ""), closer[0]) if closer else PLAIN
    if frame.reasoning is None and _THINKS.search(template.source) and (caller := find_prober(template)):
        with suppress(FormatError):  # some show their reasoning only beside calls
            if found := learn(caller, Prober(thinking, caller.form)).reasoning:
                return thinking_format(found.opener, found.closer) if frame.may_begin_with_content else frame
    return frame


class _Learner:
    def __init__(self, prober: Prober, thinking: Prober) -> None:
        self._prober = prober
        self._thinking = thinking
        self._indices: list[str] = []
        self._key = _REASONING_KEYS[0]
        self._prompt = prober.tail([], prompt=True) or ""

    def frame(self) -> Format:
        turns, head, opening = self._turns()
        links, reasoning = self._explain(turns, head, opening)
        if opening.strip() and reasoning is None and not all(turn.startswith(opening) for turn in turns):
            raise FormatError("its prompt does not end as an assistant's turn begins")
        ending = Link(Stage.CONTENT, "", Stage.END)
        return Format(tuple(dict.fromkeys([*links, ending])), (), None, reasoning).after(self._prompt)

    def format(self) -> Format:
        prober, form = self._prober, self._prober.form
        style, arguments = learn_style(prober)
        turns, head, opening = self._turns()
        turns = [arguments.sub(Slot.ARGUMENTS.value, turn) for turn in turns]
        self._find_indices(turns)
        turns = [self._with_indices(turn) for turn in turns]
        core = re.search(f"[{_SLOTS}].*[{_SLOTS}]", turns[0], re.DOTALL)
        if core is None or core[0].count(Slot.ARGUMENTS.value) != 1 or Slot.NAME.value not in core[0]:
            raise FormatError("it does not write a call as its name and, once, its arguments")
        links, reasoning = self._explain([turn.replace(core[0], _CALL) for turn in turns], head, opening)
        wants_nine = prober.turn([ONE_ARGUMENT], ids=["call_" + IDS[0] * 2]) is None
        return Format(
            tuple(dict.fromkeys(_with_preamble(links))),
            (_shape(core[0]),),
            style,
            reasoning,
            ids="nine" if wants_nine else form.ids,
            arguments_as_text=form.as_text,
            no_content=form.no_content,
        ).after(self._prompt)

    def _explain(self, turns: list[str], head: str, opening: str) -> tuple[list[Link], Reasoning | None]:
        links, reasoning = self._with_reasoning(self._with_ends(_links(map(_path, turns))), head, opening)
        if not (reasoning and (reasoning.opener in opening or reasoning.closer in opening)):
            links = [
                it._replace(text=it.text.removeprefix(opening)) if it.source is Stage.START else it
                for it in links
            ]
        if not any(link.target is Stage.CONTENT for link in links):
            raise FormatError(f"it renders no answer in prose ({self._prober.error})")
        return links, reasoning

    def _turns(self) -> tuple[list[str], str, str]:
        """The model's own texts, with a character for each word of the probes, and the two of `_head`."""
        tails = self._tails()
        head, opening = self._head(tails)
        return [_abstract(tail[len(head) :]) for tail in tails if tail.startswith(head)], head, opening

    def _tails(self) -> list[str]:
        """With tools, a turn with one call comes first."""
        has_tools = self._prober.form.has_tools

        def turn(
            count: int, content: str | None = "", prober: Prober = self._prober, **fields: str
        ) -> str | None:
            return (
                prober.turn([ONE_ARGUMENT] * count, content, IDS, **fields)
                if has_tools or not count
                else None
            )

        tails = [turn(1), turn(2), turn(3), turn(1, None), turn(0, CONTENT)]
        thought: list[str | None] = []
        for prober, key in product((self._prober, self._thinking), _REASONING_KEYS):
            fields = {key: THOUGHT}
            thought = [turn(1, "", prober, **fields), turn(0, CONTENT, prober, **fields)]
            if thought := [tail for tail in thought if tail and THOUGHT in tail]:
                self._key = key
                thought = [*thought, turn(1, CONTENT, prober, **fields)]
                break
        # gpt-oss shows the content beside a call as reasoning.
        beside = turn(1, CONTENT)
        if beside and beside.replace(CONTENT, THOUGHT) not in thought:
            tails.append(beside)
        # A template may print None for a content that is None.
        return [
            tail
            for tail in (*tails, *thought)
            if tail and tail.count("None") <= (tails[0] or tail).count("None")
        ]

    def _head(self, tails: list[str]) -> tuple[str, str]:
        """What precedes the model's own text in the tails, and what the prompt writes after that."""
        head = common_start(self._prompt, *tails)
        if len(self._prompt) - len(head) <= _LONGEST_OPENING:
            return head, self._prompt[len(head) :]
        # The prompt has an instruction that earlier turns lack, so only its end can be found in them.
        shared = common_start(*tails)
        for marker in MARKER.finditer(self._prompt):
            before, header, _ = shared.partition(self._prompt[marker.start() :].rstrip())
            if header:
                return before + header, ""
        raise FormatError("its prompt does not end as an assistant's turn begins")

    def _find_indices(self, turns: list[str]) -> None:
        """An index is a number that goes up by one from call to call, in the same surroundings."""
        text = max(turns, key=lambda turn: turn.count(Slot.ARGUMENTS.value))
        numbers: dict[str, list[int]] = {}
        for found in re.finditer(r"(?<=(\D))(\d+)(?=(\D))", text, re.ASCII):
            numbers.setdefault(rf"(?<={re.escape(found[1])})\d+(?={re.escape(found[3])})", []).append(
                int(found[2])
            )
        self._indices = [place for place, seen in numbers.items() if seen in ([0, 1, 2], [1, 2, 3])]

    def _with_indices(self, turn: str) -> str:
        return re.sub("|".join(self._indices), Slot.INDEX.value, turn) if self._indices else turn

    def _with_ends(self, links: list[Link]) -> list[Link]:
        """The marker that ends the turn may be written, or be left to the end-of-sequence token."""
        prober = self._prober
        after_user = prober.tail([]) or ""
        # Some write this after every last message.
        trailer = after_user.removeprefix(trigger(after_user)).strip()
        eos = prober.template.end

        def own(text: str) -> str:
            return text.rstrip().removesuffix(trailer).rstrip()

        prose = next(
            (own(it.text) for it in links if it.source is Stage.CONTENT and it.target is Stage.END), ""
        )
        markers = MARKER.findall(prose) or [prose.strip()]
        end = eos if eos and eos in prose else markers[0 if prober.form.followed else -1]
        going_on = [link.text for link in links if link.source == link.target == 0][:1]
        ended = []
        for link in links:
            if link.target is not Stage.END:
                is_after_end = (
                    link.source == link.target and link.text not in going_on and end and end in link.text
                )
                ended += [] if is_after_end else [link]
                continue
            text, last = own(link.text), ""
            if end and end in text:
                text, last = (
                    text.partition(end)[0] if prober.form.followed else text.rpartition(end)[0],
                    end,
                )
            elif end and (found := MARKER.findall(text)) and text.endswith(found[-1]):
                closes = re.match(r"[<\[]/", found[-1]) or any(
                    found[-1] in separator for separator in going_on
                )
                if not closes and not any(_is_pair(found[-1], other.text) for other in links):
                    text, last = text.removesuffix(found[-1]), found[-1]
            elif not end:
                text, last = link.text.rstrip().removesuffix(trailer), self._next_marker(link.source)
            ended += [link._replace(text=one) for one in (text.rstrip(), text, text + last)]
        return [link._replace(text=link.text.lstrip()) if link.source in _TEXTS else link for link in ended]

    def _next_marker(self, source: State) -> str:
        """Where a turn has no end of its own, the model stops with the marker that opens the next."""
        calls, content = ([], CONTENT) if source is Stage.CONTENT else ([ONE_ARGUMENT], "")
        alone = self._prober.turn(calls, content) or ""
        followed = Prober(self._prober.template, self._prober.form._replace(followed=True)).turn(
            calls, content
        )
        found = (
            MARKER.match((followed or LATER).removeprefix(alone))
            if (followed or "").startswith(alone)
            else None
        )
        return found[0] if found else ""

    def _with_reasoning(
        self, links: list[Link], head: str, opening: str
    ) -> tuple[list[Link], Reasoning | None]:
        openers = [
            link.text for link in links if link.target is Stage.REASONING and link.source is Stage.START
        ]
        leaving = [link for link in links if link.source is Stage.REASONING]
        first = [link for link in links if link.source is Stage.START and link.target is not Stage.REASONING]
        later = [link for link in links if link.source is not Stage.START]
        if openers and leaving and all(link.text for link in leaving):
            opener, closer = openers[0], trigger(leaving[0].text)
            if not opener.strip():  # every turn has the opener, so it was taken for a part of the head
                opener = head[max((it.start() for it in MARKER.finditer(head)), default=0) :] + opener
                if not any(closer in link.text for link in first):
                    return [*first, *(link for link in later if link not in leaving)], None
            links = [Link(Stage.START, opener, Stage.REASONING)]
        elif found := _THINK_CLOSER.search(self._prober.template.source) or re.search(
            r"<\w+>(?=\s*\Z)", opening
        ):
            opener = found[0].replace("/", "")
            closer = f"{opener[0]}/{opener[1:]}"
            links, later = (
                [Link(Stage.START, opener, Stage.REASONING)],
                [it for it in later if it not in leaving],
            )
            leaving = []
        else:
            return [*first, *(link for link in later if link not in leaving)], None
        reasoning = Reasoning(opener.strip(), closer, self._key)
        empty = re.compile(rf"\s*(?:{re.escape(reasoning.opener)})?\s*{re.escape(closer)}")
        bridge = (
            next(
                (
                    out.text.removesuffix(link.text.lstrip())
                    for out, link in product(leaving, first)
                    if link.text.strip()
                    and out.text.endswith(link.text.lstrip())
                    and not empty.match(link.text)
                ),
                closer,
            ).rstrip()
            or closer
        )
        for link in first:
            skipped = empty.match(link.text)
            rest = link.text[skipped.end() :] if skipped else link.text
            links += [link, link._replace(text=rest)] if skipped or self._is_closed(closer) else [link]
            if MARKER.fullmatch(bridge) or not any(out.target == link.target for out in leaving):
                # Where the template never shows the way on, most models leave an empty line.
                gap = "" if leaving or skipped or rest else "\n\n"
                links.append(Link(Stage.REASONING, bridge + gap + rest, link.target))
        return [*leaving, *links, *later], reasoning

    def _is_closed(self, closer: str) -> bool:
        return closer in self._prober.template.source and bool(_THINK_CLOSER.fullmatch(closer))


_TEXTS = (Stage.REASONING, Stage.PREAMBLE, Stage.CONTENT, Stage.AFTERWORD)


def _abstract(text: str) -> str:
    text = re.sub("|".join(NAMES), Slot.NAME.value, text)
    text = re.sub("|".join(IDS), Slot.ID.value, text)
    return text.replace(THOUGHT, _THOUGHT).replace(CONTENT, _CONTENT)


def _is_pair(closer: str, text: str) -> bool:
    """Whether the text has the marker that this one closes, like `<|calls_begin|>` for `<|calls_end|>`."""
    pairs = (("end", "begin"), ("end", "start"), ("END", "START"), ("suffix", "prefix"))
    return any(end in closer and closer.replace(end, start) in text for end, start in pairs)


def _path(turn: str) -> list[Link]:
    """The links of one turn. There are none if its texts come in an order that no model writes."""
    pieces = re.split(f"([{_THOUGHT}{_CONTENT}{_CALL}])", turn)
    holes = pieces[1::2]
    if re.search(f"[{_SLOTS}]", turn):
        raise FormatError("it does not write every call in the same way")
    states: list[State] = [Stage.START]
    for at, hole in enumerate(holes):
        if hole != _CONTENT:
            states.append(0 if hole == _CALL else Stage.REASONING)
        elif _CALL in holes:
            states.append(Stage.AFTERWORD if _CALL in holes[:at] else Stage.PREAMBLE)
        else:
            states.append(Stage.CONTENT)
    if Stage.REASONING in states[2:] or holes.count(_CONTENT) > 1:
        return []
    return list(map(Link, states, pieces[::2], [*states[1:], Stage.END]))


def _links(paths: Iterable[list[Link]]) -> list[Link]:
    return list(dict.fromkeys(link for path in paths if len(path) > 1 for link in path))


def _with_preamble(links: list[Link]) -> list[Link]:
    """Where a template drops the content beside calls, or puts it last, a model may still begin with it."""
    if any(link.target is Stage.PREAMBLE for link in links):
        return links
    starts = [link for link in links if link.source is Stage.START]
    if not any(link.target is Stage.CONTENT and not link.text.strip() for link in starts):
        return links
    call = min((link.text.lstrip() for link in starts if link.target == 0), key=len)
    if not MARKER.match(call):
        return links
    entries = [link._replace(target=Stage.PREAMBLE) for link in links if link.target is Stage.CONTENT]
    return [*links, *entries, Link(Stage.PREAMBLE, call, 0)]


def _shape(core: str) -> Shape:
    pieces = re.split(f"([{_SLOTS}])", core)[1:-1]
    return tuple((piece,) if at % 2 else Slot(piece) for at, piece in enumerate(pieces))
