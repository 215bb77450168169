"""Python types as schemas, through Pydantic. Importing this module imports Pydantic.

Pydantic's schemas describe a type for people, and allow values that the type then refuses: any key for
`dict[int, str]`, any version for `UUID4`. These are tightened here, so that what fits also validates.
"""

from __future__ import annotations

import json
import operator
import sys
from functools import lru_cache
from types import UnionType, new_class
from typing import Any, Union, get_args, get_origin, get_type_hints

import typing_extensions
from pydantic import PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from .errors import ConstraintError

_NAIVE_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?"
_DATE = (
    r"([1-9]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"|([1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00)-02-29)"
)
_ZONE = r"(Z|[+-]([01]\d|2[0-3]):[0-5]\d)"
_SECONDS = r"\d{1,6}(\.\d{1,6})?S"
_DURATION_TIME = rf"T(\d{{1,5}}H(\d{{1,6}}M)?({_SECONDS})?|\d{{1,6}}M({_SECONDS})?|{_SECONDS})"
_DURATION = rf"-?P((\d{{1,4}}Y(\d{{1,6}}D)?|\d{{1,6}}D)({_DURATION_TIME})?|{_DURATION_TIME})"
_LABEL = "(?![Xx][Nn]--|..--)[A-Za-z0-9]([A-Za-z0-9-]{0,30}[A-Za-z0-9])?"
_DOMAIN = rf"({_LABEL}\.){{1,4}}(?!(arpa|invalid|local|localhost|onion|test)\b)[a-z]{{2,12}}"
_URL_TAIL = r"(:[1-9]\d{0,3})?([/?#]([\w.~!$&'()*+,;=:@/?#-]|%[0-9A-Fa-f]{2})*)?"
_EMAIL = rf"(?=[^@]{{1,64}}@)[\w%+-]+(\.[\w%+-]+)*@{_DOMAIN}"
_HEX = "[0-9a-fA-F]"
_OWN_FORMATS = {
    "base64": "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?",
    "email": _EMAIL,
    **{
        f"uuid{n}": f"{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}"
        for n in range(1, 9)
    },
}
_KEY_PATTERNS = {
    "integer": r"^(0|-?[1-9]\d{0,17})$",
    "number": r"^-?(0|[1-9]\d{0,17})(\.\d+)?$",
    "boolean": "^(true|false)$",
}
_NUMBER_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")


def _matching(schema: JsonSchemaValue, regex: str) -> JsonSchemaValue:
    """With a pattern in place of the format."""
    return {key: value for key, value in schema.items() if key != "format"} | {"pattern": f"^{regex}$"}


def _finite(schema: JsonSchemaValue) -> JsonSchemaValue:
    return {"minimum": -sys.float_info.max, "maximum": sys.float_info.max} | schema


def _closed(schema: JsonSchemaValue) -> JsonSchemaValue:
    """A class that throws further keys away allows none, since a model would fill them with rubbish."""
    if "properties" in schema:
        schema.setdefault("additionalProperties", False)
    return schema


