"""Learns how a template spells arguments, from calls that differ in one value."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from ..constraints.arguments import ArgumentStyle
from ..errors import ConstraintError
from .formats import MARKER, FormatError
from .probes import KEYS, NUMBERS, WORDS, Prober, common_end, common_start

ONE_ARGUMENT = {KEYS[0]: WORDS[0]}
"""The arguments of the calls from which the rest of a format is learned."""
_JSON = re.compile(rf'\{{\s*"{KEYS[0]}"\s*:\s*"{WORDS[0]}"\s*\}}')
_PYTHON = re.compile(_JSON.pattern.replace('"', "'"))
_SAMPLES: dict[str, tuple[Any, str]] = {
    "number": (1.5, r"1\.5"),
    "boolean": (True, "true|True"),
    "null": (None, "null|None"),
    "array": ([NUMBERS[0]], rf"\[\s*{NUMBERS[0]}\s*\]"),
    "object": ({KEYS[1]: NUMBERS[0]}, r"\{[^{]*\}"),
}


def is_python_dict(text: str) -> bool:
    return _PYTHON.search(text) is not None


def learn_style(prober: Prober) -> tuple[ArgumentStyle | None, re.Pattern[str]]:
    """The style, None for JSON, and a pattern that finds the `ONE_ARGUMENT` arguments."""

    def render(*values: Any) -> str:
        return prober.turn([dict(zip(KEYS, values, strict=False))]) or ""

    text = render(WORDS[0])
    if _JSON.search(text):
        return None, _JSON
    if is_python_dict(text):
        return ArgumentStyle(values=("json", "python"), loose_escapes=True), _PYTHON
    before, to_string, after_string = _around(text, WORDS[0])
    _, to_number, after = _around(render(NUMBERS[0]), str(NUMBERS[0]))
    quote = after_string.removesuffix(after)
    if not after_string.endswith(after) or not to_string.endswith(quote):
        raise FormatError("it does not write the same quote on both sides of a string")
    between, found, _ = _around(render(*NUMBERS), str(NUMBERS[0]))[2].partition(KEYS[1])
    if not found:
        raise FormatError("it drops the second argument of a call")

    openings = {"string": to_string.removesuffix(quote), "integer": to_number}
    samples = {
        kind: render(value).partition(KEYS[0])[2].removesuffix(after) for kind, (value, _) in _SAMPLES.items()
    }
    for kind, sample in samples.items():
        if value := re.search(rf"(?:{_SAMPLES[kind][1]})\Z", sample):
            openings[kind] = sample[: value.start()]
    row = _types(openings) | _values(render, quote, samples, to_number)
    layout = _layout(before, between, after, render())
    plain = layout["key_open"] + KEYS[0] + to_string + WORDS[0] + quote + layout["value_close"]
    if KEYS[0] in layout["value_close"]:
        layout["value_close"], _, layout["after_closing_key"] = layout["value_close"].partition(KEYS[0])
    try:
        style = _loosened(ArgumentStyle(**row, **layout), render)
    except ConstraintError:
        raise FormatError("nothing that it writes says where a string ends") from None
    space = r"\s*" if layout.get("spaced") else ""
    return style, re.compile(space + re.escape(plain) + space)


def _loosened(style: ArgumentStyle, render: Any) -> ArgumentStyle:
    """With any amount of whitespace where the template's own means nothing, and a wrapper if it has one."""
    style = replace(style, loose_escapes="python" in style.values)
    opener, closer, separator = style.key_open.lstrip(), style.value_close.strip(), style.separator.strip()
    if not (opener and closer):
        has_end = style.quote or closer or not style.raw_strings
        return replace(style, separator=separator, spaced=True) if separator and has_end else style
    style = replace(
        style, key_open=opener, value_close=style.value_close.rstrip(), separator=separator, spaced=True
    )
    if tags := re.fullmatch(rf"({MARKER.pattern})\s*({MARKER.pattern}\s*)", style.key_close):
        style = replace(style, key_close=tags[1], value_open=tags[2], padded=("keys",))
    if not style.raw_strings or style.quote or style.values == ("tags",):
        return style
    before_value = "value_open" if style.value_open else "key_close"
    if (literal := getattr(style, before_value)).endswith("\n") and style.value_close == f"\n{closer}":
        style = replace(style, **{before_value: literal[:-1]}, value_close=closer, margin="\n")
        return replace(style, padded=(*style.padded, "values"))
    awkward = f"{WORDS[0]}<&\n{WORDS[1]}"
    (plain, _, after), (wrapped, found, rest) = (
        render(WORDS[0]).partition(WORDS[0]),
        render(awkward).partition(awkward),
    )
    wrapper = wrapped.removeprefix(plain), rest.removesuffix(after)
    is_wrapped = found and wrapped.startswith(plain) and rest.endswith(after) and all(wrapper)
    return replace(style, wrapper=wrapper) if is_wrapped else style


