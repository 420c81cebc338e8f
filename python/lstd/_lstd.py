"""The streaming LSTD(λ) estimator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lstd import _checks
from lstd._native import core
from lstd._ridge import ridge_vector
from lstd._rows import Arguments
from lstd._streaming import (
    NOTHING,
    VALUES,
    WEIGHTS,
    Streaming,
    direct,
    initial_matrix,
    split_features,
)
from lstd._types import METHODS, Floats, Method

if TYPE_CHECKING:
    from lstd.features import FeatureMap


class Diagnostics(NamedTuple):
    """What `LSTD.diagnostics` reports."""

    n_steps: int
    rank: int  # how many features the data and the ridge tell apart
    condition: float  # of A + R on those features, scaled free of units, in the 1-norm
    unseen: tuple[int, ...]  # features that were zero in every x
    open: int  # trajectories still open, and then those that ended in each way
    terminated: int
    truncated: int
    ended: int  # by end() or merge()
    cut: int  # by a row whose x was not the previous next_x
    refactorisations: int  # solves from the sums, at O(k³) each


class LSTD(Streaming["core.LSTD"]):
    """Least-squares temporal-difference learning: Boyan's, Uncorrected or Mixed LSTD(λ).

    A row `(x, reward, next_x)` with discount g, which is 0 if the row is terminated, does

        z <- rho (g_previous lam z + x)
        A <- forgetting A + z (x - g next_x)ᵀ
        b <- forgetting b + z reward

    and the weights are `(A_method + R)⁻¹ (b + R initial_weights)`, where R is the diagonal ridge.
    `A_method` adds `c g z next_xᵀ` for the last row of each open trajectory, with c = 0 for
    "boyan", 1 for "uncorrected" and `lam` for "mixed" (Osogami, 2020).

    A row costs O(k²), and four times as much if the estimator is read after it. Memory is O(k²).

    Args:
        features: The number of features k, or a feature map; then each `x` is a raw observation.
        gamma: The discount, from 0 to 1.
        lam: The decay of the trace, from 0 (one-step TD) to 1 (Monte Carlo).
        method: "boyan", "uncorrected" or "mixed".
        ridge: A number, or one for each feature. "minimal" gives the plain least-squares answer.
        n_outputs: How many rewards each row has, if not one number. They share A.
        forgetting: The factor by which old rows fade at each new one.
        initial_weights: Where the ridge pulls the weights, and what unseen features keep.

    Example:
        >>> est = LSTD(1, gamma=0.5)
        >>> est.update([1.0], 3.0, [1.0])
        >>> est.predict([1.0])
        6.0
    """

    _KIND = "LSTD"
    _CORE = core.LSTD

    def __init__(
        self,
        features: int | FeatureMap,
        *,
        gamma: float,
        lam: float = 0.0,
        method: Method = "boyan",
        ridge: ArrayLike | Literal["minimal"] = "minimal",
        n_outputs: int | None = None,
        forgetting: float = 1.0,
        initial_weights: ArrayLike | None = None,
    ) -> None:
        k, feature_map = split_features(features)
        if n_outputs is not None:
            n_outputs = _checks.whole_number(n_outputs, "n_outputs")
        # Two matrices of sums and the inverse; weights, and blocks of rows, for each output.
        needed = 8 * (k + 256) * (3 * k + 8 * (n_outputs or 1))
        _checks.require_memory(needed, f"{k:,} features")
        learner = core.LSTD(
            _checks.fraction(gamma, "gamma"),
            _checks.fraction(lam, "lam"),
            _checks.position_in(METHODS, method, "method"),
            _checks.real_number(forgetting, "forgetting"),
            ridge_vector(ridge, k),
            initial_matrix(initial_weights, k, n_outputs),
        )
        self._attach(learner, k, n_outputs, feature_map)

    @direct(NOTHING)
    def update(
        self,
        x: Any,
        reward: ArrayLike,
        next_x: Any,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        *,
        gamma: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        stream: ArrayLike | None = None,
    ) -> None:
        """Learn from one row, or from many in time order. Bad input teaches nothing.

        Each argument after `next_x` is a scalar or one for each row. After a `terminated` row the
        future is worth 0; after a `truncated` one it is worth the value of `next_x`. `gamma`
        replaces the estimator's discount, `rho` is the importance ratio, and `stream` holds the
        integer ids of interleaved trajectories.
        """
        self._learn(NOTHING, x, reward, next_x, terminated, truncated, gamma, rho, None, stream)

    @direct(VALUES)
    def track(
        self,
        x: Any,
        reward: ArrayLike,
        next_x: Any,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        *,
        gamma: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        stream: ArrayLike | None = None,
    ) -> Any:
        """`update`, returning the value of each `x` as predicted just before its row."""
        return self._learn(
            VALUES, x, reward, next_x, terminated, truncated, gamma, rho, None, stream
        )

    @direct(WEIGHTS)
    def track_weights(
        self,
        x: Any,
        reward: ArrayLike,
        next_x: Any,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        *,
        gamma: ArrayLike | None = None,
        rho: ArrayLike | None = None,
        stream: ArrayLike | None = None,
    ) -> Floats:
        """`update`, returning the weights just after each row."""
        weights: Floats = self._learn(
            WEIGHTS, x, reward, next_x, terminated, truncated, gamma, rho, None, stream
        )
        return weights

    @property
    def gamma(self) -> float:
        """The discount of rows that bring none of their own."""
        return self._core.settings()[0]

    @property
    def lam(self) -> float:
        """The decay of the trace."""
        return self._core.settings()[1]

    @property
    def method(self) -> Method:
        """Which of the three matrices the weights come from."""
        return METHODS[self._core.settings()[2]]

    @property
    def A(self) -> Floats:
        """A copy of `A_method`, without the ridge."""
        return self._core.A()

    @property
    def b(self) -> Floats:
        """A copy of b, shaped like the weights."""
        return self._like_weights(self._core.b())

    def inverse(self) -> Floats:
        """`(A_method + R)⁻¹`; if singular, the inverse on independent features, and 0 elsewhere."""
        return self._core.inverse()

    def solve(
        self, method: Method | None = None, ridge: ArrayLike | Literal["minimal"] | None = None
    ) -> Floats:
        """The weights under another method or ridge, in O(k³). `None` keeps the estimator's own."""
        _, _, code, _, ridges, _ = self._core.settings()
        if method is not None:
            code = _checks.position_in(METHODS, method, "method")
        if ridge is not None:
            ridges = ridge_vector(ridge, self._k)
        return self._like_weights(self._core.solve(code, ridges))

    def merge(self, other: LSTD) -> None:
        """Add the sums of `other`, whose open trajectories count as truncated.

        The ridge counts once. Both need the same settings, and no forgetting.
        """
        if not isinstance(other, LSTD):
            raise TypeError(f"other must be an LSTD, not {type(other).__name__}")
        # Functions cannot be compared, so maps that are not built in need only be alike in shape.
        ours, theirs = self._described_map(), other._described_map()
        if ours != theirs:
            raise ValueError(
                f"merging needs equal features, not {self.features} and {other.features}"
            )
        self._core.merge(other._core)

    def diagnostics(self) -> Diagnostics:
        """Conditioning, unseen features, how trajectories ended, and refactorisations."""
        with self._core:
            refactorisations = self._core.refactorisations()
            matrix = self.A + np.diag(self._core.settings()[4])
            return Diagnostics(
                self.n_steps,
                self._core.rank(),
                _scaled_condition(matrix, self.inverse()),
                tuple(np.flatnonzero(~self._core.seen()).tolist()),
                *self._core.counts(),
                refactorisations,
            )

    def __repr__(self) -> str:
        gamma, lam, method, forgetting, ridges, _ = self._core.settings()
        ridge = f"{ridges[0]:g}" if np.ptp(ridges) == 0 else np.array2string(ridges, threshold=6)
        return (
            f"LSTD({self.features}, gamma={gamma:g}, lam={lam:g}, method={METHODS[method]!r}, "
            f"ridge={ridge if ridges.any() else repr('minimal')}, n_outputs={self._n_outputs}, "
            f"forgetting={forgetting:g})"
        )

    def _like_weights(self, matrix: Floats) -> Floats:
        return matrix if self._n_outputs else matrix.reshape(-1)

    def _rows_per_chunk(self, rows: Arguments, returns: int) -> int:
        k, x = self._k, rows.x
        if self._is_sparse(x) and returns == NOTHING:
            return 1 << 17 if self.lam == 0 else min(max(1 << 12, (1 << 24) // k), 1 << 16)
        # Threads last for one chunk, and each takes a copy of the sums.
        blocks = (1 << (22 if returns else 25)) // (k * (k + (self._n_outputs or 1)))
        by_time = 256 * min(max(1, blocks), 1024)
        if self._is_sparse(x) or self._is_in_place(rows):
            return by_time
        return min(by_time, self._rows_in_cache(x) if k < 96 else 2048)

    def _checks_ahead(self, rows: Arguments) -> bool:
        # Only learning shows whether importance ratios overflow the trace.
        copy_is_dear = self._k >= 256 or len(rows.reward) < 8 * (self._k + self._core.slots())
        return rows.rho is None and copy_is_dear


def _scaled_condition(matrix: Floats, inverse: Floats) -> float:
    unknowns, equations = inverse.any(axis=1), inverse.any(axis=0)
    if not unknowns.any():
        return float("inf")
    matrix = np.abs(matrix[np.ix_(equations, unknowns)])
    inverse = np.abs(inverse[np.ix_(unknowns, equations)])
    scales = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), matrix.max(axis=0)))
    both = np.outer(scales, scales)
    return float((matrix / both).sum(axis=0).max() * (inverse * both).sum(axis=0).max())
