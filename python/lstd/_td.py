"""TD(λ) with a step size, for comparison with LSTD and for very many features."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from lstd import _checks
from lstd._native import core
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
from lstd._types import Floats

if TYPE_CHECKING:
    from lstd.features import FeatureMap

Rule = Literal["accumulating", "normalized", "true_online"]
_RULES = get_args(Rule)


class TD(Streaming["core.TD"]):
    """TD(λ), normalized TD(λ) and true online TD(λ), at O(k) a row.

    With the TD error δ and the trace z <- gamma lam z + x, a row adds `step_size δ z` to the
    weights. `lstd.reference.TD` spells out all three rules. Divergence raises `ValueError`.

    Args:
        features: The number of features k, or a feature map; then each `x` is a raw observation.
        gamma: The discount, from 0 to 1.
        lam: The decay of the trace, from 0 to 1.
        step_size: The step size of rows that bring none of their own.
        rule: "accumulating" (Sutton, 1988), "normalized" (Bradtke, 1994), in which x enters the
            trace as `x / (1e-12 + xᵀx)`, or "true_online" (van Seijen et al., 2016).
        episodic: Apply a trajectory's changes when it ends, instead of after each row.
        initial_weights: The weights before the first row; zero by default.

    Example:
        >>> td = TD(1, gamma=0.5, step_size=0.1)
        >>> td.update([1.0], 5.0, [1.0])
        >>> td.predict([1.0])
        0.5
    """

    _KIND = "TD"
    _CORE = core.TD

    def __init__(
        self,
        features: int | FeatureMap,
        *,
        gamma: float,
        lam: float = 0.0,
        step_size: float,
        rule: Rule = "accumulating",
        episodic: bool = False,
        initial_weights: ArrayLike | None = None,
    ) -> None:
        k, feature_map = split_features(features)
        _checks.require_memory(8 * 20 * k, f"{k:,} features")
        if not isinstance(episodic, bool | np.bool_):
            raise TypeError(f"episodic must be True or False, not {episodic!r}")
        learner = core.TD(
            _checks.fraction(gamma, "gamma"),
            _checks.fraction(lam, "lam"),
            _checks.real_number(step_size, "step_size"),
            _checks.position_in(_RULES, rule, "rule"),
            bool(episodic),
            initial_matrix(initial_weights, k, None),
        )
        self._attach(learner, k, None, feature_map)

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
        step_size: ArrayLike | None = None,
    ) -> None:
        """Learn as `LSTD.update` does. A `step_size` for each row allows any schedule."""
        self._learn(
            NOTHING, x, reward, next_x, terminated, truncated, gamma, rho, step_size, stream
        )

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
        step_size: ArrayLike | None = None,
    ) -> Any:
        """`update`, returning the value of each `x` as predicted just before its row."""
        return self._learn(
            VALUES, x, reward, next_x, terminated, truncated, gamma, rho, step_size, stream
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
        step_size: ArrayLike | None = None,
    ) -> Floats:
        """`update`, returning the weights just after each row."""
        weights: Floats = self._learn(
            WEIGHTS, x, reward, next_x, terminated, truncated, gamma, rho, step_size, stream
        )
        return weights

    def __repr__(self) -> str:
        gamma, lam, step_size, rule, episodic = self._core.settings()
        return (
            f"TD({self.features}, gamma={gamma:g}, lam={lam:g}, step_size={step_size:g}, "
            f"rule={_RULES[rule]!r}, episodic={episodic})"
        )

    def _rows_per_chunk(self, rows: Arguments, returns: int) -> int:
        by_time = max(1, (1 << 23) // self._k)
        if self._is_sparse(rows.x) and self._core.settings()[1] == 0:
            by_time = max(by_time, 1 << 12)
        return by_time if self._is_in_place(rows) else min(by_time, self._rows_in_cache(rows.x))
