"""The validator functions in a core schema.

Pydantic puts a constraint into a type's own schema where it can. On a union, or after a validator, it wraps
the schema in a function instead, and its JSON schema then misnames or loses the constraint. `inlined`
moves such a constraint down to the types that it applies to. Any other function gets a note.

The result is for `Generator` alone, and has keys of our own: `notes`; `later_patterns` on a string;
`encoding` and `is_text` on bytes; `constrained` on whatever a constraint was moved into or through;
`shows_hidden` on a field.
"""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from functools import partial
from itertools import filterfalse
from numbers import Number
from typing import Any

from pydantic import types
from pydantic.json_schema import SkipJsonSchema, WithJsonSchema
from pydantic_core import SchemaValidator

from .numbers import BOUNDS, exact, is_binary
from .schemas import Core

MAPPINGS = ("dict", "frozendict", "ordered-dict", "counter")
_WRAPPERS = ("function-after", "function-before", "function-wrap")
_NUMBERS = ("int", "float", "decimal", "fraction")
_URLS = ("url", "multi-host-url")
_SIZED = ("str", "bytes", "list", "deque", "tuple", "set", "frozenset", "generator", *MAPPINGS, *_URLS)
TIMES = {"date": date, "datetime": datetime, "time": time, "timedelta": timedelta}
_TEXT_OPTIONS = ("strip_whitespace", "to_lower", "to_upper", "ascii_only", "pattern")
_TIGHTER: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("ge", "gt", "min_length"), max),
    **dict.fromkeys(("le", "lt", "max_length", "max_digits", "decimal_places", "allow_inf_nan"), min),
    "multiple_of": lambda a, b: Fraction(
        math.lcm(exact(a).numerator, exact(b).numerator), math.gcd(exact(a).denominator, exact(b).denominator)
    ),
}
_INNER = {"json-or-python": "json_schema", "lax-or-strict": "lax_schema"} | dict.fromkeys(
    ("default", "custom-error", "nullable", "missing-sentinel", "json", *_WRAPPERS), "schema"
)
_HOOKS = ("pydantic_js_functions", "pydantic_js_annotation_functions")
_PARTS = ("schema", "items_schema", "keys_schema", "values_schema", "choices")
_ENCODINGS = {types.Base64Encoder: "base64", types.Base64UrlEncoder: "base64url"}
_ANY = [{"type": kind} for kind in ("float", "str", "list", "dict")]
_BYTE_SIZE = r"^[0-9]{1,9}(\.[0-9]{1,6})? ?([KMGTP]i?B|kB|B)?$"

_ENFORCED = re.compile(
    r"(ipaddress|collections|pathlib)\.|pydantic\..*"
    r"(Secret|wrap_val|path_validator|ip_v[46]_|IPvAny|Email|pattern_\w+_validator|ByteSize|iana_tz|to_enum"
    r"|(defaultdict|deque|sequence)_validator|(Mapping|Sequence)Validator|_mapping_schema)"
)
"""The functions behind Pydantic's own types that refuse nothing which our schema for the type allows."""


def _function(core: Core) -> Any:
    return core["function"]["function"]


def _name(function: Any) -> str:
    function = function.func if isinstance(function, partial) else function
    return (
        f"{getattr(function, '__module__', '')}.{getattr(function, '__qualname__', type(function).__name__)}"
    )


def function_notes(core: Core) -> list[str]:
    if not core["type"].startswith("function-"):
        return []
    name = _name(_function(core))
    if _ENFORCED.match(name):
        return []
    return [f"the validator {name.rpartition('.')[2]} runs only when the text is parsed"]


def _hooks(core: Core) -> list[Any]:
    metadata = core.get("metadata") or {}
    return [hook for key in _HOOKS for hook in metadata.get(key, ())]


def has_hook(core: Core) -> bool:
    """Whether the type, or an annotation on it, writes its own JSON schema."""
    return bool(_hooks(core))


def is_term_of_outlines(core: Core) -> bool:
    return any(_name(hook).startswith("outlines.") for hook in _hooks(core))


def _hides(hook: Any) -> bool:
    owner = getattr(hook, "__self__", None)
    is_empty = isinstance(owner, WithJsonSchema) and owner.json_schema is None
    return is_empty or type(owner) is SkipJsonSchema


