"""Maps with a few features equal to 1 and the rest 0."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from lstd._checks import whole_number
from lstd._native import core
from lstd.features._base import BuiltIn
from lstd.features._box import BoxMap

_MAX_FEATURES = np.iinfo(np.int32).max


class OneHot(BuiltIn):
    """One feature for each of the states 0 to n - 1: a table of values."""

    def __init__(self, n: int) -> None:
        self.n_features = whole_number(n, "n")
        if self.n_features > _MAX_FEATURES:
            raise ValueError(f"n is {n:,}, and the limit is {_MAX_FEATURES:,}")
        self.obs_shape = ()
        self._arguments = {"n": self.n_features}

    @functools.cached_property
    def _coder(self) -> Any:
        return core.Map.one_hot(self.n_features)

    def transform(self, observations: ArrayLike) -> csr_array:
        states, n = self._shaped(observations), self.n_features
        whole = states.dtype.kind != "f" or (states == np.floor(states)).all()
        if states.size and not (whole and states.min() >= 0 and float(states.max()) < n):
            states = states.astype(np.float64)
            row = ((states < 0) | (states >= n) | (states != np.floor(states))).argmax()
            raise ValueError(
                f"observations hold {states[row, 0]:g} in row {row}, but {self} takes whole "
                f"numbers from 0 to {self.n_features - 1}"
            )
        return _ones_at(states.astype(np.int32), self.n_features)


class Tiles(BoxMap):
    """Tile coding: `tilings` shifted grids, each with `tiles` cells a dimension and one active.

    `tiles` is one integer or one for each dimension.
    """

    def __init__(self, low: ArrayLike, high: ArrayLike, tiles: ArrayLike, tilings: int) -> None:
        super().__init__(low, high)
        self._tiles = self._arguments["tiles"] = self._for_each_dimension(tiles, "tiles", 1)
        self._tilings = self._arguments["tilings"] = whole_number(tilings, "tilings")
        self._limited(self._tilings * math.prod(self._tiles), _MAX_FEATURES)
        self.n_features = self._coder.n_features

    @functools.cached_property
    def _coder(self) -> Any:
        return core.Map.tiles(self.low.ravel(), self.high.ravel(), self._tiles, self._tilings)

    def transform(self, observations: ArrayLike) -> csr_array:
        return _ones_at(self._coder.encode(self._rows(observations)), self.n_features)


def _ones_at(columns: NDArray[np.int32], n_features: int) -> csr_array:
    rows, active = columns.shape
    index_type = np.int32 if columns.size <= _MAX_FEATURES else np.int64
    starts = np.arange(0, columns.size + 1, active, dtype=index_type)
    return csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(rows, n_features))
