"""The operations on arrays that torch and MLX spell differently. Indexing and arithmetic are alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any
"""An array of the runtime's own library. It stays on the model's device."""
States: TypeAlias = dict[int, Array]
"""What the layers of a model keep, by slot. Each array of each layer has a slot of its own."""


class Arrays(ABC):
    @abstractmethod
    def from_numpy(self, values: NDArray[Any], like: Array) -> Array:
        """The values, on the device of `like`."""

    @abstractmethod
    def log_softmax(self, logits: Array) -> NDArray[np.float32]:
        """The logarithms of the probabilities, on the host. It waits for the device."""

    @abstractmethod
    def floats(self, array: Array) -> Array:
        """A copy in float32."""

    @abstractmethod
    def zeros(self, shape: tuple[int, ...], like: Array) -> Array: ...

    @abstractmethod
    def take(self, array: Array, indices: Array, axis: int) -> Array:
        """A copy, never a view."""

    @abstractmethod
    def concatenate(self, arrays: Sequence[Array]) -> Array: ...

    def start(self, arrays: object) -> None:  # noqa: B027
        """Have a lazy library compute these arrays, in lists and dicts, without waiting for them."""

    def writing(self) -> AbstractContextManager[object]:
        """Surrounds each change, outside a pass, to arrays that a pass has made."""
        return nullcontext()

    @abstractmethod
    def without(self, scores: Array, unwanted: Array) -> Array:
        """The scores, with minus infinity wherever `unwanted` is true."""

    @abstractmethod
    def truncate(self, scores: Array, top_k: int | None, top_p: float | None) -> Array:
        """The library's own top-k, and then its top-p."""

    @abstractmethod
    def drawer(self, seed: int) -> Callable[[Array], int]:
        """Draws from the softmax of scores, with a random state of its own."""
