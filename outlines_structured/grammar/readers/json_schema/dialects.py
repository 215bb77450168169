"""The drafts of JSON Schema, as far as they differ in what a keyword allows."""

from __future__ import annotations

import re
from dataclasses import dataclass

from outlines_structured.constraints.schema_keywords import (
    DRAFT_4,
    DRAFT_6,
    DRAFT_7,
    DRAFT_2019,
    DRAFT_2020,
    KEYWORDS,
)


@dataclass(frozen=True, slots=True)
class Dialect:
    name: str
    keywords: frozenset[str]
    id_keywords: tuple[str, ...] = ("$id",)
    ref_hides_siblings: bool = False
    contains_evaluates: bool = False


ANY_DRAFT = Dialect("any draft", KEYWORDS, ("$id", "id"), contains_evaluates=True)

_DIALECTS = {
    "draft-04": Dialect("draft 4", DRAFT_4, ("id",), ref_hides_siblings=True),
    "draft-06": Dialect("draft 6", DRAFT_6, ref_hides_siblings=True),
    "draft-07": Dialect("draft 7", DRAFT_7, ref_hides_siblings=True),
    "draft/2019-09": Dialect("draft 2019-09", DRAFT_2019),
    "draft/2020-12": Dialect("draft 2020-12", DRAFT_2020, contains_evaluates=True),
}
_META_SCHEMA = re.compile(r"json-schema\.org/(draft-0\d|draft/\d{4}-\d\d)/")
_TOO_OLD = ("draft-00", "draft-01", "draft-02", "draft-03")


def dialect_named(uri: str) -> Dialect | None:
    """The dialect for a `$schema`: `ANY_DRAFT` for an unknown one, None for a draft older than 4."""
    found = _META_SCHEMA.search(uri)
    if found is None:
        return ANY_DRAFT
    return None if found[1] in _TOO_OLD else _DIALECTS.get(found[1], ANY_DRAFT)
