"""What the vLLM and SGLang plugins do with a host's bitmask.

An exception from a grammar would stop the host's engine for everyone. So a matcher that cannot go on offers
only an end token and then refuses it, which makes the host fail that one request.
"""

from __future__ import annotations

import logging

import numpy as np
from numpy.typing import NDArray

from outlines_structured import MatcherError
from outlines_structured.interface.matcher import allow_only

_log = logging.getLogger(__package__)


def log_dead_end(error: MatcherError) -> None:
    _log.error("A structured output cannot go on: %s", error)


def fill_dead_end(row: NDArray[np.int32], eos_token_id: int, error: MatcherError) -> None:
    log_dead_end(error)
    allow_only(row, [eos_token_id])
