"""The tokenizer of `--model`, for the commands that need no weights."""

from __future__ import annotations

from contextlib import suppress
from types import SimpleNamespace

from ..constraints import Constraint
from ..errors import NoTokenizerError, VocabularyError
from ..extras import import_extra
from ..grammar.readers.constraint import read_constraint
from ..interface.native import solver
from ..limits import Limits
from ..vocabulary import Vocabulary


def vocabulary_if_needed(name: str | None, constraint: Constraint) -> Vocabulary | None:
    """None without a model, and for a constraint that means the same with every tokenizer."""
    if name is None:
        return None
    with suppress(NoTokenizerError):
        if not read_constraint(constraint, solver(Limits())).names_tokens:
            return None
    return load_vocabulary(name)


def load_vocabulary(name: str) -> Vocabulary:
    """The vocabulary that the loaded model would have, without its weights."""
    transformers = import_extra("transformers", "transformers")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except Exception as error:  # the library and the hub have no common error
        raise VocabularyError(f"cannot load the tokenizer of {name!r}: {error}") from error
    settings = SimpleNamespace()
    with suppress(OSError, ValueError):  # a folder may hold a tokenizer alone
        settings.config = transformers.AutoConfig.from_pretrained(name)
        settings.generation_config = transformers.GenerationConfig.from_pretrained(name)
    return Vocabulary.from_model(settings, tokenizer)
