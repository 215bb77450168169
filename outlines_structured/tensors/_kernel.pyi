from typing import Any

import numpy as np
from numpy.typing import NDArray

def apply(
    logits: NDArray[np.signedinteger[Any]],
    bitmask: NDArray[np.int32],
    out: NDArray[np.signedinteger[Any]],
    minus_infinity: int,
    max_threads: int,
) -> None:
    """Mask `logits` into `out`. Both are floats viewed as integers of their size, as is `minus_infinity`."""
