"""The error that every experiment reports."""

import numpy as np
from numpy.typing import ArrayLike

from lstd._types import Floats
from lstd.mrp import MRP


class RelativeError:
    """How far weights are from the best linear fit to the true values, where zero weights score 1.

    The distance is the squared difference in values, weighted by the stationary distribution. It
    is held as |factor w − target|², which costs no more than k² however many states there are.
    """

    def __init__(self, process: MRP, features: ArrayLike, gamma: float) -> None:
        table = process.feature_table(features)
        factor = np.asarray(np.linalg.qr(np.sqrt(process.stationary())[:, None] * table, mode="r"))
        target = factor @ process.fixed_point(table, gamma, lam=1.0)
        size = np.linalg.norm(target)
        if size <= 1e-12 * np.abs(process.values(gamma)).max():
            raise ValueError(
                "the best fit to the true values is zero in every state that a long run visits, "
                "so an error relative to it is undefined: change the rewards or the features"
            )
        self.factor: Floats = factor / size
        self.target: Floats = target / size

    def __call__(self, weights: Floats) -> Floats:
        """The error of each vector along the last axis."""
        return np.asarray(np.square(weights @ self.factor.T - self.target).sum(axis=-1))

    def variance(self, weights: Floats) -> Floats:
        """The variance of the values over the first axis (the runs), on the same scale."""
        return np.asarray((weights @ self.factor.T).var(axis=0, ddof=1).sum(axis=-1))
