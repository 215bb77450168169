"""Where the fields of a class stand in its object, given their aliases."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from .schemas import Config, Core, Schema, all_of

Path: TypeAlias = Sequence[str | int]


class Field(NamedTuple):
    path: Path
    schema: Schema
    required: bool


def lookups(name: str, field: Core, config: Config) -> list[Path]:
    """The paths at which Pydantic looks for a field, in its order."""
    alias = field.get("validation_alias")
    if alias is None or config.get("validate_by_alias") is False:
        return [[name]]
    paths = [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]
    by_name = config.get("validate_by_name") or config.get("populate_by_name")
    return [*paths, [name]] if by_name and [name] not in paths else paths


def choose_paths(fields: Sequence[list[Path]]) -> list[tuple[Path, bool]]:
    """For each field one of its paths, and whether it must be written lest another field be taken for it."""
    users = Counter(key for paths in fields for key in {path[0] for path in paths})
    chosen = []
    for paths in fields:
        plain = next((path for path in paths if len(path) == 1), paths[0])
        shared = any(users[path[0]] > 1 for path in paths[: paths.index(plain)])
        chosen.append(paths[0] if shared else plain)
    keys = {path[0] for path in chosen}
    return [
        (
            path,
            any(
                other[0] in keys and (other[0] != path[0] or users[other[0]] > 1)
                for other in paths
                if other != path
            ),
        )
        for path, paths in zip(chosen, fields, strict=True)
    ]


def object_schema(fields: Sequence[Field]) -> Schema:
    """For paths that start with a key."""
    groups: dict[str | int, list[Field]] = {}
    for field in fields:
        groups.setdefault(field.path[0], []).append(field._replace(path=field.path[1:]))
    schema = {"type": "object", "properties": {key: _value_schema(group) for key, group in groups.items()}}
    required = [key for key, group in groups.items() if any(field.required for field in group)]
    return schema | {"required": required} if required else schema


def _array_schema(fields: Sequence[Field]) -> Schema:
    """Just long enough to give each index, from either end, an item of its own."""
    indices = [int(field.path[0]) for field in fields]
    length = max(-1, *indices) + 1 - min(0, *indices)
    items: list[list[Field]] = [[] for _ in range(length)]
    for index, field in zip(indices, fields, strict=True):
        items[index].append(field._replace(path=field.path[1:]))
    return {
        "type": "array",
        "prefixItems": list(map(_value_schema, items)),
        "minItems": length,
        "maxItems": length,
    }


def _value_schema(fields: Sequence[Field]) -> Schema:
    """The value that is, or holds, all of these fields."""
    parts = [field.schema for field in fields if not field.path]
    if keyed := [field for field in fields if field.path and isinstance(field.path[0], str)]:
        # Under extra="forbid", a key that leads to no field is an error.
        closed = {} if parts else {"additionalProperties": False, "minProperties": 1}
        parts.append(object_schema(keyed) | closed)
    if indexed := [field for field in fields if field.path and isinstance(field.path[0], int)]:
        parts.append(_array_schema(indexed))
    return parts[0] if len(parts) == 1 else {"allOf": parts} if parts else {}


def without_keys(schema: Schema, keys: Sequence[str]) -> Schema:
    """For a class that keeps further keys: none of them may be one at which a field is looked for."""
    unused = [key for key in dict.fromkeys(keys) if key not in schema["properties"]]
    return all_of(schema, {"propertyNames": {"not": {"enum": unused}}}) if unused else schema
