"""The expected next state of a row that the end of the log cut off.

Over the known rows, those with a next row, let G = Σ x xᵀ and H = Σ x next_xᵀ. A cut row is given
next_x = Mᵀx, with M = G⁺H. That M is itself estimated: with C = Σ_cut z xᵀ, each known row adds

    γ C G⁺ x (next_x - Mᵀx)ᵀ w

to its block's score, without which the intervals would be too narrow.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csgraph, csr_array, dia_array

from lstd._types import Floats
from lstd.evaluation.chunks import Chunk
from lstd.evaluation.passes import sum_rows
from lstd.evaluation.solution import RANK_TOLERANCE, unit_scale
from lstd.tables._reader import Schema
from lstd.tables._steps import Steps

# A share of a column's sum of squares that is too large to be rounding.
_PRESENT = 1e-10


@dataclasses.dataclass(frozen=True)
class Moments:
    """Sums that are sparse where the feature vectors are."""

    G: Any
    H: Any
    cut_gram: Any  # Σ_cut x xᵀ
    terminated_gram: Any

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    @property
    def gram(self) -> Any:
        return self.G + self.cut_gram + self.terminated_gram


def sum_moments(steps: Iterable[Steps], schema: Schema) -> Moments:
    stored: Any = csr_array if schema.is_sparse else np.asarray
    cut_gram = terminated_gram = stored(np.zeros((schema.k, schema.k)))

    def chunks() -> Iterator[Chunk]:
        nonlocal cut_gram, terminated_gram
        for step in steps:
            cut, terminated = (step.x[np.flatnonzero(rows)] for rows in (step.cut, step.terminated))
            cut_gram = cut_gram + cut.T @ cut
            terminated_gram = terminated_gram + terminated.T @ terminated
            nowhere = np.zeros_like(step.cut)
            yield Chunk(step.x, step.reward, ~step.known, nowhere, step.x[:0], step.block)

    # With cut rows taken as terminated, γ = 1 and λ = 0, A is Σ x xᵀ - H.
    sums = sum_rows(chunks(), k=schema.k, gamma=1.0, lam=0.0)
    G = stored(sums.gram) - cut_gram - terminated_gram
    return Moments(G, stored(sums.gram - sums.A), cut_gram, terminated_gram)


@dataclasses.dataclass(frozen=True)
class Successors:
    G_inverse: Any
    M: Any
    # A direction in which cut rows reach and known rows do not, if there is one, and the index
    # of the state or feature that has most to do with it.
    unknown: tuple[Floats, int] | None


def fit_successors(moments: Moments, schema: Schema) -> Successors:
    invert = _invert_counts if schema.states else _invert_gram
    inverse, unknown = invert(moments)
    return Successors(inverse, inverse @ moments.H, unknown)


def _invert_counts(moments: Moments) -> tuple[Any, tuple[Floats, int] | None]:
    counts = moments.G.diagonal()
    inverse = csr_array(dia_array((1 / np.maximum(counts, 1), 0), shape=moments.G.shape))
    for state in np.flatnonzero((counts == 0) & (moments.cut_gram.diagonal() > 0)).tolist():
        return inverse, (np.eye(1, len(counts), state)[0], state)
    return inverse, None


def _invert_gram(moments: Moments) -> tuple[Any, tuple[Floats, int] | None]:
    scale = unit_scale(moments.gram)
    spread, axes = np.linalg.eigh(scale[:, None] * moments.G * scale)
    seen = spread > RANK_TOLERANCE
    inside, outside = scale[:, None] * axes[:, seen], scale[:, None] * axes[:, ~seen]
    inverse = (inside / spread[seen]) @ inside.T
    reach, directions = np.linalg.eigh(outside.T @ moments.cut_gram @ outside)
    if not len(reach) or reach[-1] < _PRESENT:
        return inverse, None
    direction = outside @ directions[:, -1]
    return inverse, (direction, 1 + int(np.abs(axes[:, ~seen] @ directions[:, -1])[1:].argmax()))


def endless_states(moments: Moments) -> list[int]:
    """The states from which no run of logged steps reaches a termination."""
    exits = np.flatnonzero(moments.terminated_gram.diagonal())
    leads_to = csr_array(moments.H.T > 0)
    steps_to_exit = csgraph.dijkstra(leads_to, indices=exits, unweighted=True, min_only=True)
    return list(np.flatnonzero(np.isinf(steps_to_exit)).tolist())
