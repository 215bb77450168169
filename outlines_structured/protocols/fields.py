"""How the fields of a request are read. Each is honoured, or accepted as a hint, or refused.

Validation stops at the first fault of a list or an object, so that a bad body costs no more than a good one.
"""

from __future__ import annotations

import re
from typing import Annotated, Any, ClassVar, TypeAlias, TypeVar, cast

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from .errors import ApiError

_T = TypeVar("_T")
_MOST_ENTRIES = 4096

_STORES_NOTHING = "this server stores nothing; send the whole conversation with each request"
_TEXT_ONLY = "the model writes only text"
_HOSTED = "this server runs no hosted tools; it takes function and custom tools, which the client runs"
_NO_FILES = "this server keeps no files; send the data itself"
_OLD_TOOLS = "use tools and tool_choice"

REFUSED: dict[str, tuple[str, tuple[Any, ...]]] = {
    "allowed_callers": ("only the model can call a tool", (["direct"],)),
    "async": ("a turn ends with its calls", (False,)),
    "audio": (_TEXT_ONLY, ()),
    "background": (_STORES_NOTHING, (False,)),
    "background_options": (_STORES_NOTHING, ()),
    "best_of": ("use n, or beams", (1,)),
    "compaction": ("the conversation is never compacted", ()),
    "container": (_HOSTED, ()),
    "context_management": ("the conversation is never compacted", ([],)),
    "conversation": (_STORES_NOTHING, ()),
    "disable_additional_properties": ("say so in the schema", (False,)),
    "disable_any_whitespace": ("whitespace is always flexible", (False,)),
    "echo": ("the prompt is not sent back", (False,)),
    "experimental": (_STORES_NOTHING, ({},)),
    "file_id": (_NO_FILES, ()),
    "function_call": (_OLD_TOOLS, ()),
    "functions": (_OLD_TOOLS, ([],)),
    "mcp_servers": (_HOSTED, ([],)),
    "modalities": (_TEXT_ONLY, (["text"],)),
    "mode": ("the model has one way to reason", ("standard",)),
    "moderation": ("there is no moderation model", ()),
    "previous_response_id": (_STORES_NOTHING, ()),
    "prompt": (_STORES_NOTHING, ()),
    "repeat_penalty": ("use repetition_penalty", (1,)),
    "resumption": (_STORES_NOTHING, ()),
    "suffix": ("text is only continued", ("",)),
    "thread": (_STORES_NOTHING, ()),
    "toolset_name": (_HOSTED, ()),
    "truncation": ("a prompt that is too long gets an error", ("disabled",)),
    "web_search_options": (_HOSTED, ()),
}
"""Fields that would change the answer and that we cannot honour, where an object has no such field of its
own. Each has the reason, and the values with which it asks for nothing: many clients always send those."""


def _asks_for_nothing(name: str, value: Any) -> bool:
    _, neutral = REFUSED.get(name, ("", ()))
    return any(value == plain and isinstance(value, bool) == isinstance(plain, bool) for plain in neutral)


class Object(BaseModel):
    """A null field counts as absent. One that is not named is refused, so that none is ignored by chance."""

    model_config = ConfigDict(extra="forbid", strict=True)
    hints: ClassVar[frozenset[str]] = frozenset()
    """Fields that are accepted and dropped: hints, and labels for the caller's own records."""
    names: ClassVar[frozenset[str]] = frozenset()

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.names = frozenset(field.alias or name for name, field in cls.model_fields.items())

    @model_validator(mode="before")
    @classmethod
    def _without_idle_fields(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        kept = {name: data[name] for name in cls.names if data.get(name) is not None}
        for name, value in data.items():
            if not (
                value is None or name in cls.names or name in cls.hints or _asks_for_nothing(name, value)
            ):
                return kept | {name: value}
        return kept


def _few_entries(value: Any) -> Any:
    if isinstance(value, dict) and len(value) > _MOST_ENTRIES:
        raise ValueError(f"it has over {_MOST_ENTRIES} entries")
    return value


Items: TypeAlias = Annotated[list[_T], Field(fail_fast=True)]
Entries: TypeAlias = Annotated[dict[str, _T], BeforeValidator(_few_entries)]


class Hosted(BaseModel):
    """A tool that the API's maker would run. It is left out, so its other fields do not matter."""

    type: str


def by_type(default: str | None = None, hosted: str = "(?!)") -> Discriminator:
    """Picks the `branch` of a union by the field `type`. A string is of the type "string".

    The types that match the regex `hosted` go to the branch of that name.
    """

    def tag(value: Any) -> str:
        if not isinstance(value, dict):
            return repr("string" if isinstance(value, str) else default)
        kind = value.get("type") or ("custom" if "custom" in value else default)
        if not isinstance(kind, str):
            return repr(None)
        return repr("hosted" if re.fullmatch(hosted, kind[:60]) else kind[:60])

    return Discriminator(tag)


def branch(kind: str) -> Tag:
    return Tag(repr(kind))  # quoted, or the branch "function" would read as the field of that name


def first_fault(error: ValidationError, data: Any) -> ApiError:
    """Of the branches of a union, the one that got furthest says what is wrong."""
    faults = [(_path(fault["loc"], fault["type"], data), fault) for fault in error.errors(include_url=False)]
    path, fault = faults[0]
    for other in faults:
        if len(other[0]) > len(path) and other[0][: len(path)] == path:
            path, fault = other
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part:.200}" for part in path)[1:]
    if fault["type"] == "extra_forbidden":
        reason = f": {REFUSED[name][0]}" if (name := str(path[-1])) in REFUSED else ""
        message = f"{place}: this server does not support that field{reason}"
        return ApiError(message, place, code="unsupported_parameter")
    cause = fault["msg"].removeprefix("Value error, ")
    if fault["type"] in ("model_type", "model_attributes_type"):
        cause = "Input should be an object"
    elif fault["type"] == "string_pattern_mismatch" and fault["ctx"]["pattern"] == "^data:":
        cause = "this server fetches nothing, and takes an image only as a data: URL"
    elif fault["type"] == "union_tag_invalid":
        tag, known = fault["ctx"]["tag"], fault["ctx"]["expected_tags"].replace("''", "'")
        reason = _HOSTED if path[0] in ("tools", "tool_choice") else f"it takes {known}"
        reason = _STORES_NOTHING if tag == "'item_reference'" else reason
        place, cause = f"{place}.type", f"this server does not support the type {tag}: {reason}"
    return ApiError(f"{place or 'the request body'}: {cause}", place or None)


def _path(location: tuple[int | str, ...], kind: str, data: Any) -> list[int | str]:
    """Pydantic's location without the names of branches, which are in no request."""
    path: list[int | str] = []
    for at, part in enumerate(location):
        is_last = at + 1 == len(location)
        if isinstance(data, dict) and is_last and kind == "missing":
            path.append(part)
        elif (isinstance(data, list) and isinstance(part, int)) or (isinstance(data, dict) and part in data):
            path.append(part)
            data = cast(Any, data)[part]
    return path
