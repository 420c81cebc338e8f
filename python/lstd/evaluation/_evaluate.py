"""`lstd.evaluate`, and the order of its passes."""

import dataclasses
import functools
import math
import warnings
from typing import Any, Literal

import numpy as np

from lstd._ridge import Ridge
from lstd.evaluation._result import Evaluation
from lstd.evaluation.chunks import Source
from lstd.evaluation.passes import score_rows, sum_rows
from lstd.evaluation.plots import extent_of
from lstd.evaluation.solution import solve
from lstd.evaluation.sources import source_of
from lstd.evaluation.tuning import check_settings, choose
from lstd.experience import Transitions, require_transitions
from lstd.features import FeatureMap, as_map


def evaluate(
    data: Transitions,
    features: Any,
    *,
    gamma: float,
    lam: float | Literal["auto"] = "auto",
    ridge: Ridge | Literal["auto"] = "minimal",
) -> Evaluation:
    """The values of the policy that made `data`, by LSTD(λ), with intervals.

    Args:
        features: a feature map, a fitted scikit-learn transformer, a function of a batch of
            observations, or a count k if the observations are feature vectors already.
        lam: λ, or "auto" to choose it by cross-validation against held-out returns.
        ridge: as for `lstd.LSTD`, or "auto" to choose it in the same way.

    Features are made a chunk at a time, in two passes over the rows, and at least one more for
    "auto". Memory is O(k²).

    >>> import lstd
    >>> data = lstd.Transitions([0, 0, 0], reward=1, next_obs=[0, 0, 0], truncated=True)
    >>> round(evaluate(data, lstd.features.OneHot(1), gamma=0.9).predict(0), 6)
    10.0
    """
    require_transitions(data)
    features, shape = as_map(features, data.obs), data.obs.shape[1:]
    if math.prod(shape) != math.prod(features.obs_shape):
        raise ValueError(
            f"observations have shape {shape}, but {features} takes {features.obs_shape}"
        )
    fit = evaluate_chunks(source_of(data, features), features, gamma=gamma, lam=lam, ridge=ridge)
    jumps = np.count_nonzero((data.ends & ~data.terminated & ~data.truncated)[:-1])
    if fit.lam > 0 and lam != "auto" and jumps > len(data) / 2:
        warnings.warn(
            "most rows do not start where the previous row ended, so their traces are cut and "
            "lam has little effect: keep each trajectory's rows together, in time order",
            stacklevel=2,
        )
    return dataclasses.replace(fit, _extent=extent_of(data.obs))


def evaluate_chunks(
    total: Source,
    features: FeatureMap,
    *,
    gamma: float,
    lam: float | Literal["auto"] = "auto",
    ridge: Ridge | Literal["auto"] = "minimal",
) -> Evaluation:
    """`evaluate` for rows that are read in chunks, perhaps in several processes."""
    k = features.n_features
    check_settings(gamma, lam, ridge, k)
    lam, ridge = choose(total, k, gamma=gamma, lam=lam, ridge=ridge)
    sums = total(functools.partial(sum_rows, k=k, gamma=gamma, lam=lam))
    solution = solve(sums, gamma=gamma, ridge=ridge)
    weights, plain_weights = solution.weights, solution.plain_weights
    scores = total(
        functools.partial(
            score_rows, weights=weights, plain_weights=plain_weights, gamma=gamma, lam=lam
        )
    )
    return Evaluation.from_passes(
        features, sums, solution, scores, gamma=gamma, lam=lam, ridge=ridge
    )
