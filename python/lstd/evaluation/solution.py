"""Weights from finished sums, and which values the data leave undetermined.

A is inverted in coordinates where the features are orthonormal over the data. There it is well
conditioned whatever their units and overlap, unless the values themselves are ill defined.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from lstd._ridge import Ridge
from lstd._types import Floats
from lstd.evaluation.passes import Sums

# A combination of unit-norm feature columns counts as zero if its squared norm is below this.
RANK_TOLERANCE = 1e-12
# So no row of the data has a component of more than 1e-6 along it.
_OUTSIDE_THE_DATA = 1e-5
_SINGULAR = 1e-11
# A value is undetermined if this much of it is bootstrapped from features that no row starts in.
_MOSTLY_UNSEEN = 0.25


@dataclasses.dataclass(frozen=True)
class Solution:
    weights: Floats
    plain_weights: Floats  # with no ridge
    inverse: Floats  # of A, on the span of the data
    whitener: Any  # W, with Wᵀ gram W = I; sparse if the features never overlap
    blind: Floats  # the value at x is undetermined if an entry of x @ blind exceeds 1 in size


def solve(sums: Sums, *, gamma: float, ridge: Ridge) -> Solution:
    whitener, dependent = _whiten(sums.gram)
    inverse, singular = _invert(sums.A, whitener)
    if singular.size and gamma == 1 and not sums.n_terminated:
        raise ValueError(
            "gamma is 1 and no row is terminated, so returns never end: "
            "mark where episodes terminate, or lower gamma"
        )
    weights = plain_weights = _refined(inverse, sums.A, sums.b)
    if not isinstance(ridge, str) and np.any(ridge):
        R = np.diag(np.broadcast_to(ridge, sums.b.shape))
        ridged_inverse, _ = _invert(sums.A + R, _whiten(sums.gram + R)[0])
        weights = _refined(ridged_inverse, sums.A + R, sums.b)
    reliance_on_unseen = inverse @ (sums.A @ (sums.gram.diagonal() == 0))
    blind = np.column_stack(
        [
            dependent / _OUTSIDE_THE_DATA,
            singular / _OUTSIDE_THE_DATA,
            reliance_on_unseen / _MOSTLY_UNSEEN,
        ]
    )
    return Solution(weights, plain_weights, inverse, whitener, blind)


def unit_scale(gram: Floats) -> Floats:
    """What gives each feature a unit norm over the data, or 0 for one that is never seen."""
    norms = np.sqrt(gram.diagonal())
    scale: Floats = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    return scale


def _whiten(gram: Floats) -> tuple[Any, Floats]:
    """Columns that span the data's features orthonormally, and combinations that vanish on them."""
    k, scale = len(gram), unit_scale(gram)
    seen = np.flatnonzero(scale)
    if np.count_nonzero(gram) == len(seen):
        entries = scale[seen], (seen, np.arange(len(seen)))
        return sparse.csr_array(entries, shape=(k, len(seen))), np.empty((k, 0))
    correlations = (gram * scale * scale[:, None])[np.ix_(seen, seen)]
    factor, pivots, rank, _ = lapack.dpstrf(correlations, tol=RANK_TOLERANCE)
    basis, others = np.split(seen[pivots - 1], [rank])
    span, null = np.zeros((k, rank)), np.zeros((k, len(others)))
    span[basis] = linalg.solve_triangular(factor[:rank, :rank], np.eye(rank))
    null[basis], null[others] = -span[basis] @ factor[:rank, rank:], np.eye(len(others))
    null = np.linalg.qr(null)[0]
    # The smallest weights that fit: dependent features then share a value evenly.
    span -= null @ (null.T @ span)
    return scale[:, None] * span, scale[:, None] * null


def _invert(A: Floats, whitener: Any) -> tuple[Floats, Floats]:
    """The inverse of A on the whitener's span, and any weights there that A maps to zero."""
    white = whitener.T @ A @ whitener
    singular = np.empty((len(white), 0))
    try:
        inverse = np.linalg.inv(white)
        regular = np.abs(inverse).max(initial=0) < 1 / _SINGULAR
    except np.linalg.LinAlgError:
        regular = False
    if not regular:
        left, sizes, right = np.linalg.svd(white)
        kept = sizes > _SINGULAR
        inverse, singular = (right[kept].T / sizes[kept]) @ left[:, kept].T, right[~kept].T
    return whitener @ inverse @ whitener.T, whitener @ singular


def _refined(inverse: Floats, A: Floats, b: Floats) -> Floats:
    weights = inverse @ b
    return weights + inverse @ (b - A @ weights)
