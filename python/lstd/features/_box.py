"""The bounded region of observations that a map covers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lstd._checks import real_array, whole_number
from lstd.features._base import BuiltIn

# Gymnasium marks an unbounded dimension with the largest float32, 3.4e38.
_UNBOUNDED = 1e38


class BoxMap(BuiltIn):
    """A map on the box from `low` to `high`. Observations outside it are clipped."""

    def __init__(self, low: ArrayLike, high: ArrayLike) -> None:
        low, high = real_array(low, "low"), real_array(high, "high")
        if low.shape != high.shape and low.ndim and high.ndim:
            raise ValueError(f"low has shape {low.shape}, but high has shape {high.shape}")
        self.low, self.high = (np.array(b, np.float64) for b in np.broadcast_arrays(low, high))
        if not self.low.size:
            raise ValueError("low and high are empty")
        unbounded = np.flatnonzero(~(np.maximum(abs(self.low), abs(self.high)) < _UNBOUNDED))
        if unbounded.size:
            raise ValueError(
                f"low and high are unbounded (infinite, NaN or ±3.4e38) in dimensions "
                f"{unbounded.tolist()}: give the range that observations really take"
            )
        empty = np.flatnonzero(self.low >= self.high)
        if empty.size:
            raise ValueError(f"low must be below high, and is not in dimensions {empty.tolist()}")
        self.low.flags.writeable = self.high.flags.writeable = False
        self.obs_shape = self.low.shape
        self._arguments = {"low": self.low.tolist(), "high": self.high.tolist()}

    def _for_each_dimension(self, counts: Any, name: str, least: int) -> list[int]:
        each = np.ravel(counts).tolist() if np.ndim(counts) else [counts] * self.low.size
        if len(each) != self.low.size:
            raise ValueError(
                f"{name} must be one integer, or one for each of the {self.low.size} dimensions"
            )
        return [whole_number(count, name, least) for count in each]

    def _limited(self, n_features: int, limit: int) -> int:
        if n_features > limit:
            raise ValueError(
                f"this {type(self).__name__} would have {n_features:,} features in "
                f"{self.low.size} dimensions, and the limit is {limit:,}"
            )
        return n_features
