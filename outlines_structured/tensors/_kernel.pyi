from typing import Any

import numpy as np
from numpy.typing import NDArray

def apply(
    logits: NDArray[Any],
    bitmask: NDArray[np.int32],
    out: NDArray[Any],
    minus_infinity: int,
    max_threads: int,
    openmp: bool,
) -> None:
    """Mask `logits` into `out`. Only the size of their elements counts; `minus_infinity` is a bit pattern.

    With `openmp`, work that is worth several threads goes to the OpenMP team of the process, if it has one.
    """

class FixedMask:
    """One row of a bitmask. It is written with the engine's checks, and in half the time that numpy takes."""

    def __init__(self, words: bytes, /) -> None: ...
    def fill_bitmask(self, bitmask: NDArray[np.int32], row: int, /) -> None: ...