def _around(text: str, value: str) -> tuple[str, str, str]:
    """What stands before the first key, between it and its value, and after that."""
    before, key, rest = text.partition(KEYS[0])
    between, found, after = rest.partition(value)
    if not key or not found or not between:
        raise FormatError("it does not write an argument as its name and then its value")
    return before, between, after


def _types(openings: dict[str, str]) -> dict[str, Any]:
    """From what stands between a key and a value of each type."""
    key_close = common_start(*openings.values())
    if len(set(openings.values())) == 1:
        return {"key_close": key_close}
    rests = {kind: text[len(key_close) :] for kind, text in openings.items()}
    if rests.get("number") == rests["integer"]:
        del rests["integer"]
    if not key_close:
        raise FormatError("nothing that it writes says where the name of an argument ends")
    value_open = common_end(*rests.values())
    types = tuple((kind, text.removesuffix(value_open)) for kind, text in rests.items())
    return {"key_close": key_close, "types": types, "value_open": value_open}


def _values(render: Any, quote: str, samples: dict[str, str], to_number: str) -> dict[str, Any]:
    nested = render([True, {KEYS[1]: WORDS[1]}])
    words = samples["boolean"].endswith("True") or samples["null"].endswith("None")
    if quote and re.search(rf"\{{\s*{KEYS[1]}\s*:\s*{re.escape(quote + WORDS[1] + quote)}", nested):
        return {"values": ("bare",), "raw_strings": True, "quote": quote, "python_words": words}
    if json.dumps(KEYS[1]) not in nested and repr(KEYS[1]) not in nested:
        item_open, _, item_close = samples["array"].removeprefix(to_number).partition(str(NUMBERS[0]))
        if not (item_open and item_close):
            raise FormatError("it writes lists and objects neither as JSON, nor as Python, nor as tags")
        items = {"item_open": item_open, "item_close": item_close}
        return {"values": ("tags",), "raw_strings": True, "python_words": words, **items}
    # A model writes the quotes of Python as Python does, also where its template escapes nothing.
    is_raw = quote not in ("'", '"')
    is_python = repr(KEYS[1]) in nested or quote == "'"
    values = ("json", "python") if is_python else ("json",)
    return {"values": values, "raw_strings": is_raw, "quote": quote if is_raw else "", "python_words": words}


def _layout(before: str, between: str, after: str, empty: str) -> dict[str, Any]:
    """Splits what stands between two arguments, in the way that also explains a call without any."""
    value_close = common_start(between, after)
    key_open = common_end(between[len(value_close) :], before)
    wide_open = common_end(between, before)
    splits = [(value_close, key_open), (common_start(between.removesuffix(wide_open), after), wide_open)]
    for close, open_ in splits:
        if before.removesuffix(open_) + after[len(close) :] == empty:
            return {
                "value_close": close,
                "separator": between[len(close) :].removesuffix(open_),
                "key_open": open_,
            }
    separator = between[len(value_close) :].removesuffix(key_open)
    if value_close.strip() and key_open.strip():
        literals = {
            "value_close": value_close.rstrip(),
            "separator": separator.strip(),
            "key_open": key_open.lstrip(),
        }
        return {**literals, "spaced": True}
    return {"value_close": value_close, "separator": separator, "key_open": key_open}
