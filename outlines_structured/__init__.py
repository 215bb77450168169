"""Structured generation: let a language model write only what fits a schema, a regex or a grammar."""

from pkgutil import extend_path

# Python started in a checkout finds this folder first, while `backends` lives in the installed copy.
__path__ = extend_path(__path__, __name__)

from .chat import Delta, Reply, ToolCall, Tools
from .constraints import (
    Choice,
    Concat,
    Constraint,
    FreeText,
    Gbnf,
    JsonObject,
    JsonSchema,
    Lark,
    OneOf,
    Quote,
    Regex,
    Repeat,
    StructuralTag,
    Token,
)
from .constraints.dialect import grammar_constraint
from .constraints.quote import Quoted
from .convert import to_gbnf
from .errors import (
    BackendError,
    ConstraintError,
    ConstraintWarning,
    Error,
    GenerationError,
    LimitError,
    MatcherError,
    MissingExtraError,
    RequestError,
    SavedGrammarError,
    VocabularyError,
)
from .extraction.hits import Hit
from .generation.loading import from_mlxlm, from_transformers, load
from .generation.model import Model
from .generation.result import Logprob, Overruled, Result, Stats
from .generation.streams import AsyncStream, Stream
from .interface import BaseBackend, CompiledGrammar, Matcher
from .interface.matcher import step_batch
from .interface.registry import get_backend
from .limits import Limits
from .processor import LogitsProcessor
from .tensors import TensorAdapter, apply_bitmask
from .vocabulary import Vocabulary

__all__ = [
    "AsyncStream",
    "BackendError",
    "BaseBackend",
    "Choice",
    "CompiledGrammar",
    "Concat",
    "Constraint",
    "ConstraintError",
    "ConstraintWarning",
    "Delta",
    "Error",
    "FreeText",
    "Gbnf",
    "GenerationError",
    "Hit",
    "JsonObject",
    "JsonSchema",
    "Lark",
    "LimitError",
    "Limits",
    "LogitsProcessor",
    "Logprob",
    "Matcher",
    "MatcherError",
    "MissingExtraError",
    "Model",
    "OneOf",
    "Overruled",
    "Quote",
    "Quoted",
    "Regex",
    "Repeat",
    "Reply",
    "RequestError",
    "Result",
    "SavedGrammarError",
    "Stats",
    "Stream",
    "StructuralTag",
    "TensorAdapter",
    "Token",
    "ToolCall",
    "Tools",
    "Vocabulary",
    "VocabularyError",
    "apply_bitmask",
    "from_mlxlm",
    "from_transformers",
    "get_backend",
    "grammar_constraint",
    "load",
    "step_batch",
    "to_gbnf",
]
