"""Rows of features, a piece at a time, so that memory does not grow with the data."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lstd._progress import progress
from lstd._types import Flags, Floats
from lstd.evaluation.blocks import block_starts
from lstd.experience import Transitions
from lstd.features._base import FeatureMap, Features

Part = TypeVar("Part")


class Chunk(NamedTuple):
    """Consecutive rows, all from one block.

    A row leads to the following row of `x`, in this chunk or the next. If it is truncated, it
    leads to its row of `final_x` instead, and if terminated, nowhere. No row has both flags.
    """

    x: Features
    reward: Floats
    terminated: Flags
    truncated: Flags
    final_x: Features
    block: int

    @property
    def ends(self) -> Flags:
        return self.terminated | self.truncated


class Source(Protocol):
    """Runs `job` on the chunks of each partition of the data, and adds up what it returns.

    A partition is whole trajectories in time order. Jobs and their results can be pickled.
    """

    def __call__(self, job: Callable[[Iterable[Chunk]], Part], /) -> Part: ...


def chunk_rows(k: int) -> int:
    """Few enough rows of k features to stay in the cache, and enough to fill a matrix product."""
    return min(max((1 << 18) // k, 1024), 1 << 15)


def chunks_of(data: Transitions, features: FeatureMap) -> Iterator[Chunk]:
    """The rows of `data`. Each observation is mapped once, however many rows it is part of."""
    step = chunk_rows(features.transform(data.obs[:1]).size)
    spans = [
        (block, start, min(start + step, stop))
        for block, (first, stop) in enumerate(itertools.pairwise(block_starts(data.ends)))
        for start in range(first, stop, step)
    ]
    for block, start, stop in progress(spans, "evaluating"):
        terminated = data.terminated[start:stop]
        truncated = data.ends[start:stop] & ~terminated
        final_rows = start + np.flatnonzero(truncated)
        with rows_numbered(range(start, stop)):
            x = features.transform(data.obs[start:stop])
        with rows_numbered(final_rows):
            final_x = features.transform(data.next_obs[final_rows])
        yield Chunk(x, data.reward[start:stop], terminated, truncated, final_x, block)


def with_following(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Features]]:
    """Each chunk that has rows, and the row of `x` after it: any row, for the last chunk."""
    held = None
    for chunk in chunks:
        if len(chunk.reward):
            if held is not None:
                yield held, chunk.x[:1]
            held = chunk
    if held is not None:
        if not held.ends[-1]:
            raise ValueError("the last row of a partition must be terminated or truncated")
        yield held, held.x[:1]


def successors(rows: Any, following: Any, final: Any, truncated: Flags) -> Any:
    """`rows` moved up by one, ending with `following`, and with `final` at the truncated rows."""
    n = rows.shape[0]
    if sparse.issparse(rows):
        parts: list[Any] = [rows, following, final]
        index = np.arange(1, n + 1)
        index[truncated] = n + 1 + np.arange(final.shape[0])
        return sparse.csr_array(sparse.vstack(parts, format="csr"))[index]
    moved = np.concatenate([rows[1:], following])
    moved[np.flatnonzero(truncated)] = final
    return moved


@contextlib.contextmanager
def rows_numbered(rows: Sequence[int] | NDArray[np.intp]) -> Iterator[None]:
    """Makes an error about row i of a chunk name row `rows[i]` of the data."""

    def renumber(match: re.Match[str]) -> str:
        return f"row {rows[int(match[1])]}" if int(match[1]) < len(rows) else match[0]

    try:
        yield
    except ValueError as error:
        if type(error) is ValueError:
            error.args = (re.sub(r"\brow (\d+)", renumber, str(error)),)
        raise
