"""The two passes over the rows. Results from different partitions add up with `+`."""

import dataclasses
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

import lstd
from lstd._types import Flags, Floats
from lstd.evaluation.blocks import N_BLOCKS
from lstd.evaluation.chunks import Chunk, rows_numbered, successors, with_following
from lstd.evaluation.traces import Traces, dense, discounted_sums, powers
from lstd.features._base import Features

# Up to this many features, each block keeps its whole Σ x xᵀ, and beyond it only the diagonal.
_WHOLE_GRAMS_UP_TO = 256


@dataclasses.dataclass(frozen=True)
class Sums:
    """What the weights are solved from."""

    A: Floats
    b: Floats
    gram: Floats  # Σ x xᵀ
    block_grams: Floats  # the same within each block: (blocks, k, k), or (blocks, k) diagonals
    rows: NDArray[np.int64]  # in each block
    n_terminated: int

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(*(mine + vars(other)[name] for name, mine in vars(self).items()))


@dataclasses.dataclass(frozen=True)
class Scores:
    """What the temporal-difference errors δ of the solved weights say about them."""

    blocks: Floats  # Σ z δ within each block: (blocks, k)
    largest_error: float  # the largest |δ|
    return_moments: Floats  # Σ m mᵀ over the rows, with m = (1, return, return - value)

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(
            self.blocks + other.blocks,
            max(self.largest_error, other.largest_error),
            self.return_moments + other.return_moments,
        )


def sum_rows(chunks: Iterable[Chunk], *, k: int, gamma: float, lam: float) -> Sums:
    """The first pass."""
    estimator = lstd.LSTD(k, gamma=gamma, lam=lam)
    gram = np.zeros((k, k))
    block_grams = np.zeros((N_BLOCKS, k, k) if k <= _WHOLE_GRAMS_UP_TO else (N_BLOCKS, k))
    rows, n_terminated = np.zeros(N_BLOCKS, np.int64), 0
    for chunk, following in with_following(chunks):
        next_x = successors(chunk.x, following, chunk.final_x, chunk.truncated)
        with rows_numbered(range(rows.sum(), rows.sum() + len(chunk.reward))):
            estimator.update(chunk.x, chunk.reward, next_x, chunk.terminated, chunk.truncated)
        part = gram_of(chunk.x)
        gram += part
        block_grams[chunk.block] += part if block_grams.ndim == 3 else part.diagonal()
        rows[chunk.block] += len(chunk.reward)
        n_terminated += int(np.count_nonzero(chunk.terminated))
    return Sums(estimator.A, estimator.b, gram, block_grams, rows, n_terminated)


def score_rows(
    chunks: Iterable[Chunk], *, weights: Floats, plain_weights: Floats, gamma: float, lam: float
) -> Scores:
    """The second pass. Returns are compared with `weights`, and the rest is of `plain_weights`."""
    k = len(weights)
    blocks, largest = np.zeros((N_BLOCKS, k)), 0.0
    traces, returns = Traces(k, gamma * lam), _Returns(gamma)
    ridged = not np.array_equal(weights, plain_weights)
    for chunk, following in with_following(chunks):
        ends = chunk.ends
        values, errors = _values_and_errors(chunk, following, plain_weights, gamma)
        largest = max(largest, errors.max(), -errors.min())
        # Σ z δ = Σ x (the λ-discounted sum of δ from that row on), so no trace is formed.
        ahead = discounted_sums(errors, gamma * lam, ends)
        blocks[chunk.block] += ahead @ chunk.x + ahead[0] * traces.carried
        traces.at(chunk, np.empty(0, np.intp))
        if ridged:
            values, errors = _values_and_errors(chunk, following, weights, gamma)
        returns.add(values, errors, ends)
    return Scores(blocks, float(largest), returns.moments[:3, :3])


def gram_of(x: Features) -> Floats:
    return dense(x.T @ x)


def _values_and_errors(
    chunk: Chunk, following: Features, weights: Floats, gamma: float
) -> tuple[Floats, Floats]:
    values = chunk.x @ weights
    next_values = successors(values, following @ weights, chunk.final_x @ weights, chunk.truncated)
    next_values[chunk.terminated] = 0
    return values, chunk.reward + gamma * next_values - values


class _Returns:
    """Moments of the observed returns, completed by the fitted value where they are truncated.

    A return is its row's value plus the discounted sum of δ from there on. While a trajectory is
    open, its rows still await c times that sum from the next chunk. The moments of (1, return,
    return - value, c) can be corrected when it comes, so no row is kept.
    """

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self.moments = np.zeros((4, 4))

    def add(self, values: Floats, errors: Floats, ends: Flags) -> None:
        n = len(values)
        misses = discounted_sums(errors, self._gamma, ends)
        n_open = int(ends[::-1].argmax()) if ends.any() else n
        awaited = self._gamma * powers(self._gamma, n_open)[::-1]
        columns = np.stack([np.ones(n), values + misses, misses, np.zeros(n)])
        columns[3, n - len(awaited) :] = awaited
        correction = np.eye(4)
        correction[1:, 3] = misses[0], misses[0], self._gamma**n if n_open == n else 0
        self.moments = correction @ self.moments @ correction.T + columns @ columns.T
