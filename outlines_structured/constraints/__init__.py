"""What a user can ask for."""

from .base import Constraint, Shorthand
from .composition import Concat, FreeText, OneOf, Repeat, Token
from .json_schema import DEFAULT_MAX_DIGITS, JsonObject, JsonSchema
from .quote import Quote
from .structural_tag import StructuralTag
from .texts import Choice, Gbnf, Lark, Regex

__all__ = [
    "DEFAULT_MAX_DIGITS",
    "Choice",
    "Concat",
    "Constraint",
    "FreeText",
    "Gbnf",
    "JsonObject",
    "JsonSchema",
    "Lark",
    "OneOf",
    "Quote",
    "Regex",
    "Repeat",
    "Shorthand",
    "StructuralTag",
    "Token",
]
