"""The one logits processor, for every backend, host and tensor library."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy, deepcopy
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..errors import BackendError, MatcherError
from ..interface.compiled import CompiledGrammar
from ..interface.matcher import Bitmask
from ..tensors import adapter_for, widened
from ..vocabulary import Vocabulary
from .history import History

_Logits = TypeVar("_Logits")


class LogitsProcessor:
    """Masks the logits of a generation loop, following each row by its token history.

    A history that is neither one seen lately nor one token longer starts a new generation. With several
    grammars, each takes an equal run of adjacent rows, and None leaves its rows free. A deep copy or a pickle
    goes on from where the original stood.
    """

    error: BaseException | None = None
    """Why a text was ended early: what the last call raised, or that the host wrote a forbidden token."""

    def __init__(
        self, grammars: CompiledGrammar | Sequence[CompiledGrammar | None], vocabulary: Vocabulary
    ) -> None:
        self._grammars = (grammars,) if isinstance(grammars, CompiledGrammar) else tuple(grammars)
        if not self._grammars:
            raise BackendError("a processor needs at least one constraint; None leaves a row free")
        self._vocabulary = vocabulary
        self._history = History(vocabulary)

    def __call__(self, input_ids: Any, logits: _Logits) -> _Logits:
        """A masked copy of `logits`, which are 1-D or 2-D. `input_ids` holds the history of each row."""
        try:
            masked: _Logits = self._mask(input_ids, logits)
        except BaseException as error:
            self.error = error
            self._end_text(logits)
            raise
        self.error = self._history.faults.error
        return masked

    def reset(self) -> None:
        """Forget every history, so that the next call starts a new generation."""
        self._history = History(self._vocabulary)
        self.error = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"error": None}

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo.update({id(shared): shared for shared in (self._vocabulary, *self._grammars)})  # neither changes
        twin = memo[id(self)] = copy(self)
        vars(twin).update(deepcopy(vars(twin), memo))
        return twin

    def _mask(self, input_ids: Any, logits: Any) -> Any:
        adapter = adapter_for(logits)
        ids = _host_ids(input_ids)
        shape = tuple(logits.shape)
        if len(shape) not in (1, 2) or ids.ndim != 2 or len(ids) != (shape[0] if len(shape) == 2 else 1):
            raise BackendError(
                f"logits of shape {shape} do not go with input_ids of shape {ids.shape}: "
                "both must be 1-D or 2-D, with the same number of rows"
            )
        return adapter.masked_copy(logits, self._bitmask(ids, shape[-1]))

    def _bitmask(self, ids: NDArray[Any], width: int) -> Bitmask:
        self._vocabulary.check_width(width)
        repeats, extra = divmod(len(ids), len(self._grammars))
        if extra:
            raise BackendError(f"{len(ids)} rows cannot be shared among {len(self._grammars)} constraints")
        grammars = [grammar for grammar in self._grammars for _ in range(repeats)]
        bitmask = np.empty((len(ids), _words(self._vocabulary.vocab_size)), np.int32)
        self._history.fill_bitmask(grammars, ids, bitmask)
        bitmask = widened(bitmask, width)
        if None in self._grammars:
            bitmask[[grammar is None for grammar in grammars]] = -1
        if width < self._vocabulary.vocab_size:
            _require_a_token_below(width, bitmask)
        return bitmask

    def _end_text(self, logits: object) -> None:
        """llama-cpp-python ignores our exception and samples from its own array: leave it only an end."""
        if isinstance(logits, np.ndarray) and logits.ndim == 1 and logits.flags.writeable:
            ends = [id_ for id_ in self._vocabulary.eos_token_ids if id_ < len(logits)]
            if ends and logits.dtype.kind == "f":
                logits[:] = -np.inf
                logits[ends] = 0


def _words(width: int) -> int:
    return (width + 31) // 32


def _host_ids(input_ids: Any) -> NDArray[Any]:
    is_list = isinstance(input_ids, list | tuple)
    ids = np.asarray(input_ids) if is_list else adapter_for(input_ids).to_numpy(input_ids)
    if ids.size and ids.dtype.kind not in "iu":
        raise BackendError(f"input_ids must be integers, not {ids.dtype}; they come before the logits")
    return ids[None] if ids.ndim == 1 else ids


def _require_a_token_below(width: int, bitmask: Bitmask) -> None:
    words, bits = divmod(width, 32)
    found = bitmask[:, :words].any(axis=1) | (bitmask[:, words] & ((1 << bits) - 1) != 0)
    if not np.all(found):
        raise MatcherError(f"the constraint allows only tokens past the {width} logits of the model")
