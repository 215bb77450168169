"""What models are known to write although their templates do not render it.

Each rule looks at the form of a format, and not at a model's name, so it also holds for formats yet to come.
"""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import product

from .formats import MARKER, Format, Link, Shape, Slot, Stage, trigger

_RECIPIENT, _MESSAGE, _NEXT = " to=functions.", "<|message|>", "<|end|><|start|>assistant"
_ANALYSIS, _COMMENTARY, _FINAL = (f"<|channel|>{name}" for name in ("analysis", "commentary", "final"))
_CONTENT_TYPES = ("", *(lead + kind for lead in (" ", "<|constrain|>") for kind in ("json", "code")))
_PYTHON_TAG = "<|python_tag|>"
_NAME_KEY = '{"name": "'


def with_variants(format: Format, source: str) -> Format:
    """`source` is the text of the template."""
    if any(link.text.endswith(_FINAL + _MESSAGE) for link in format.links):
        return _harmony(format)
    if not format.shapes:
        return format
    return _with_followers(_with_links(format, _as_llama(format, source) + _without_opener(format)))


def _with_links(format: Format, links: list[Link]) -> Format:
    return replace(format, links=tuple(dict.fromkeys((*format.links, *links))))


def _endings(format: Format) -> list[Link]:
    """Of the last call, the shortest first."""
    endings = [link for link in format.links if link.source == 0 and link.target is Stage.END]
    return sorted(endings, key=lambda link: len(link.text))


def _as_llama(format: Format, source: str) -> list[Link]:
    """A call in bare JSON may begin as the tool's declaration does, or with Llama's token for code."""
    calls = [link for link in format.links if link.target == 0]
    links = []
    if any(link.text.strip() == _NAME_KEY for link in calls):
        typed = '{"type": "function", "name": "'
        links += [link._replace(text=link.text.replace(_NAME_KEY, typed)) for link in calls]
    if _PYTHON_TAG in source and not any(_PYTHON_TAG in link.text for link in calls):
        first = [link for link in (*calls, *links) if link.source is Stage.START]
        links += [link._replace(text=_PYTHON_TAG + link.text) for link in first]
        links.append(Link(0, _endings(format)[0].text + "<|eom_id|>", Stage.END))
    return links


def _without_opener(format: Format) -> list[Link]:
    """Where a call is known by its own start, the markers around it may be left out."""
    leads = (it.text.strip() for it in format.links if it.source is Stage.PREAMBLE and it.target == 0)
    opener = MARKER.match(lead := next(leads, ""))
    inner = lead[opener.end() :].lstrip() if opener else ""
    is_json = bool(re.match(r'[\[\s]*\{\s*"', inner)) and format.shapes[0][0] is Slot.NAME
    if not opener or not (is_json or re.match(r"<\S{3}", inner)):
        return []
    closer = re.search(rf"(?<=\S)\s*({MARKER.pattern})\Z", _endings(format)[0].text.rstrip())
    links = []
    for link in format.links:
        # In the middle of prose, JSON is more likely an example than a call.
        if link.target == 0 and link.text.endswith(lead) and not (is_json and link.source is Stage.PREAMBLE):
            links.append(Link(link.source, link.text.removesuffix(lead) + inner, 0, is_lapse=True))
    if closer:
        leaving = [link for link in (*_endings(format), *links) if link.source == 0]
        links += [it._replace(text=it.text.replace(closer[0], "", 1), is_lapse=True) for it in leaving]
    return links


def _with_followers(format: Format) -> Format:
    """A tagged string may hold its own closer, unless another argument or the end of the call follows."""
    style, shape = format.style, format.shapes[0]
    if style is None or not style.raw_strings or style.quote or style.after_closing_key is not None:
        return format
    after = shape[shape.index(Slot.ARGUMENTS) + 1 :][:1]
    texts = [it.text for it in format.links if it.source == 0] if not after else after[0]
    assert not isinstance(texts, Slot)
    followers = tuple(dict.fromkeys([style.key_open, *(trigger(text.strip()) for text in texts)]))
    are_tags = all(text.startswith("<") for text in (style.value_close, *followers))
    if not are_tags or style.separator or style.values == ("tags",) or style.value_close in followers:
        return format
    return replace(format, style=replace(style, followers=followers))


def _harmony(format: Format) -> Format:
    """gpt-oss writes any number of messages, with the recipient of a call on either side of the channel."""
    leads = [(Stage.START, ""), (Stage.REASONING, _NEXT), (Stage.PREAMBLE, _NEXT)]
    links = [Link(Stage.REASONING, _NEXT + _ANALYSIS + _MESSAGE, Stage.REASONING)]
    links += [Link(source, lead + _COMMENTARY + _MESSAGE, Stage.PREAMBLE) for source, lead in leads[:2]]
    for (source, lead), kind in product(leads, _CONTENT_TYPES):
        links.append(Link(source, lead + _FINAL + kind + _MESSAGE, Stage.CONTENT))
    if not format.shapes:
        return _with_links(format, links)
    channels = (_COMMENTARY, _ANALYSIS)
    for source, lead in leads:
        links.append(Link(source, lead + _RECIPIENT, 0))
        links += [Link(source, lead + channel + _RECIPIENT, 1) for channel in channels]
    links += [link._replace(source=1) for link in _endings(format)]
    shapes: tuple[Shape, ...] = tuple(
        (Slot.NAME, tuple(it + kind + _MESSAGE for it in after for kind in _CONTENT_TYPES), Slot.ARGUMENTS)
        for after in (channels, ("",))
    )
    return _with_links(replace(format, shapes=shapes), links)
