"""Choosing λ and the ridge by blocked cross-validation against held-out returns.

A return that is cut short, by a time limit or the fold's end, is completed with the value that
the λ = 1 fit v gives its last state. That is the same for every candidate, so none is judged by its
own guess. Over a fold, the squared error of weights w is then, up to a constant,

    (w - v)ᵀ gram (w - v) - 2 (w - v)ᵀ (b - A v),      with the fold's A and b at λ = 1,

so sums that add across partitions are all it takes, and no return is formed.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import lapack

from lstd._checks import fraction, require_memory
from lstd._native import core
from lstd._progress import progress
from lstd._ridge import Ridge, ridge_vector
from lstd._types import Floats
from lstd.evaluation.blocks import N_BLOCKS
from lstd.evaluation.chunks import Chunk, Source, packed_chunks, rows_numbered_from
from lstd.evaluation.passes import Additive
from lstd.evaluation.solution import RANK_TOLERANCE, unit_scale

LAMBDAS = (0.0, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99, 1.0)
# In units of a row's mean xᵀx.
RIDGES = (1e-4, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_REWEIGHTINGS = 200
# How many k × k matrices are held at the peak.
_MATRICES_TO_SOLVE, _MATRICES_TO_TUNE = 8, 24
# Sums for several λ are made in one pass while they hold no more numbers than this.
_SUMS_AT_ONCE = 1 << 24


@dataclasses.dataclass(frozen=True)
class FoldSums(Additive):
    A: Floats  # (λs, folds, k, k)
    b: Floats  # (λs, folds, k)
    gram: Floats  # (folds, k, k)
    rows: Floats  # (folds,)


def check_settings(gamma: float, lam: Any, ridge: Any, k: int) -> None:
    """Refuse settings that are out of range, or that k features leave no memory for."""
    fraction(gamma, "gamma")
    if not _is_auto(lam):
        fraction(lam, "lam")
    matrices = _MATRICES_TO_TUNE if needs_tuning(lam, ridge) else _MATRICES_TO_SOLVE
    require_memory(8.0 * matrices * k * k, f"evaluating with {k:,} features")
    if not _is_auto(ridge):
        ridge_vector(ridge, k)


def needs_tuning(lam: Any, ridge: Any) -> bool:
    return _is_auto(lam) or _is_auto(ridge)


def choose(total: Source, k: int, *, gamma: float, lam: Any, ridge: Any) -> tuple[float, Ridge]:
    """A checked `lam` and `ridge` as plain numbers, with "auto" replaced."""
    lams = LAMBDAS if _is_auto(lam) else (float(lam),)
    ridges: list[Ridge] = ["minimal"]
    if not isinstance(ridge, str):
        ridges = [np.array(ridge, np.float64) if np.ndim(ridge) else float(ridge)]
    if not needs_tuning(lam, ridge):
        return lams[0], ridges[0]

    pending = sorted({*lams, 1.0}, reverse=True)
    at_once = max(1, _SUMS_AT_ONCE // (_n_folds(k) * k * k))
    losses: dict[float, Floats] = {}
    for start in range(0, len(pending), at_once):
        batch = pending[start : start + at_once]
        sums = total(functools.partial(sum_folds, k=k, gamma=gamma, lams=batch))
        if start == 0:
            judge = _Judge(sums)
            if _is_auto(ridge):
                size = np.einsum("fii->", sums.gram) / sums.rows.sum()
                ridges += [float(f"{size * factor:.2g}") for factor in RIDGES]
        for index in progress(range(len(batch)), "cross-validating"):
            if batch[index] in lams:
                losses[batch[index]] = judge.losses(sums.A[index], sums.b[index], ridges)
        del sums  # before the next pass makes more
    best_lam, best_ridge = _consensus(np.array([losses[lam] for lam in lams]), judge.rounding)
    return lams[best_lam], ridges[best_ridge]


def _consensus(losses: Floats, rounding: float) -> list[int]:
    """The mean position of the least loss, over fixed random weightings of the last axis's folds.

    The single minimum jumps about with the noise of the returns. Ties go to smaller settings.
    """
    weightings = np.random.default_rng(0).exponential(size=(losses.shape[-1], _REWEIGHTINGS))
    totals = (losses @ weightings).reshape(-1, _REWEIGHTINGS)
    winners = (totals <= totals.min(axis=0) + rounding).argmax(axis=0)
    return [round(index.mean()) for index in np.unravel_index(winners, losses.shape[:-1])]


def sum_folds(chunks: Iterable[Chunk], *, k: int, gamma: float, lams: Sequence[float]) -> FoldSums:
    """The sums of each fold, a run of consecutive blocks, at each λ. No trace leaves its fold."""
    n_folds = _n_folds(k)
    shape = len(lams), n_folds, k
    sums = FoldSums(
        np.zeros((*shape, k)), np.zeros(shape), np.zeros((n_folds, k, k)), np.zeros(n_folds)
    )
    pairs = packed_chunks(chunks)
    for fold, run in itertools.groupby(pairs, lambda pair: pair[0].block * n_folds // N_BLOCKS):
        for_each_lam = [core.BatchSums(k, gamma, lam) for lam in lams]
        for chunk, parts in run:
            with rows_numbered_from(int(sums.rows.sum())):
                for_each_lam[0].add(parts, sums.gram[fold])
            sums.rows[fold] += len(chunk.reward)
            for one in for_each_lam[1:]:
                one.add(parts, None)
        for index, one in enumerate(for_each_lam):
            sums.A[index, fold] += one.transposed_A().T
            sums.b[index, fold] += one.b()
    return sums


class _Judge:
    """Held-out squared errors, given sums whose first λ is 1."""

    def __init__(self, sums: FoldSums) -> None:
        self._grams, self._rows = sums.gram, sums.rows
        self._gram = sums.gram.sum(axis=0)
        self._scale = unit_scale(self._gram)
        A, b = sums.A[0], sums.b[0]
        self._reference = self._solve(A.sum(axis=0), b.sum(axis=0), "minimal")
        self._pull = b - A @ self._reference
        self.rounding = 1e-13 * abs(self._reference @ self._gram @ self._reference)

    def losses(self, A: Floats, b: Floats, ridges: Sequence[Ridge]) -> Floats:
        """For each ridge and fold, from the folds' sums at one λ."""
        losses, whole_A, whole_b = np.zeros((len(ridges), len(A))), A.sum(axis=0), b.sum(axis=0)
        for fold in np.flatnonzero((self._rows > 0) & (self._rows < self._rows.sum())):
            # Scaled up to the whole data's size, so that a ridge shrinks as much as it will there.
            share = 1 - self._rows[fold] / self._rows.sum()
            rest = (whole_A - A[fold]) / share, (whole_b - b[fold]) / share
            gaps = np.array([self._solve(*rest, ridge) for ridge in ridges]) - self._reference
            losses[:, fold] = (gaps * (gaps @ self._grams[fold] - 2 * self._pull[fold])).sum(axis=1)
        return losses

    def _solve(self, A: Floats, b: Floats, ridge: Ridge) -> Floats:
        """Close enough to rank candidates, at a tenth of the final solution's cost."""
        seen = np.flatnonzero(self._scale)
        scale, weights = self._scale[seen], np.zeros(len(b))
        matrix = A[np.ix_(seen, seen)] * scale * scale[:, None]
        added = 0 if isinstance(ridge, str) else (ridge * self._scale**2)[seen]
        matrix[np.diag_indices_from(matrix)] += added + RANK_TOLERANCE
        if seen.size:
            weights[seen] = scale * lapack.dgesv(matrix, scale * b[seen], overwrite_a=True)[2]
        return weights


def _n_folds(k: int) -> int:
    # Ten choose a little better than five, and each costs a k × k solve for every candidate.
    return 10 if k <= 256 else 5


def _is_auto(setting: object) -> bool:
    return isinstance(setting, str) and setting == "auto"
