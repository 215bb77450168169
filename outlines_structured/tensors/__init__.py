"""The little that the logits processor needs from a tensor library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cache
from importlib.metadata import entry_points
from pkgutil import extend_path, resolve_name
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..errors import BackendError

if TYPE_CHECKING:
    from ..interface.matcher import Bitmask

# As in the package above: in a checkout, the built kernel lives in the installed copy.
__path__ = extend_path(__path__, __name__)

_Logits = TypeVar("_Logits")

_GROUP = "outlines_structured.tensors"
_BUILT_IN = {
    "numpy": f"{__name__}._numpy:NumpyAdapter",
    "torch": f"{__name__}._torch:TorchAdapter",
    "mlx": f"{__name__}._mlx:MlxAdapter",
}


class TensorAdapter(ABC):
    """Support for one library's arrays, which must have a `shape` and take `[None]` and `[0]`.

    Register a subclass in the entry-point group `outlines_structured.tensors`, under the name of the
    top-level package that defines the array class.
    """

    @abstractmethod
    def to_numpy(self, token_ids: Any) -> NDArray[Any]:
        """Token ids, in host memory."""

    @abstractmethod
    def apply_bitmask(self, logits: Any, bitmask: Bitmask) -> Any:
        """A new array like the 2-D `logits`, with minus infinity wherever the bitmask has a zero.

        The bitmask has a bit for every logit, and may have more. If all the allowed logits of a row are
        already minus infinity or the lowest finite number, they become zero: the row must stay one that
        can be sampled.
        """

    def masked_copy(self, logits: Any, bitmask: Bitmask) -> Any:
        """Of 1-D or 2-D logits."""
        if len(logits.shape) == 1:
            return self.apply_bitmask(logits[None], bitmask)[0]
        return self.apply_bitmask(logits, bitmask)

    def mask_in_place(self, logits: Any, bitmask: Bitmask) -> bool:
        """Masks 1-D or 2-D logits in place, and says whether it could."""
        return False


def apply_bitmask(logits: _Logits, bitmask: Any) -> _Logits:
    """Set each logit to minus infinity where the bitmask has a zero, or no bit at all. Returns the logits.

    `logits` are 1-D or 2-D, and the int32 `bitmask` has a row for each of their rows. They change in place,
    unless they are read-only, take part in a gradient, or belong to a library with an adapter of its own:
    then the result is a copy. If all the allowed logits of a row are minus infinity, they become zero.
    """
    adapter, shape = adapter_for(logits), tuple(cast(Any, logits).shape)
    words = np.atleast_2d(adapter_for(bitmask).to_numpy(bitmask))
    if words.dtype != np.int32:
        raise BackendError(f"the bitmask must be of int32, not {words.dtype}; it comes after the logits")
    if len(shape) not in (1, 2) or words.shape[:-1] != (shape[:-1] or (1,)):
        raise BackendError(
            f"logits of shape {shape} do not go with a bitmask of shape {words.shape}: "
            "both must be 1-D or 2-D, with the same number of rows"
        )
    words = widened(np.require(words, requirements=["C", "A", "W"]), shape[-1])
    return (
        logits if adapter.mask_in_place(logits, words) else cast(_Logits, adapter.masked_copy(logits, words))
    )


def widened(bitmask: Bitmask, width: int) -> Bitmask:
    """With zeros for the logits that it has no bits for."""
    missing = (width + 31) // 32 - bitmask.shape[1]
    return np.hstack((bitmask, np.zeros((len(bitmask), missing), np.int32))) if missing > 0 else bitmask


def adapter_for(array: Any) -> TensorAdapter:
    return _adapter_for_class(array.__class__)


@cache
def _adapter_for_class(array_class: type) -> TensorAdapter:
    for ancestor in array_class.__mro__:
        package = ancestor.__module__.partition(".")[0]
        # Scanning for entry points takes longer than a step of a small model, so the built-in ones go first.
        if package in _BUILT_IN:
            return cast(TensorAdapter, resolve_name(_BUILT_IN[package])())
        for point in entry_points(group=_GROUP, name=package):
            return cast(TensorAdapter, point.load()())
    known = sorted({*_BUILT_IN, *entry_points(group=_GROUP).names})
    raise BackendError(
        f"no tensor adapter takes a {array_class.__module__}.{array_class.__qualname__}; "
        f"there are adapters for {', '.join(known)}"
    )


def not_floating(dtype: object) -> BackendError:
    return BackendError(f"logits must be floating-point numbers of 16, 32 or 64 bits, not {dtype}")
