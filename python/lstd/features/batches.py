"""Applying a map to many observations a batch at a time, with errors that name the row."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from lstd import _maps
from lstd._checks import LARGEST_INPUT
from lstd._rows import is_sparse
from lstd._types import Floats
from lstd.features._base import FeatureMap, Features
from lstd.features._dense import RBF, Fourier, Polynomial
from lstd.features._sparse import OneHot, Tiles

_BOUNDED = Fourier, OneHot, Polynomial, RBF, Tiles  # no feature exceeds 1 in size
_VALUES_IN_CACHE = 1 << 16


def batch_rows(k: int) -> int:
    """Few enough rows of k numbers to stay in the cache, and enough to be worth a call."""
    return max(256, _VALUES_IN_CACHE // k)


def checked_features(features: FeatureMap, observations: NDArray[Any], name: str, rows: Any) -> Any:
    """The features of these `rows` of the argument `name`, checked as the estimators would."""
    x = _maps.transform(features, observations, name, rows)
    if type(features) in _BOUNDED:
        return x
    values = x.data if is_sparse(x) else x
    if values.min(initial=0) >= -LARGEST_INPUT and values.max(initial=0) <= LARGEST_INPUT:
        return x
    entries = sparse.coo_array(x)
    row = rows[entries.row[~(abs(entries.data) <= LARGEST_INPUT)].min()]
    raise ValueError(f"the features of {name} in row {row} hold NaN, infinity or a size over 1e100")


def map_observations(
    features: FeatureMap, obs: ArrayLike, function: Callable[[Features], Floats], step: int
) -> Any:
    """`function` of the features of `obs`, `step` rows at a time. It gives one result a row.

    One observation, and not a batch, gets just its own result.
    """
    batch, single = _maps.observation_rows(features, obs, "obs")
    rows = range(len(batch))
    parts = [
        function(checked_features(features, batch[i : i + step], "obs", rows[i : i + step]))
        for i in range(0, max(len(batch), 1), step)
    ]
    return parts[0][0] if single else np.concatenate(parts)
