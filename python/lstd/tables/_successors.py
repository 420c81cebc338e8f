"""The expected next state of a row that the end of the log cut off.

Over the known rows, those with a next row, let G = Σ x xᵀ and H = Σ x next_xᵀ. A cut row is given
next_x = Mᵀx, with M = G⁺H. That M is itself estimated: with C = Σ_cut z xᵀ, each known row adds

    γ C G⁺ x (next_x - Mᵀx)ᵀ w

to its block's score, without which the intervals would be too narrow.
"""

import dataclasses
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array, dia_array, issparse

from lstd._types import Floats
from lstd.tables._records import Schema
from lstd.tables._steps import Steps

# Shares of a column's sum of squares: below the first is rounding, and above the second is data.
_ROUNDING = 1e-12
_PRESENT = 1e-10


@dataclasses.dataclass(frozen=True)
class Moments:
    """Sums that are sparse for states and dense for features."""

    G: Any
    H: Any
    cut_gram: Any  # Σ_cut x xᵀ
    terminations: Floats  # Σ_terminated x

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(mine + vars(other)[name] for name, mine in vars(self).items()))


def sum_moments(steps: Iterable[Steps], schema: Schema) -> Moments:
    k = schema.k
    zero = csr_array((k, k)) if schema.states else np.zeros((k, k))
    total = Moments(zero, zero, zero, np.zeros(k))
    for step in steps:
        known, cut = (step.x * step.known[:, None]).T, step.x[np.flatnonzero(step.cut)]
        terminations = step.x.T @ step.terminated.astype(float)
        total += Moments(known @ step.x, known @ step.next_x, cut.T @ cut, terminations)
    return total


@dataclasses.dataclass(frozen=True)
class Successors:
    G_inverse: Any
    M: Any
    # A direction in which cut rows reach and known rows do not, if there is one, and the index
    # of the state or feature that has most to do with it.
    unknown: tuple[Floats, int] | None


def fit_successors(moments: Moments) -> Successors:
    invert = _invert_counts if issparse(moments.G) else _invert_gram
    inverse, unknown = invert(moments.G, moments.cut_gram)
    return Successors(inverse, inverse @ moments.H, unknown)


def _invert_counts(G: csr_array, cut_gram: csr_array) -> tuple[Any, tuple[Floats, int] | None]:
    counts = G.diagonal()
    inverse = csr_array(dia_array((1 / np.maximum(counts, 1), 0), shape=G.shape))
    for state in np.flatnonzero((counts == 0) & (cut_gram.diagonal() > 0)):
        return inverse, (np.eye(1, len(counts), state)[0], int(state))
    return inverse, None


def _invert_gram(G: Floats, cut_gram: Floats) -> tuple[Any, tuple[Floats, int] | None]:
    size = np.sqrt(np.diag(G + cut_gram))
    scale = 1 / np.where(size > 0, size, 1)
    spread, axes = np.linalg.eigh(scale[:, None] * G * scale)
    seen = spread > _ROUNDING
    inside, outside = scale[:, None] * axes[:, seen], scale[:, None] * axes[:, ~seen]
    inverse = (inside / spread[seen]) @ inside.T
    reach, directions = np.linalg.eigh(outside.T @ cut_gram @ outside)
    if not len(reach) or reach[-1] < _PRESENT:
        return inverse, None
    direction = outside @ directions[:, -1]
    return inverse, (direction, 1 + int(np.abs(direction / scale)[1:].argmax()))


def endless_states(moments: Moments) -> list[int]:
    """The states from which no run of logged steps reaches a termination."""
    exits = np.flatnonzero(moments.terminations)
    leads_to = csr_array(moments.H.T > 0)
    steps_to_exit = csgraph.dijkstra(leads_to, indices=exits, unweighted=True, min_only=True)
    return list(np.flatnonzero(np.isinf(steps_to_exit)).tolist())