def without_hiding(core: Any) -> Any:
    """A field without `SkipJsonSchema`, at any depth short of another class."""
    if isinstance(core, list | tuple):
        return type(core)(map(without_hiding, core))
    if not isinstance(core, dict):
        return core
    deeper = {key: without_hiding(core[key]) for key in _PARTS if key in core and "cls" not in core}
    metadata = dict(core.get("metadata") or {})
    metadata |= {key: list(filterfalse(_hides, metadata[key])) for key in _HOOKS if key in metadata}
    return core | deeper | {"metadata": metadata}


def may_fill_fields(core: Core) -> bool:
    """Whether a class runs code of its own before its fields are validated."""
    decorators = getattr((core or {}).get("cls"), "__pydantic_decorators__", None)
    modes = {one.info.mode for one in decorators.model_validators.values()} if decorators else set()
    return bool(modes - {"after"} or (core or {}).get("custom_init"))


def is_constrained(core: Core) -> bool:
    is_scalar = core["type"] in (*_NUMBERS, *TIMES, "str")
    return bool(core.get("constrained") or (is_scalar and core.keys() & {*_TIGHTER, "pattern"}))


def _with_note(core: Core, note: str) -> Core:
    return core | {"notes": [*core.get("notes", ()), note]}


def _choices(core: Core) -> list[Core]:
    choices = core["choices"]
    choices = choices.values() if isinstance(choices, dict) else choices
    return [choice[0] if isinstance(choice, tuple) else choice for choice in choices]


def leaves(core: Core, definitions: Mapping[str, Core]) -> Iterator[Core]:
    """The types that a value may have, without unions, references and validators."""
    kind = core["type"]
    if kind == "nullable":
        yield {"type": "none"}
    if _INNER.get(kind) in core:
        yield from leaves(core[_INNER[kind]], definitions)
    elif kind == "definition-ref":
        yield from leaves(definitions[core["schema_ref"]], definitions)
    elif kind in ("union", "tagged-union", "chain"):
        for choice in core["steps"][:1] if kind == "chain" else _choices(core):
            yield from leaves(choice, definitions)
    else:
        yield core


def inlined(core: Core, definitions: Mapping[str, Core]) -> Core:
    """The same type, without the functions at its top that only stand for constraints."""
    kind = core["type"]
    if kind == "chain":
        inner = core["steps"][0]
        for step in core["steps"][1:]:
            inner = _after_step(inner, step, definitions)
    elif kind == "function-after":
        function = _function(core)
        owner, name = getattr(function, "__self__", None), _name(function)
        if isinstance(owner, types.EncodedBytes | types.EncodedStr) and owner.encoder in _ENCODINGS:
            is_text = isinstance(owner, types.EncodedStr)
            inner = {"type": "bytes", "encoding": _ENCODINGS[owner.encoder], "is_text": is_text}
            if core["schema"].keys() - {"type", "metadata", "strict"}:
                inner = _with_note(inner, "the encoded text is checked only when it is parsed")
        elif owner is types.ByteSize:
            inner = {
                "type": "union",
                "choices": [{"type": "int", "ge": 0}, {"type": "str", "pattern": _BYTE_SIZE}],
            }
        elif name.startswith("pydantic.") and (constraints := _constraints(function)):
            inner = core["schema"]
            for constraint, value in constraints.items():
                inner = _constrained_or_noted(inner, constraint, value, definitions)
            core = core | {"metadata": _without_constraints(core.get("metadata", {}))}
        else:
            return core
    else:
        return core
    kept = {key: core[key] for key in ("ref", "metadata", "notes") if key in core}
    return _wrapped(inner) | kept | {"constrained": inner.get("constrained", False)}


def _wrapped(core: Core) -> Core:
    """In a kind of schema that adds nothing to the JSON schema."""
    return {"type": "custom-error", "schema": core}


def _constraints(function: Any) -> dict[str, Any]:
    if isinstance(function, partial):
        return function.keywords if function.keywords.keys() <= _TIGHTER.keys() else {}
    return {"allow_inf_nan": False} if _name(function).endswith("forbid_inf_nan_check") else {}


def _without_constraints(metadata: Mapping[str, Any]) -> dict[str, Any]:
    misplaced = {*_TIGHTER, "minLength", "maxLength", "minItems", "maxItems"}
    updates = metadata.get("pydantic_js_updates") or {}
    return {**metadata, "pydantic_js_updates": {key: updates[key] for key in updates.keys() - misplaced}}


