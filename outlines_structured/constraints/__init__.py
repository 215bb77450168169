"""What a user can ask for. Constraints are frozen, hashable values that know no backend."""

from .values import (
    DEFAULT_MAX_DIGITS,
    Choice,
    Constraint,
    Gbnf,
    JsonObject,
    JsonSchema,
    Lark,
    Regex,
    source_text,
)

__all__ = [
    "DEFAULT_MAX_DIGITS",
    "Choice",
    "Constraint",
    "Gbnf",
    "JsonObject",
    "JsonSchema",
    "Lark",
    "Regex",
    "source_text",
]
