"""Strings and bytes."""

from __future__ import annotations

from .digits import either
from .patterns import to_ecma
from .schemas import Config, Core, Schema, all_of, matching, noted, nothing, string

_ASCII = r"[\x00-\x7f]*"
_NOT_SPACE = r"[^\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
_STRIPPED = rf"({_NOT_SPACE}([\s\S]*{_NOT_SPACE})?)?"


def _with_lengths(least: int | None, most: int | None) -> Schema:
    lengths = {"minLength": least, "maxLength": most}
    return {"type": "string"} | {keyword: length for keyword, length in lengths.items() if length is not None}


def text_schema(core: Core, config: Config) -> Schema:
    least, most, strips, lowers, uppers = (
        core.get(name, config.get(f"str_{name}"))
        for name in ("min_length", "max_length", "strip_whitespace", "to_lower", "to_upper")
    )
    schema = _with_lengths(least, most)
    engine = core.get("regex_engine", config.get("regex_engine", "rust-regex"))
    later = core.get("later_patterns", ())
    patterns = [pattern for pattern in (core.get("pattern"), *later) if pattern is not None]
    for pattern in patterns:
        schema = all_of(schema, {"pattern": to_ecma(pattern, engine)})
    if core.get("ascii_only"):
        schema = matching(schema, _ASCII)
    if strips and (least or patterns):  # they are checked on what is left
        schema = matching(schema, _STRIPPED)
    if later and (lowers or uppers):  # and these after the change of case, so nothing may change
        changes = "Lowercased" if lowers else "Uppercased"
        schema = all_of(schema, {"pattern": to_ecma(rf"^\P{{Changes_When_{changes}}}*$", "rust-regex")})
    return schema


def _base64(least: int, most: int | None, *, url_safe: bool, ascii_only: bool) -> str | None:
    """Padded, and with no stray bit in the last digit. `least` and `most` count bytes."""
    last_two = "_-" if url_safe else "+/"
    first = second = third = fourth = f"[A-Za-z0-9{last_two}]"
    ends = ["", "[AQgw]==", "[AEIMQUYcgkosw048]="]
    if ascii_only:
        first, second, third = "[A-Za-f]", "[A-HQ-Xg-nw-z0-3]", "[ABEFIJMNQRUVYZcdghklopstwx014589]"
    options = []
    for rest, head in enumerate(("", first, first + second)):
        fewest, groups = max(-((rest - least) // 3), 0), None if most is None else (most - rest) // 3
        if groups is None or fewest <= groups:
            count = f"{{{fewest},{'' if groups is None else groups}}}"
            options.append(f"({first}{second}{third}{fourth}){count}{head}{ends[rest]}")
    return either(*options)


def bytes_schema(core: Core, config: Config) -> Schema:
    """Lengths count the bytes, not the characters that spell them."""
    least, most = core.get("min_length"), core.get("max_length")
    encoding = core.get("encoding", config.get("val_json_bytes", "utf8"))
    if encoding == "utf8":
        schema = _with_lengths(least, most)
        return schema if most is None else noted(matching(schema, _ASCII), "narrowed to ASCII")
    if encoding == "hex":
        return string(f"([0-9a-fA-F]{{2}}){{{least or 0},{'' if most is None else most}}}")
    is_text = core.get("is_text", False)
    regex = _base64(least or 0, most, url_safe=encoding == "base64url", ascii_only=is_text)
    if regex is None:
        return nothing("no length lies within the bounds")
    return noted(string(regex), "narrowed to the encoding of ASCII") if is_text else string(regex)
