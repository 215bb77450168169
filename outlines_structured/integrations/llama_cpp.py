"""Makes up for three gaps in llama-cpp-python's hook.

It swallows exceptions, it hides drafts, and it drops every processor when it is given a `logit_bias`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import LogitsProcessor

__all__ = ["constrain"]


@contextmanager
def constrain(llama: Any, processor: LogitsProcessor) -> Iterator[list[Any]]:
    """Gives the `logits_processor` argument for a `Llama`, with or without a `draft_model`.

    Leaving the block raises the first error that the processor met inside it.
    """
    hook = _Hook(processor, llama.draft_model)
    complete, own = llama.create_completion, vars(llama).get("create_completion")

    def create_completion(*arguments: Any, **options: Any) -> Any:
        """Every kind of completion passes through here, also with a list that the caller has copied."""
        if hook in (processors := options.get("logits_processor") or ()):
            processor.reset()
            options["logits_processor"] = _Processors(processors)
        return complete(*arguments, **options)

    llama.create_completion = create_completion
    if hook.draft_model is not None:
        llama.draft_model = hook.draft
    try:
        yield [hook]
    finally:
        llama.draft_model = hook.draft_model
        if own is None:
            del llama.create_completion
        else:
            llama.create_completion = own
        if hook.error is not None:
            raise hook.error


class _Processors(list[Any]):
    def extend(self, biases: Iterable[Any]) -> _Processors:  # type: ignore[override]
        """The host goes on with what this returns. The biases come first, so that none can undo the mask."""
        return _Processors([*biases, *self])


class _Hook:
    """While it verifies drafts, the host passes the same ids, all drafts included, for every position.

    Only the draft model is told the true history, so the hook stands in for it and counts from there.
    """

    def __init__(self, processor: LogitsProcessor, draft_model: Any) -> None:
        self.draft_model = draft_model
        self.error: BaseException | None = None
        self._processor = processor
        self._with_drafts: NDArray[Any] = np.empty(0, np.intc)
        self._verified = 0

    def draft(self, input_ids: NDArray[Any], /, **options: Any) -> Any:
        drafts = self.draft_model(input_ids, **options)
        self._with_drafts = np.concatenate((input_ids, drafts))
        self._verified = len(input_ids)
        return drafts

    def __call__(self, input_ids: NDArray[Any], logits: NDArray[Any]) -> NDArray[Any]:
        # The host drops the drafts that do not fit in its context.
        if 0 < self._verified <= len(input_ids) and np.array_equal(
            input_ids, self._with_drafts[: len(input_ids)]
        ):
            input_ids = input_ids[: self._verified]
            self._verified += 1
        else:
            self._verified = 0
        with suppress(BaseException):  # the processor keeps it, and leaves only an end in the logits
            logits = self._processor(input_ids, logits)
        self.error = self.error or self._processor.error
        return logits