def _after_step(core: Core, step: Core, definitions: Mapping[str, Core]) -> Core:
    if step["type"] == "function-wrap" and "_apply_constraint" in _name(_function(step)):
        step = step["schema"]
    if step["type"] == "str":
        for name in (*_TEXT_OPTIONS, "min_length", "max_length"):
            if step.get(name) not in (None, False):
                core = _constrained_or_noted(core, name, step[name], definitions)
        return core
    if step["type"] == "is-instance" and core["type"] == "any" and step["cls"].__name__ == "Hashable":
        return {"type": "union", "choices": [{"type": kind} for kind in ("str", "float", "bool", "none")]}
    if step["type"].startswith("function-") and not function_notes(step):
        return core
    return _with_note(core, "the later steps of its validation run only when the text is parsed")


def _constrained_or_noted(core: Core, name: str, value: Any, definitions: Mapping[str, Core]) -> Core:
    return _constrained(core, name, value, definitions) or _with_note(
        core, f"{name}={value!r} is checked only when the text is parsed"
    )


def _constrained(core: Core, name: str, value: Any, definitions: Mapping[str, Core]) -> Core | None:
    """None if the constraint applies to no value of the type, as a length does not to a number."""
    core = {key: item for key, item in inlined(core, definitions).items() if key != "ref"}
    result = _constrained_inside(core, name, value, definitions)
    return result and result | {"constrained": True}


def _constrained_inside(core: Core, name: str, value: Any, definitions: Mapping[str, Core]) -> Core | None:
    kind = core["type"]
    if kind == "definition-ref":
        return _constrained(definitions[core["schema_ref"]], name, value, definitions)
    if kind in ("union", "any") and not (kind == "any" and has_hook(core)):
        choices = _ANY if kind == "any" else _choices(core)
        left = [found for choice in choices if (found := _constrained(choice, name, value, definitions))]
        return core | {"type": "union", "choices": left} if left else None
    if _INNER.get(kind) in core:
        inner = _constrained(core[_INNER[kind]], name, value, definitions)
        if inner is None or "json_schema_input_schema" in core:
            return None
        if kind == "nullable":  # None passes no constraint
            return core | _wrapped(inner)
        return core | {_INNER[kind]: inner} | ({"strict_schema": inner} if kind == "lax-or-strict" else {})
    if kind in ("literal", "enum", "bool"):
        key = "members" if kind == "enum" else "expected"
        left = [member for member in core.get(key, (False, True)) if _holds(name, value, member)]
        return {"type": "literal", "expected": left} if left else None
    return _leaf(core, name, value)


def _holds(name: str, value: Any, member: Any) -> bool:
    try:
        match name:
            case "ge" | "gt" | "le" | "lt":
                return bool(getattr(operator, name)(member, value))
            case "min_length" | "max_length":
                return bool(len(member) >= value if name == "min_length" else len(member) <= value)
            case "multiple_of":
                return not member % value
    except TypeError:
        return False
    text: Core = {"type": "str", name: value}
    return name in _TEXT_OPTIONS and SchemaValidator(text).isinstance_python(member)


def _leaf(core: Core, name: str, value: Any) -> Core | None:
    kind = core["type"]
    if name in _TEXT_OPTIONS:
        if name == "pattern":
            name, value = "later_patterns", [*core.get("later_patterns", ()), value]
        return core | {name: value} if kind == "str" else None
    if name in ("min_length", "max_length"):
        applies = kind in _SIZED
    elif name in ("max_digits", "decimal_places"):
        applies = kind == "decimal"
    elif kind in TIMES:
        applies = isinstance(value, TIMES[kind]) and (kind != "date" or not isinstance(value, datetime))
    else:
        applies = kind in _NUMBERS and isinstance(value, Number)
    if not applies:
        return None
    if kind in ("time", "datetime") and name in BOUNDS:  # Python compares only like with like
        core = {"tz_constraint": "naive" if value.utcoffset() is None else "aware"} | core
    elif kind == "float" and name == "multiple_of" and not is_binary(value):
        core = _with_note(core, f"Pydantic tests with % here, which refuses most multiples of {value}")
    elif kind in _URLS:
        core = _with_note(core, "the length is checked again once Pydantic has normalised the URL")
    return core | {name: value if core.get(name) is None else _TIGHTER[name](core[name], value)}
