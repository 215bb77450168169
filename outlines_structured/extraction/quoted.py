"""Gives the `Quoted` strings of a schema the text that they quote."""

from __future__ import annotations

import json
import re
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar, cast

from ..chat import Tools
from ..chat.options import is_encodable
from ..constraints import Concat, Constraint, JsonSchema, OneOf, Repeat
from ..constraints.quote import QUOTED
from ..constraints.schema_keywords import IN_STRING
from ..errors import RequestError

# A quotation mark inside a JSON string is escaped, so this finds only keys.
_KEYWORD = re.compile(rf'"{IN_STRING}"\s*:\s*\{{\s*"{QUOTED}"\s*:\s*true\s*\}}')
_NO_STRING = r"[^\s\S]"

_Part = TypeVar("_Part", bound=Constraint | str | None)


def has_quoted(constraint: Constraint | str | None) -> bool:
    constraint = constraint.answer if isinstance(constraint, Tools) else constraint
    may_have = isinstance(constraint, JsonSchema | Concat | OneOf | Repeat)
    return may_have and _KEYWORD.search(cast(Constraint, constraint).source_text()) is not None


def is_quoted(schema: dict[str, Any]) -> bool:
    """Whether this very subschema has the keyword."""
    return bool(schema.get(IN_STRING) == {QUOTED: True})


def quoting(constraint: _Part, text: str) -> _Part:
    """A text without a word has no quotes, so then no string fits."""
    if not is_encodable(text):
        raise RequestError("the text to quote has a lone surrogate, which is not a character", "prompt")
    value = {"quote": text} if re.search(r"\w", text) else {"regex": _NO_STRING}
    return _replaced(constraint, f'"{IN_STRING}": {json.dumps(value, ensure_ascii=False)}')


def quoting_anything(constraint: _Part) -> _Part:
    """With a plain string for each `Quoted`."""
    return _replaced(constraint, f'"$comment": "{QUOTED}"')


def _replaced(constraint: _Part, member: str) -> _Part:
    found: Constraint | str | None = constraint
    match found:
        case _ if not has_quoted(found):
            pass
        case JsonSchema():
            found = found.with_texts(lambda text: _KEYWORD.sub(lambda _: member, text))
        case Tools(answer=answer):
            vars(found := copy(found))["answer"] = _replaced(answer, member)
        case Concat() | OneOf():
            found = type(found)(*(_replaced(part, member) for part in found.parts))
        case Repeat():
            found = replace(found, part=_replaced(found.part, member))
    return cast(_Part, found)
