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