class _Generator(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().model_schema(schema)
        return generated if schema.get("root_model") else _closed(generated)

    def dataclass_schema(self, schema: Any) -> JsonSchemaValue:
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return _closed(super().typed_dict_schema(schema))

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        """The tag picks the class, so it must be written even where it has a default."""
        generated = super().tagged_union_schema(schema)
        if "oneOf" in generated and (tag := generated.get("discriminator", {}).get("propertyName")):
            generated["required"] = [tag]
        return generated

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().dict_schema(schema)
        if "patternProperties" in generated:
            generated.setdefault("additionalProperties", False)
        if "keys_schema" in schema:
            keys = self.generate_inner(schema["keys_schema"])
            generated["propertyNames"] = self._as_keys(self.resolve_ref_schema(keys), keys)
        return generated

    def _as_keys(self, resolved: JsonSchemaValue, keys: JsonSchemaValue) -> JsonSchemaValue:
        members = resolved.get("enum", [resolved["const"]] if "const" in resolved else None)
        if members is not None:
            return {"enum": [key if isinstance(key, str) else json.dumps(key) for key in members]}
        kind = resolved.get("type")
        if not isinstance(kind, str) or kind not in _KEY_PATTERNS:
            return keys
        if any(bound in resolved for bound in _NUMBER_BOUNDS):
            raise ConstraintError("the keys of a dict cannot be bounded numbers; use a Literal or int")
        return {"pattern": _KEY_PATTERNS[kind]}

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """Bounds hold only for the number, and counts of digits only for the string."""
        generated = super().decimal_schema(schema)
        number = next(option for option in generated["anyOf"] if option["type"] == "number")
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        if digits is None and places is None:
            if any(bound in number for bound in _NUMBER_BOUNDS):
                return _finite(number)
            return {"anyOf": [_finite(number), {"type": "string", "pattern": r"^-?\d+(\.\d+)?$"}]}
        places = digits // 2 if places is None else places
        # A number is read through a float, which keeps fifteen digits.
        whole = max(min(15 if digits is None else digits, 15) - places, 0)
        limit = {"multipleOf": 10.0**-places, "exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}
        return {"allOf": [number, limit]}

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        zone = {"naive": "", "aware": _ZONE}.get(schema.get("tz_constraint"), f"{_ZONE}?")
        return _matching(super().datetime_schema(schema), f"{_DATE}T{_NAIVE_TIME}{zone}")

    def time_schema(self, schema: Any) -> JsonSchemaValue:
        zone = {"naive": "", "aware": _ZONE}.get(schema.get("tz_constraint"), f"{_ZONE}?")
        return _matching(super().time_schema(schema), _NAIVE_TIME + zone)

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().timedelta_schema(schema)
        return _matching(generated, _DURATION) if generated.get("type") == "string" else generated

    def url_schema(self, schema: Any) -> JsonSchemaValue:
        schemes = "|".join(schema.get("allowed_schemes") or ("https?", "ftp", "wss?")).replace("+", r"\+")
        rest = r"/[\w./-]*" if schemes == "file" else f"(localhost|{_DOMAIN}){_URL_TAIL}"
        return _matching(super().url_schema(schema), f"({schemes})://{rest}")

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        generated = super().float_schema(schema)
        return _finite(generated) if schema.get("allow_inf_nan") is False else generated

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        generated = super().generate_inner(schema)
        name = generated.get("format")
        if name == "ipvanyaddress":
            return {"type": "string", "anyOf": [{"format": "ipv4"}, {"format": "ipv6"}]}
        return _matching(generated, _OWN_FORMATS[name]) if name in _OWN_FORMATS else generated


def _portable(hint: Any, done: dict[Any, Any]) -> Any:
    """The same type, with each `TypedDict` remade as the kind that Pydantic takes on Python 3.11."""
    if typing_extensions.is_typeddict(hint):
        if hint not in done:
            done[hint] = copy = new_class(
                hint.__name__, (typing_extensions.TypedDict,), {"total": hint.__total__}
            )
            fields = get_type_hints(hint, localns={hint.__name__: hint}, include_extras=True)
            copy.__annotations__ = {name: _portable(field, done) for name, field in fields.items()}
            for name in ("__required_keys__", "__optional_keys__", "__pydantic_config__", "__doc__"):
                if hasattr(hint, name):
                    setattr(copy, name, getattr(hint, name))
        return done[hint]
    arguments = get_args(hint)
    remade = tuple(_portable(argument, done) for argument in arguments)
    if all(map(operator.is_, arguments, remade)):
        return hint
    origin = Union if isinstance(hint, UnionType) else get_origin(hint)
    return origin[remade if len(remade) > 1 else remade[0]]


def _read(python_type: Any) -> tuple[TypeAdapter[Any], str]:
    try:
        adapter = TypeAdapter(_portable(python_type, {}) if sys.version_info < (3, 12) else python_type)
        schema = adapter.json_schema(schema_generator=_Generator)
    except (PydanticUserError, NameError, TypeError) as error:
        raise ConstraintError(f"{python_type!r} is not a schema, nor a type that has one: {error}") from error
    return adapter, json.dumps(schema, ensure_ascii=False)


_read_class = lru_cache(maxsize=256)(_read)


def read_type(python_type: Any) -> tuple[TypeAdapter[Any], str]:
    """A type's validator and schema text. Only classes are cached, since `==` ignores a union's order."""
    return (_read_class if isinstance(python_type, type) else _read)(python_type)
