"""Rows of features, a piece at a time, so that memory does not grow with the data."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lstd._rows import sparse_chunk
from lstd._types import Flags, Floats
from lstd.features import Features

Part = TypeVar("Part")
Packed = tuple[Any, ...]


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
    def is_open(self) -> bool:
        """Whether its last trajectory goes on in the next chunk."""
        return not (self.terminated[-1] or self.truncated[-1])


class Source(Protocol):
    """Runs `job` on the chunks of each partition of the data, and adds up what it returns.

    A partition is whole trajectories in time order. Jobs and their results can be pickled.
    """

    def __call__(self, job: Callable[[Iterable[Chunk]], Part], /) -> Part: ...


def chunk_rows(k: int) -> int:
    """Few enough rows of k features to stay in the cache, and enough to fill a matrix product."""
    return min(max(250_000 // k, 1000), 30_000)


def packed_chunks(chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Packed]]:
    """Each chunk that has rows, with its `packed` form. This reads one chunk ahead."""
    held = None
    for chunk in chunks:
        if len(chunk.reward):
            if held is not None:
                yield held, packed(held, chunk.x)
            held = chunk
    if held is not None:
        if held.is_open:
            raise ValueError("the last row of a partition must be terminated or truncated")
        yield held, packed(held, held.x)


def packed(chunk: Chunk, following_x: Features) -> Packed:
    """The chunk as the core takes it. If it is open, it leads to the first of `following_x`."""
    n = len(chunk.reward)
    finals: list[Any] = [chunk.final_x, following_x[:1]] if chunk.is_open else [chunk.final_x]
    x: Any
    final_x: Any
    if sparse.issparse(chunk.x):
        final_x = sparse.vstack([sparse.csr_array(part) for part in finals], format="csr")
        x, final_x = sparse_chunk(chunk.x, 0, n), sparse_chunk(final_x, 0, final_x.shape[0])
    else:
        x, final_x = _plain(chunk.x, float), _plain(np.vstack(list(map(dense, finals))), float)
    flags = _plain(chunk.terminated, bool), _plain(chunk.truncated, bool)
    return x, _plain(chunk.reward, float), *flags, final_x


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)


def _plain(array: Any, dtype: type) -> NDArray[Any]:
    return np.require(array, dtype, ["C", "A"])


@contextlib.contextmanager
def rows_numbered_from(first: int) -> Iterator[None]:
    """Makes an error about row i name row `first + i`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        message = re.sub(r"\brow (\d+)", lambda row: f"row {first + int(row[1])}", str(error))
        error.args = (message,)
        raise
