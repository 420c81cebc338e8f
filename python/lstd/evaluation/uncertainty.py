"""Intervals from the sandwich covariance over blocks.

To first order, block j moves the value at x by e_j = xᵀ A⁻¹ s_j, where s_j is the block's sum of
z δ. The sandwich variance is Σ e_j². Fitting makes the e_j too small, and by most where few blocks
bear on x. So suppose, only to size that effect, that rows had independent errors of one variance.
With G_j a block's share of Σ x xᵀ and a the value's weights on the rows, both in coordinates where
Σ G_j = I, the value's variance would be aᵀa, and the e_j would have the covariance

    Ω = diag(aᵀ G_j a) - (aᵀ G_i G_j a).

The variance is scaled up by aᵀa / tr Ω, and the t quantile has (tr Ω)² / tr Ω² degrees of freedom.
For m equal blocks those are m / (m - 1) and m - 1. The degrees of freedom are fewer still if the
e_j themselves show that a few blocks make most of the variance, as with rare rewards.
"""

import dataclasses

import numpy as np
from scipy import sparse, special

from lstd._types import Floats
from lstd.evaluation.chunks import dense
from lstd.evaluation.passes import Scores, Sums
from lstd.evaluation.solution import Solution, unit_scale
from lstd.features import Features

# A value rests on one block if that block holds this much of the information about it.
_ONE_BLOCK = 0.95
# Visits are few while an outcome with this probability could well have been missed.
_LIKELY_OUTCOME = 0.1


@dataclasses.dataclass(frozen=True)
class Uncertainty:
    """Row vectors x multiply these from the left. A one-dimensional `whitener` is a diagonal."""

    plain_weights: Floats
    block_errors: Floats  # gives the e_j
    influence: Floats  # gives a
    whitener: Floats  # gives the a of a plain regression, which ignores where x leads
    shares: Floats  # the G_j: (blocks, rank, rank), or (blocks, k) diagonals
    blind: Floats  # see Solution
    unseen: Floats  # 1 for each feature that is zero in every row
    largest_error: Floats

    @classmethod
    def from_passes(cls, sums: Sums, solution: Solution, scores: Scores) -> "Uncertainty":
        scale, grams = unit_scale(sums.gram), sums.block_grams
        if grams.ndim == 2 or sparse.issparse(solution.whitener):
            diagonals = grams if grams.ndim == 2 else grams.diagonal(axis1=1, axis2=2)
            whitener, shares = scale, diagonals * np.square(scale)
            influence = solution.inverse * np.sqrt(sums.gram.diagonal())
        else:
            whitener = np.asarray(solution.whitener)
            shares = whitener.T @ grams @ whitener
            influence = solution.inverse @ (sums.gram @ whitener)
        return cls(
            solution.plain_weights,
            solution.inverse @ scores.blocks.T,
            np.ascontiguousarray(influence),  # or each sparse product would copy it
            whitener,
            shares,
            solution.blind,
            (scale == 0).astype(np.float64),
            np.array(scores.largest_error),
        )

    def interval(self, x: Features, level: float) -> tuple[Floats, Floats]:
        direct = x @ self.whitener if self.whitener.ndim == 2 else dense(x) * self.whitener
        known = (abs(dense(x)) @ self.unseen == 0) & (abs(x @ self.blind).max(axis=1) <= 1)
        known &= self._split(direct)[0].max(axis=1) < _ONE_BLOCK

        own, parts = self._split(x @ self.influence)
        overlaps = parts @ parts.swapaxes(1, 2).copy()  # without the copy, a slower routine
        overlap_diagonal = np.einsum("njj->nj", overlaps)  # a view
        overlap_diagonal -= own  # which makes it -Ω
        observable = -overlap_diagonal.sum(axis=1)
        usable = known & (observable > 1e-9)
        observable, squares = observable[usable], np.square(x @ self.block_errors)[usable]
        freedom = np.minimum(
            observable**2 / np.einsum("nij,nij->n", overlaps, overlaps)[usable],
            _observed_freedom(squares),
        )
        deviation = np.sqrt(squares.sum(axis=1) / observable)

        reach = np.where(known & ~own.any(axis=1), 0, np.inf)  # the value at x = 0 is exact
        reach[usable] = special.stdtrit(freedom, (1 + level) / 2) * deviation
        reach = np.maximum(reach, self._surprise(direct, level))
        centre = x @ self.plain_weights
        return centre - reach, centre + reach

    def _split(self, a: Floats) -> tuple[Floats, Floats]:
        """aᵀ G_j a and G_j a, for each row a scaled to unit length."""
        lengths = np.linalg.norm(a, axis=1, keepdims=True)
        a = a / np.where(lengths > 0, lengths, 1)
        if self.shares.ndim == 2:
            parts = a[:, None] * self.shares
        else:
            # Each G_j is symmetric, so one product with all of their rows gives every G_j a.
            blocks, rank, _ = self.shares.shape
            parts = (a @ self.shares.reshape(blocks * rank, rank).T).reshape(len(a), blocks, rank)
        return (parts @ a[:, :, None])[:, :, 0], parts

    def _surprise(self, direct: Floats, level: float) -> Floats:
        """The least reach of an interval that rests on few visits, which may all agree by chance.

        It is how far one more visit would move the value, if its δ were the largest yet seen.
        """
        leverage = np.square(direct).sum(axis=1)  # 1 / visits, for a table
        few = leverage * np.log(1 - level) < np.log(1 - _LIKELY_OUTCOME)
        return np.where(few, self.largest_error * leverage / (1 + leverage), 0)


def _observed_freedom(squares: Floats) -> Floats:
    """Satterthwaite's degrees of freedom for each row's sum: 2 mean² / variance."""
    totals = squares.sum(axis=1, keepdims=True)
    spread = squares.shape[1] * np.var(squares / np.where(totals > 0, totals, 1), axis=1)
    freedom: Floats = 2 / np.maximum(spread, 1e-9)
    return freedom
