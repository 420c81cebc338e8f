"""Maps whose features are all non-zero."""

import functools
import math
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from lstd._checks import whole_number
from lstd._native import core
from lstd._types import Floats
from lstd.features._base import BuiltIn
from lstd.features._box import BoxMap

_MAX_FEATURES = 1 << 22


class Identity(BuiltIn):
    """For observations that are already vectors of `n` features."""

    def __init__(self, n: int) -> None:
        self.n_features = whole_number(n, "n")
        self.obs_shape = (self.n_features,)
        self._arguments = {"n": self.n_features}

    def transform(self, observations: ArrayLike) -> Floats:
        return self._rows(observations)


class _Basis(BoxMap):
    """A dense map that the core computes."""

    _KIND: ClassVar[int]  # `Basis::Kind` in cpp/include/lstd/detail/basis.hpp

    def _sizes(self) -> list[int]:
        """How many factors each dimension has, if the features are all their products."""
        return []

    @functools.cached_property
    def _coder(self) -> Any:
        box = self.low.ravel(), self.high.ravel()
        return core.Map.basis(self._KIND, *box, self._sizes(), self.n_features)

    def transform(self, observations: ArrayLike) -> Floats:
        features: Floats = self._coder.encode(self._rows(observations))
        return features


class Fourier(_Basis):
    """cos(π c·s) for each vector c of integers from 0 to `order`, with s scaled to [0, 1].

    `order` is one integer or one for each dimension, and there are Π (order + 1) features. The
    first is the constant 1, and the last entry of c varies fastest.
    """

    _KIND = 0

    def __init__(self, low: ArrayLike, high: ArrayLike, order: ArrayLike) -> None:
        super().__init__(low, high)
        self._orders = self._arguments["order"] = self._for_each_dimension(order, "order", 0)
        self.n_features = self._limited(math.prod(self._sizes()), _MAX_FEATURES)

    def _sizes(self) -> list[int]:
        return [order + 1 for order in self._orders]


class Polynomial(_Basis):
    """Every monomial of total degree up to `degree`, in coordinates scaled to [-1, 1].

    In d dimensions there are C(d + degree, degree) features, by rising degree: 1, a, b, a², ab, ...
    """

    _KIND = 1

    def __init__(self, low: ArrayLike, high: ArrayLike, degree: int) -> None:
        super().__init__(low, high)
        degree = self._arguments["degree"] = whole_number(degree, "degree", 0)
        self.n_features = self._limited(math.comb(self.low.size + degree, degree), _MAX_FEATURES)


class RBF(_Basis):
    """Gaussian bumps on an even grid, `centers` of them from `low` to `high` in each dimension.

    A bump's standard deviation is the grid's spacing. Each row is scaled to sum to 1, so that a
    constant value is represented exactly.
    """

    _KIND = 2

    def __init__(self, low: ArrayLike, high: ArrayLike, centers: ArrayLike) -> None:
        super().__init__(low, high)
        self._counts = self._arguments["centers"] = self._for_each_dimension(centers, "centers", 1)
        self.n_features = self._limited(math.prod(self._counts), _MAX_FEATURES)

    def _sizes(self) -> list[int]:
        return self._counts
