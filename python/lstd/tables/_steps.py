"""A partition's rows in time order, as feature vectors, in the blocks that intervals rest on."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstd._native import core
from lstd._types import Flags, Floats
from lstd.evaluation.blocks import starts_among
from lstd.evaluation.chunks import chunk_rows
from lstd.features import OneHot
from lstd.tables._partition import Partition, cut_range, windows
from lstd.tables._records import REWARD
from lstd.tables._schema import Schema


class Steps(NamedTuple):
    x: Any  # dense, or sparse for many states
    next_x: Any  # the following row, which means nothing where the episode ends
    reward: Floats
    terminated: Flags
    cut: Flags  # the episode's last row, and not terminated
    positions: NDArray[np.int64]  # among the partition's records
    block: int

    @property
    def known(self) -> Flags:
        return ~(self.terminated | self.cut)


@dataclasses.dataclass(frozen=True)
class Walk:
    """How to go through any partition of one log."""

    schema: Schema
    blocks: list[list[int]]  # for each partition, its `block_rows`
    centre: Floats | None = None  # subtracted from x

    def steps(self, partition: Partition) -> Iterator[Steps]:
        stops, terminations = partition.stops.view(), partition.terminated.view()
        size = chunk_rows(1 if self.schema.is_sparse else self.schema.k)
        blocks = [
            cut_range(*rows, size) for rows in itertools.pairwise(self.blocks[partition.index])
        ]
        views = windows(partition.records, partition.order, itertools.chain(*blocks))
        for block, spans in enumerate(blocks):
            for span, (records, positions) in zip(spans, views, strict=False):
                padded = positions if len(positions) > len(span) else np.append(positions, 0)
                rows = core.gather(records, padded, REWARD, records.shape[1]).view(np.float64)
                reward = rows[:-1, 0].copy()
                episodes = slice(*np.searchsorted(stops, [span.start, span.stop], side="right"))
                last_rows = stops[episodes] - 1 - span.start
                terminated, cut = np.zeros((2, len(span)), bool)
                terminated[last_rows] = terminations[episodes]
                cut[last_rows] = ~terminations[episodes]
                yield Steps(*self._features(rows), reward, terminated, cut, positions, block)

    def _features(self, rows: Floats) -> tuple[Any, Any]:
        if self.schema.is_sparse:
            one_hot, states = OneHot(self.schema.k), rows[:, 1].astype(np.int64)
            return one_hot.transform(states[:-1]), one_hot.transform(states[1:])
        if self.schema.states:
            rows = np.eye(self.schema.k).take(rows[:, 1].astype(np.int64), axis=0)
        else:
            rows[:, 0] = 1  # The intercept takes the reward's place.
        if self.centre is not None:
            rows -= self.centre
        return rows[:-1], rows[1:]


def block_rows(offsets: list[int], partition: Partition) -> list[list[int]]:
    """A list of one entry: where each block starts in this partition, and where the last ends.

    `offsets` has the number of rows before each partition, and then that in all. The blocks are
    those of the whole log, so they do not depend on how it is partitioned.
    """
    offset = offsets[partition.index]
    edges = np.r_[0, offset, offset + partition.stops.view(), offsets[-1]]
    edges = edges[np.append(True, np.diff(edges) > 0)]
    return [(starts_among(edges) - offset).clip(0, len(partition)).tolist()]
