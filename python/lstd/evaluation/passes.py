"""The two passes over the rows. Results from different partitions add up with `+`."""

import dataclasses
from collections.abc import Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from lstd._native import core
from lstd._types import Floats
from lstd.evaluation.blocks import N_BLOCKS
from lstd.evaluation.chunks import Chunk, packed_chunks, rows_numbered_from

# Up to this many features, each block keeps its whole Σ x xᵀ, and beyond it only the diagonal.
_WHOLE_GRAMS_UP_TO = 256


_Total = TypeVar("_Total", bound="Additive")


class Additive:
    """For a dataclass whose instances add up field by field."""

    def __add__(self: _Total, other: _Total) -> _Total:
        return type(self)(*(mine + vars(other)[name] for name, mine in vars(self).items()))


@dataclasses.dataclass(frozen=True)
class Sums(Additive):
    """What the weights are solved from."""

    A: Floats
    b: Floats
    gram: Floats  # Σ x xᵀ
    block_grams: Floats  # the same within each block: (blocks, k, k), or (blocks, k) diagonals
    rows: NDArray[np.int64]  # in each block
    n_terminated: int


@dataclasses.dataclass(frozen=True)
class Scores:
    """What the temporal-difference errors δ of the solved weights say about them."""

    blocks: Floats  # Σ z δ within each block: (blocks, k)
    largest_error: float  # the largest |δ|
    return_sums: Floats  # Σ return, Σ return² and Σ (return - value)², over the rows

    def __add__(self, other: "Scores") -> "Scores":
        return Scores(
            self.blocks + other.blocks,
            max(self.largest_error, other.largest_error),
            self.return_sums + other.return_sums,
        )


def sum_rows(chunks: Iterable[Chunk], *, k: int, gamma: float, lam: float) -> Sums:
    """The first pass."""
    sums, gram, whole = core.BatchSums(k, gamma, lam), np.zeros((k, k)), k <= _WHOLE_GRAMS_UP_TO
    block_grams = np.zeros((N_BLOCKS, k, k) if whole else (N_BLOCKS, k))
    rows, n_terminated = np.zeros(N_BLOCKS, np.int64), 0
    for chunk, parts in packed_chunks(chunks):
        before = gram.diagonal().copy()
        with rows_numbered_from(rows.sum()):
            sums.add(parts, block_grams[chunk.block] if whole else gram)
        if not whole:
            block_grams[chunk.block] += gram.diagonal() - before
        rows[chunk.block] += len(chunk.reward)
        n_terminated += int(np.count_nonzero(chunk.terminated))
    gram = block_grams.sum(axis=0) if whole else gram
    return Sums(sums.transposed_A().T, sums.b(), gram, block_grams, rows, n_terminated)


def score_rows(
    chunks: Iterable[Chunk], *, weights: Floats, plain_weights: Floats, gamma: float, lam: float
) -> Scores:
    """The second pass. Returns are compared with `weights`, and the rest is of `plain_weights`."""
    scorer = core.Scorer(gamma, lam, weights, plain_weights)
    blocks = np.zeros((N_BLOCKS, len(weights)))
    for chunk, parts in packed_chunks(chunks):
        blocks[chunk.block] += scorer.add(parts)
    return Scores(blocks, scorer.largest_error(), np.array(scorer.return_sums()))
