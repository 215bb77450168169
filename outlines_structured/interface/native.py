"""The one import of the native backend, for the code that needs it whichever backend a user chose.

`backends` joins this package only when it is installed, so a type checker does not find it in a checkout.
"""

from ..backends.native import NativeBackend, NativeGrammar, solver  # type: ignore[import-not-found, import-untyped, unused-ignore]
from .base import BaseBackend

__all__ = ["NativeBackend", "NativeGrammar", "native_beside", "solver"]


def native_beside(backend: BaseBackend) -> BaseBackend:
    """The backend itself if it is the native one, and else a new one for its vocabulary."""
    is_native = isinstance(backend, NativeBackend)
    return backend if is_native else NativeBackend(backend.vocabulary, limits=backend.limits)
