"""What models are known to write although their templates do not render it."""

from __future__ import annotations

from dataclasses import replace

from .formats import Format, Link, Shape, Slot, Stage

_RECIPIENT, _COMMENTARY, _MESSAGE = " to=functions.", "<|channel|>commentary", "<|message|>"
_CONTENT_TYPES = (" json", " <|constrain|>json", "<|constrain|>json", "")
_PYTHON_TAG = "<|python_tag|>"


def with_habits(format: Format, source: str) -> Format:
    calls = [link for link in format.links if link.target == 0]
    if all(link.text.endswith(_RECIPIENT) for link in calls) and _COMMENTARY in format.shapes[0][1][0]:  # type: ignore[index]
        return _harmony(format, calls)
    if _PYTHON_TAG in source and not any(_PYTHON_TAG in link.text for link in calls):
        # Llama 3 may open a call with this token, and end it as a message that expects a result.
        tagged = [link._replace(text=_PYTHON_TAG + link.text) for link in calls if link.source is Stage.START]
        ending = min((it.text for it in format.links if it.source == 0 and it.target is Stage.END), key=len)
        return replace(format, links=(*format.links, *tagged, Link(0, ending + "<|eom_id|>", Stage.END)))
    return format


def _harmony(format: Format, calls: list[Link]) -> Format:
    """gpt-oss puts the recipient after the channel, and may tell the user something before a call."""
    shapes: tuple[Shape, ...] = tuple(
        (Slot.NAME, tuple(channel + kind + _MESSAGE for kind in _CONTENT_TYPES), Slot.ARGUMENTS)
        for channel in (_COMMENTARY, "")
    )
    leads = [(link.source, link.text.removesuffix(_RECIPIENT)) for link in calls]
    links = [Link(source, lead + _COMMENTARY + _MESSAGE, Stage.PREAMBLE) for source, lead in leads]
    for source, lead in (*leads, (Stage.PREAMBLE, "<|end|><|start|>assistant")):
        links += [Link(source, lead + _RECIPIENT, 0), Link(source, lead + _COMMENTARY + _RECIPIENT, 1)]
    links += [
        link._replace(source=1) for link in format.links if link.source == 0 and link.target is Stage.END
    ]
    return replace(format, shapes=shapes, links=tuple(dict.fromkeys((*format.links, *links))))
