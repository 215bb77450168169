"""URLs, addresses and the like, in forms that Pydantic parses. Its own schemas name a format at most."""

from __future__ import annotations

import re
from functools import cache
from zoneinfo import available_timezones

from .digits import whole_numbers
from .schemas import Core, Schema, all_of, matching, noted

_LABEL = "(?![Xx][Nn]--|..--)[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?"
_DOMAIN = rf"({_LABEL}\.){{1,4}}(?!(arpa|invalid|local|localhost|onion|test)\b)[a-z]{{2,12}}"
_URL_TAIL = r"(:[1-9]\d{0,3})?([/?#]([\w.~!$&'()*+,;=:@/?#-]|%[0-9A-Fa-f]{2})*)?"
_EMAIL = rf"(?=[^@]{{1,64}}@)[\w%+-]+(\.[\w%+-]+)*@{_DOMAIN}"
_HEX = "[0-9a-fA-F]"
_OCTET = whole_numbers(0, 255)
_GROUP = f"{_HEX}{{1,4}}"

_IPV4_INTERFACE = rf"{_OCTET}(\.{_OCTET}){{3}}(/{whole_numbers(0, 32)})?"
_IPV6_INTERFACE = (
    f"({_GROUP}(:{_GROUP}){{7}}|({_GROUP}(:{_GROUP}){{0,3}})?::({_GROUP}(:{_GROUP}){{0,2}})?)"
    f"(/{whole_numbers(0, 128)})?"
)
_IPV6_NETWORK = "({})".format(
    "|".join(f"({_GROUP}:){{{count}}}:/{whole_numbers(16 * count, 128)}" for count in range(1, 8)) + "|::/0"
)


def _ipv4_network() -> str:
    """No bit is set beyond the prefix, so the last octet that is not zero says how short it may be."""
    options = [rf"0\.0\.0\.0/{whole_numbers(0, 32)}"]
    for place in range(4):
        for bits in range(1, 9):
            octets = "|".join(map(str, range(256 >> bits, 256, 512 >> bits))) if bits < 8 else _OCTET
            prefix = whole_numbers(8 * place + bits, 32)
            options.append(rf"({_OCTET}\.){{{place}}}({octets})(\.0){{{3 - place}}}/{prefix}")
    return f"({'|'.join(options)})"


_IPV4_NETWORK = _ipv4_network()
_REGEXES = {
    "email": _EMAIL,
    "name-email": f"({_EMAIL}|[A-Za-z]{{1,30}}( [A-Za-z]{{1,30}}){{0,4}} <{_EMAIL}>)",
    "ipv4interface": _IPV4_INTERFACE,
    "ipv6interface": _IPV6_INTERFACE,
    "ipvanyinterface": f"({_IPV4_INTERFACE}|{_IPV6_INTERFACE})",
    "ipv4network": _IPV4_NETWORK,
    "ipv6network": _IPV6_NETWORK,
    "ipvanynetwork": f"({_IPV4_NETWORK}|{_IPV6_NETWORK})",
    **{
        f"uuid{n}": f"{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}"
        for n in range(1, 9)
    },
}
_NEED_NO_NOTE = ("base64", "base64url", "password", "path")


@cache
def _zones() -> list[str]:
    return sorted(available_timezones())


def with_format_enforced(schema: Schema) -> Schema:
    name = schema.get("format")
    if not isinstance(name, str):
        return schema
    bare = {key: value for key, value in schema.items() if key != "format"}
    if name == "ipvanyaddress":
        return all_of(bare, {"anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]})
    if name == "zoneinfo" and _zones():
        return bare | {"enum": _zones()}
    if name == "base64" and "pattern" not in schema:
        return matching(schema, "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")
    if name in _REGEXES:
        return matching(schema, _REGEXES[name])
    return bare if name in _NEED_NO_NOTE else schema


def url_schema(core: Core) -> Schema:
    allowed = core.get("allowed_schemes") or ("http", "https", "ftp", "ws", "wss")
    schemes = "|".join(re.escape(scheme) for scheme in allowed if scheme != "file")
    options = [f"({schemes})://(localhost|{_DOMAIN}){_URL_TAIL}"] if schemes else []
    options += [r"file:///[\w./-]*"] if "file" in allowed else []
    schema: Schema = {"type": "string"}
    for name, keyword in (("min_length", "minLength"), ("max_length", "maxLength")):
        if core.get(name) is not None:
            schema[keyword] = core[name]
    if core["type"] == "multi-host-url":
        schema = noted(schema, "narrowed to one host, with no user")
    return matching(schema, f"({'|'.join(options)})")
