"""The string formats, each built once in a process."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from .constant_patterns import constant_pattern, fragment
from .shapes import Strings

_HEX = "[0-9A-Fa-f]"

_YEAR = "(?:[1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_BY_FOUR = "(?:0[48]|[2468][048]|[13579][26])"
_DATE = (
    f"(?:{_YEAR}-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
    f"|(?:[0-9]{{2}}{_BY_FOUR}|{_BY_FOUR}00)-02-29)"
)
_CLOCK = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_ZONE = f"(?:[Zz]|[+-]{_CLOCK})"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]+)?{_ZONE}"
_LEAP_TIME = rf"{_CLOCK}:(?:[0-5][0-9]|60)(?:\.[0-9]+)?{_ZONE}"
_DURATION_TIME = "T(?:[0-9]+H(?:[0-9]+M(?:[0-9]+S)?)?|[0-9]+M(?:[0-9]+S)?|[0-9]+S)"
_DURATION_DATE = "(?:[0-9]+Y(?:[0-9]+M(?:[0-9]+D)?)?|[0-9]+M(?:[0-9]+D)?|[0-9]+D)"
_DURATION = f"P(?:{_DURATION_DATE}(?:{_DURATION_TIME})?|{_DURATION_TIME}|[0-9]+W)"

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = fragment(rf"{_OCTET}(?:\.{_OCTET}){{3}}")


def _ipv6() -> str:
    group = f"{_HEX}{{1,4}}"
    last_two = f"(?:{group}:{group}|{_IPV4})"
    tails = [*(f"(?:{group}:){{{count}}}{last_two}" for count in range(5, -1, -1)), group, ""]
    heads = ["", *(f"(?:{group}(?::{group}){{0,{count}}})?" for count in range(7))]
    shortened = (f"{head}::{tail}" for head, tail in zip(heads, tails, strict=True))
    return f"(?:(?:{group}:){{6}}{last_two}|{'|'.join(shortened)})"


_IPV6 = fragment(_ipv6())

_LABEL = "[A-Za-z0-9](?:[A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_HOSTNAME = rf"{_LABEL}(?:\.{_LABEL})*"
_PLAIN_HOSTNAME = rf"(?!(?:.*\.)?[Xx][Nn]--){_HOSTNAME}"

_ATOM = "[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_DOMAIN_PART = "[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
_EMAIL = (
    rf'(?:{_ATOM}(?:\.{_ATOM})*|"(?:[ !#-\[\]-~]|\\[ -~])*")'
    rf"@(?:{_DOMAIN_PART}(?:\.{_DOMAIN_PART})*|\[(?:{_IPV4}|IPv6:{_IPV6})\])"
)

_INTERNATIONAL = "\xa0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef\U000e1000-\U000efffd" + "".join(
    f"{chr(plane << 16)}-{chr(plane << 16 | 0xFFFD)}" for plane in range(1, 14)
)
_PRIVATE = "\ue000-\uf8ff\U000f0000-\U000ffffd\U00100000-\U0010fffd"


def _uri(*, relative: bool, letters: str = "", query_letters: str = "") -> str:
    """RFC 3986, or RFC 3987 with its further letters."""
    plain = r"A-Za-z0-9._~!$&'()*+,;=\-"

    def one_of(more: str) -> str:
        return fragment(f"[{plain}{letters}{more}]|%{_HEX}{{2}}")

    host = rf"(?:\[(?:{_IPV6}|v{_HEX}+\.[{plain}:]+)\]|{one_of('')}*)"
    path = f"(?:/{one_of(':@/')}*)?"
    rooted = f"//(?:{one_of(':')}*@)?{host}(?::[0-9]*)?{path}|/(?:{one_of(':@')}+{path})?"
    scheme = "[A-Za-z][A-Za-z0-9+.-]*:"
    start = f"{scheme}(?:{rooted}|{one_of(':@')}+{path})?"
    if relative:
        start = f"(?:(?:{scheme})?(?:{rooted})?|(?:{scheme}{one_of(':@')}+|{one_of('@')}+){path})"
    return rf"{start}(?:\?{one_of(':@/?' + query_letters)}*)?(?:#{one_of(':@/?')}*)?"


_VARIABLE_PART = f"(?:[A-Za-z0-9_]|%{_HEX}{{2}})+"
_VARIABLE = rf"{_VARIABLE_PART}(?:\.{_VARIABLE_PART})*(?::[1-9][0-9]{{0,3}}|\*)?"
_URI_TEMPLATE = (
    rf"(?:[!#$&-;=?-\[\]_a-z~{_INTERNATIONAL}{_PRIVATE}]|%{_HEX}{{2}}"
    rf"|\{{[+#./;?&]?{_VARIABLE}(?:,{_VARIABLE})*\}})*"
)

_POINTER = "(?:/(?:[^/~]|~[01])*)*"


def _safe_regex() -> str:
    """Regexes that both ECMA-262 and Python take: groups three deep, and ranges that are plainly in order."""
    escape = r"\\[dDwWsSnrt^$\\.*+?()\[\]{}|/]"
    member = rf"(?:a-[a-z]|A-[A-Z]|0-[0-9]|1-[1-9]|[^\\\[\]^-]|{escape}|\\-)"
    simple = fragment(rf"[^\\^$.*+?()\[\]{{}}|]|\.|{escape}|\[\^?(?:-{member}*|{member}+-?)\]")
    count = "[0-9]{1,3},?|[01],[1-9]|2,[2-9]|3,[3-9]|4,[4-9]|[0-9],[1-9][0-9]{1,2}"
    quantifier = fragment(rf"(?:(?:[*+?]|\{{(?:{count})\}})\??)?")
    regex = rf"(?:(?:{simple}){quantifier}|[|^$]|\\b)*"
    for _ in range(3):
        regex = rf"(?:(?:{simple}|\((?:\?:)?{regex}\)){quantifier}|[|^$]|\\b)*"
    return regex


class _Spec(NamedTuple):
    """Where `regex` takes only some of the format, `narrowed` says how and `outer` takes all of it."""

    regex: str
    narrowed: str = ""
    outer: str = "(?s:.*)"
    max_length: int | None = None


_FORMATS = {
    "date": _Spec(_DATE),
    "time": _Spec(_TIME, "has no leap seconds", _LEAP_TIME),
    "date-time": _Spec(f"{_DATE}[Tt]{_TIME}", "has no leap seconds", f"{_DATE}[Tt]{_LEAP_TIME}"),
    "duration": _Spec(_DURATION),
    "email": _Spec(_EMAIL),
    "idn-email": _Spec(_EMAIL, "has only ASCII addresses", "(?s:.*@.*)"),
    "hostname": _Spec(_PLAIN_HOSTNAME, "has no xn-- labels", _HOSTNAME, 253),
    "idn-hostname": _Spec(
        rf"(?!(?:.*\.)?[^.]{{2}}--){_HOSTNAME}", "has only plain ASCII labels", max_length=253
    ),
    "ipv4": _Spec(_IPV4),
    "ipv6": _Spec(_IPV6),
    "uri": _Spec(_uri(relative=False)),
    "uri-reference": _Spec(_uri(relative=True)),
    "iri": _Spec(_uri(relative=False, letters=_INTERNATIONAL, query_letters=_PRIVATE)),
    "iri-reference": _Spec(_uri(relative=True, letters=_INTERNATIONAL, query_letters=_PRIVATE)),
    "uri-template": _Spec(_URI_TEMPLATE),
    "uuid": _Spec(f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"),
    "json-pointer": _Spec(_POINTER),
    "relative-json-pointer": _Spec(f"(?:0|[1-9][0-9]*)(?:#|{_POINTER})"),
    "regex": _Spec(_safe_regex(), "has only a safe subset of regexes"),
}


class StringFormat(NamedTuple):
    """`narrowed` says how the inner strings fall short of the format; "" if they do not."""

    inner: Strings
    outer: Strings
    narrowed: str


ENDLESS_FORMATS: set[Strings] = set()
"""Of the formats read so far, those with more strings than any text can use up."""


def read_format(name: str) -> StringFormat | None:
    return _read_format(name) if name in _FORMATS else None


@cache
def _read_format(name: str) -> StringFormat:
    regex, narrowed, outer, max_length = _FORMATS[name]

    def strings(regex: str) -> Strings:
        return Strings(0, max_length, (constant_pattern(regex),), name=f"string (format {name})")

    inner = strings(regex)
    if name not in ("date", "ipv4"):
        ENDLESS_FORMATS.add(inner)
    return StringFormat(inner, strings(outer) if narrowed else inner, narrowed)
