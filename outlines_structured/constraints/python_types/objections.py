"""What the validators of a Python type can object to, and what they say about a JSON text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, get_args

from pydantic import TypeAdapter, ValidationError
from pydantic_core.core_schema import ErrorType

from .schemas import Core
from .validators import function_notes

_RAISED_BY_CODE = ("value_error", "assertion_error")
_CLASSES = ("model", "dataclass")
_FIELDS = ("model-fields", "dataclass-args", "typed-dict")
_COLLECTIONS = ("list", "set", "frozenset", "tuple", "dict")
_NO_SCHEMAS = ("metadata", "serialization", "default", "config", "expected", "members")


class Objection(NamedTuple):
    steps: tuple[str | int, ...]
    """Pydantic's location: keys and indices, and between them the names of a union's members."""
    message: str
    is_from_code: bool


class Validators:
    def __init__(self, adapter: TypeAdapter[Any]) -> None:
        self._adapter = adapter
        root: Core = dict(adapter.core_schema)
        self._definitions = {it["ref"]: it for it in root.get("definitions", ())}
        self.exist = self._has_any(root)
        while not _runs_code(root) and root["type"] in ("definitions", "definition-ref", *_CLASSES):
            root = self._definitions[root["schema_ref"]] if "schema_ref" in root else root["schema"]
        self.judge_the_whole = root["type"] not in (*_FIELDS, *_COLLECTIONS)
        """Whether one may object to the outermost value, and not just to a member of it."""
        while "schema" in root and root["type"].startswith(("function-", *_CLASSES)):
            root = root["schema"]
        self._has_members = root["type"] in (*_FIELDS, *_COLLECTIONS)
        fields = root.get("fields", {})
        named = fields.items() if isinstance(fields, Mapping) else ((it["name"], it) for it in fields)
        self._unchecked = {str(it.get("validation_alias", key)) for key, it in named if not self._has_any(it)}

    def judge_member(self, key: str | int) -> bool:
        """Whether one may object to this member of the outermost value, whatever comes after it."""
        return self._has_members and key not in self._unchecked

    def objections(self, text: str) -> list[Objection]:
        """Whatever else a validator raises is no objection. It comes out when the answer is parsed."""
        try:
            self._adapter.validate_json(text)
        except ValidationError as error:
            return [
                Objection(
                    it["loc"],
                    it["msg"].removeprefix("Value error, ").removeprefix("Assertion failed, "),
                    it["type"] in _RAISED_BY_CODE or it["type"] not in get_args(ErrorType),
                )
                for it in error.errors(include_url=False)
            ]
        except Exception:
            pass
        return []

    def _has_any(self, core: Core) -> bool:
        return any(map(_runs_code, self._schemas_in(core, set())))

    def _schemas_in(self, value: Any, seen: set[str]) -> Iterator[Core]:
        if isinstance(value, dict) and isinstance(value.get("type"), str):
            yield value
            if (name := value.get("schema_ref", "")) in self._definitions.keys() - seen:
                seen.add(name)
                yield from self._schemas_in(self._definitions[name], seen)
            value = [inner for key, inner in value.items() if key not in (*_NO_SCHEMAS, "function")]
        if isinstance(value, dict | list | tuple):
            for inner in value.values() if isinstance(value, dict) else value:
                yield from self._schemas_in(inner, seen)


def _runs_code(core: Core) -> bool:
    return bool(function_notes(core) or core.get("custom_init") or core.get("post_init"))
