"""Regexes that compare digits with a bound."""

from __future__ import annotations


def either(*options: str | None) -> str | None:
    """None stands for a regex that matches nothing."""
    left = [option for option in dict.fromkeys(options) if option is not None]
    return f"({'|'.join(left)})" if len(left) > 1 else left[0] if left else None


def at_least(bound: str) -> str:
    """Matches the start of a text that is laid out like `bound` and sorts no lower.

    Zeros at the end of the bound may be missing from the text, as those of a fraction are.
    """
    regex = ""
    for char in reversed(bound.rstrip("0.")):
        if char in "012345678":
            regex = f"([{int(char) + 1}-9]|{char}{regex})" if regex else f"[{char}-9]"
        else:
            regex = ("\\." if char == "." else char) + regex
    return regex


def between(low: str | None, above: str | None) -> str:
    """A look-ahead for the texts from `low` up to, but without, `above`."""
    return (f"(?={at_least(low)})" if low else "") + (f"(?!{at_least(above)})" if above else "")


def whole_numbers(low: int, high: int) -> str:
    """The numerals from `low` to `high`, for 0 <= low <= high."""
    options = []
    while low <= high:
        zeros = 0
        while low and low % 10 ** (zeros + 1) == 0 and low + 10 ** (zeros + 1) - 1 <= high:
            zeros += 1
        step = 10**zeros
        head, first = divmod(low // step, 10)
        last = min(9, first + (high - low + 1) // step - 1)
        digit = f"[{first}-{last}]" if last > first else str(first)
        options.append(f"{head or ''}{digit}" + (rf"\d{{{zeros}}}" if zeros else ""))
        low += (last - first + 1) * step
    return f"({'|'.join(options)})"
