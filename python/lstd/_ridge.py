"""The `ridge` argument."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lstd._checks import LARGEST_INPUT, real_array
from lstd._types import Floats

Ridge: TypeAlias = float | Floats | Literal["minimal"]


def ridge_vector(ridge: ArrayLike, k: int) -> Floats:
    """One checked ridge for each of k features. "minimal" is zeros."""
    if isinstance(ridge, str):
        if ridge != "minimal":
            raise ValueError(f"ridge must be 'minimal' or numbers, not {ridge!r}")
        return np.zeros(k)
    values = real_array(ridge, "ridge")
    if values.shape not in ((), (k,)):
        raise ValueError(f"ridge has shape {values.shape}, but must be a number or ({k},)")
    ridges = np.full(k, values, np.float64)
    wrong = ~((ridges >= 0) & (ridges <= LARGEST_INPUT))
    if wrong.any():
        raise ValueError(f"ridge is {ridges[wrong][0]:g}: it must be between 0 and 1e100")
    return ridges
