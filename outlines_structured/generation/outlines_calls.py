"""What `model(...)` and `model.batch` do to give the texts that a model of Outlines gives.

There a Python type that is no container stands for bare text, such as `Positive`, `True` or `2031-05-04`.
Here it stands for JSON.
"""

from __future__ import annotations

import json
import re
from enum import Enum
from typing import Any, Literal, get_args, get_origin

from ..constraints import Choice
from ..constraints.notes import warn_at_caller
from .result import Result

_BARE = re.compile(r'".*"|null')


def as_outlines_reads(output_type: Any) -> Any:
    if get_origin(output_type) is Literal:
        members = list(get_args(output_type))
    elif isinstance(output_type, type) and issubclass(output_type, Enum):
        members = list(output_type)
    else:
        members = [True, False] if output_type is bool else []
    values = [member.value if isinstance(member, Enum) else member for member in members]
    is_plain = values and all(isinstance(value, str | int | float | None) for value in values)
    return Choice(map(str, values)) if is_plain else output_type


def texts_of(answers: Result | list[Any], output_type: Any) -> Any:
    """`output_type` is what `as_outlines_reads` gave, or a list with one for each prompt."""
    if isinstance(answers, list):
        types = output_type if isinstance(output_type, list | tuple) else [output_type] * len(answers)
        return list(map(texts_of, answers, types))
    if answers.finish_reason == "length":
        message = f"the text was cut off at {answers.stats.tokens} tokens; raise max_new_tokens"
        warn_at_caller(message, RuntimeWarning)
        return answers.text
    is_type = output_type is not str and (isinstance(output_type, type) or get_origin(output_type))
    return str(json.loads(answers.text)) if is_type and _BARE.fullmatch(answers.text) else answers.text
