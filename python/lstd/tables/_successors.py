"""The expected next state of a row that the end of the log cut off.

Over the known rows, those with a next row, let G = Σ x xᵀ and H = Σ x next_xᵀ. A cut row is given
next_x = Mᵀx, with M = G⁺H. So with C = Σ_cut z xᵀ, cut rows add -γ C M to A, and one pass gives all
of these. M is itself estimated: each known row adds

    γ C G⁺ x (next_x - Mᵀx)ᵀ w

to its block's score, without which the intervals would be too narrow.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array, dia_array

from lstd._native import core
from lstd._types import Floats
from lstd.evaluation.chunks import Chunk, dense, packed
from lstd.evaluation.passes import Additive, Sums, sum_rows
from lstd.evaluation.solution import RANK_TOLERANCE, unit_scale
from lstd.evaluation.traces import Traces
from lstd.tables._schema import Schema
from lstd.tables._steps import Steps

# A share of a column's sum of squares that is too large to be rounding.
_PRESENT = 1e-10


@dataclasses.dataclass(frozen=True)
class Moments(Additive):
    """The first pass over a log with cut rows."""

    sums: Sums  # with cut rows taken as terminated
    C: Floats
    # These three are sparse where the feature vectors are.
    H: Any
    cut_gram: Any  # Σ_cut x xᵀ
    terminated_gram: Any

    @property
    def G(self) -> Floats:
        known: Floats = self.sums.gram - dense(self.cut_gram + self.terminated_gram)
        return known


def sum_moments(steps: Iterable[Steps], schema: Schema, gamma: float, lam: float) -> Moments:
    k = schema.k
    stored: Any = csr_array if schema.is_sparse else np.asarray
    C, traces = np.zeros((k, k)), Traces(k, gamma * lam)
    cut_gram = terminated_gram = stored(np.zeros((k, k)))
    one_step = core.BatchSums(k, 1.0, 0.0)  # at γ = 1 and λ = 0, A is Σ x xᵀ - H

    def chunks() -> Iterator[Chunk]:
        nonlocal C, cut_gram, terminated_gram
        for step in steps:
            nowhere = np.zeros_like(step.cut)
            chunk = Chunk(step.x, step.reward, ~step.known, nowhere, step.x[:0], step.block)
            one_step.add(packed(chunk, step.next_x[-1:]), None)
            cut_rows = np.flatnonzero(step.cut)
            cut, terminated = step.x[cut_rows], step.x[np.flatnonzero(step.terminated)]
            C += traces.at(chunk, cut_rows).T @ cut
            cut_gram = cut_gram + cut.T @ cut
            terminated_gram = terminated_gram + terminated.T @ terminated
            yield chunk

    sums = sum_rows(chunks(), k=k, gamma=gamma, lam=lam)
    return Moments(
        sums, C, stored(sums.gram - one_step.transposed_A().T), cut_gram, terminated_gram
    )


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
    counts: Any = moments.G.diagonal()
    inverse = csr_array(dia_array((1 / np.maximum(counts, 1), 0), shape=moments.H.shape))
    for state in np.flatnonzero((counts == 0) & (moments.cut_gram.diagonal() > 0)).tolist():
        return inverse, (np.eye(1, len(counts), state)[0], state)
    return inverse, None


def _invert_gram(moments: Moments) -> tuple[Any, tuple[Floats, int] | None]:
    scale = unit_scale(moments.sums.gram)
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
    from scipy.sparse import csgraph  # slow to import, and only γ = 1 needs it

    exits = np.flatnonzero(moments.terminated_gram.diagonal())
    leads_to = csr_array(moments.H.T > 0)
    steps_to_exit = csgraph.dijkstra(leads_to, indices=exits, unweighted=True, min_only=True)
    return list(np.flatnonzero(np.isinf(steps_to_exit)).tolist())
