"""Structural tags: the JSON in which xgrammar and vLLM describe text with calls in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import ConstraintError
from .base import Constraint
from .schema_text import Verbatim, document_text


@dataclass(frozen=True, init=False)
class StructuralTag(Constraint):
    """A text that fits a structural tag. Its value is that text.

    Args:
        tag: JSON text, a dict or one of xgrammar's own objects: `{"type": "structural_tag", "format": ...}`,
            the older `{"structures": ..., "triggers": ...}`, or a format alone.
    """

    saved_as = "StructuralTag"

    text: str
    verbatim: bool = field(repr=False)
    """Whether its schemas are taken to the letter, as those of a grammar that version 0.1 saved are."""

    def __init__(self, tag: Any) -> None:
        if not isinstance(tag, type) and hasattr(tag, "model_dump"):
            tag = tag.model_dump(by_alias=True)
        if not isinstance(tag, str | bytes | Mapping):
            raise ConstraintError(f"a structural tag must be JSON text or a dict, not {type(tag).__name__}")
        vars(self).update(text=document_text(tag), verbatim=isinstance(tag, Verbatim))

    def source_text(self) -> str:
        return self.text
