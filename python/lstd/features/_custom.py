"""Feature maps that users bring."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse

from lstd._checks import real_array, whole_number
from lstd.features._base import BuiltIn, FeatureMap, Features
from lstd.features._dense import Identity


class Custom:
    """A function from a batch of observations to rows of features, or a fitted transformer.

    It receives observations in their original dtype, with shape `(rows, *obs_shape)`, and returns a
    dense or sparse `(rows, n_features)` array. It is not saved with a model.
    """

    def __init__(self, function: Any, n_features: int, obs_shape: int | Iterable[int]) -> None:
        self._function = _callable_of(function)
        self.n_features = whole_number(n_features, "n_features")
        sizes = obs_shape if isinstance(obs_shape, Iterable) else [obs_shape]
        self.obs_shape = tuple(whole_number(size, "obs_shape") for size in sizes)

    def transform(self, observations: ArrayLike) -> Features:
        batch = np.asarray(observations)
        if batch.shape == self.obs_shape:
            batch = batch[None]
        if batch.shape[1:] != self.obs_shape:
            raise ValueError(
                f"observations have shape {batch.shape}, but obs_shape is {self.obs_shape}"
            )
        if not len(batch):  # which scikit-learn would refuse
            return np.empty((0, self.n_features))
        features = _as_features(self._function(batch))
        if features.shape != (len(batch), self.n_features):
            raise ValueError(
                f"the feature map returned shape {features.shape} for {len(batch)} observations, "
                f"and should return {(len(batch), self.n_features)}"
            )
        return features

    def __repr__(self) -> str:
        owner = getattr(self._function, "__self__", self._function)
        name = getattr(owner, "__name__", type(owner).__name__)
        return f"Custom({name}, n_features={self.n_features}, obs_shape={self.obs_shape})"


def as_map(features: Any, observations: NDArray[Any]) -> FeatureMap:
    """`features` as a map for the batch `observations`.

    It may be a map, a fitted scikit-learn transformer, a function of a batch, or a count k if the
    observations are feature vectors already.
    """
    if isinstance(features, int | np.integer):
        return Identity(whole_number(features, "features"))
    if isinstance(features, BuiltIn | Custom):
        return cast(FeatureMap, features)
    sample = observations[:2]
    shape = _as_features(_callable_of(features)(sample)).shape
    if len(shape) != 2 or shape[0] != len(sample):
        raise ValueError(
            f"the feature map returned shape {shape} for a batch of {len(sample)} observations, "
            "and should return one row of features for each"
        )
    return Custom(features, shape[1], observations.shape[1:])


def _callable_of(features: Any) -> Any:
    function = getattr(features, "transform", features)
    if isinstance(features, type) or not callable(function):
        raise TypeError(
            f"features must be a feature map, a fitted transformer or a function, not {features!r}"
        )
    return function


def _as_features(output: Any) -> Features:
    if not issparse(output):
        return np.asarray(real_array(output, "features"), np.float64)
    rows = csr_array(cast(Any, output))
    real_array(rows.data, "features")
    return cast(Features, rows.astype(np.float64, copy=False))
