"""A partition's rows in time order, as feature vectors, in the blocks that intervals rest on."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstd._types import Floats
from lstd.evaluation.blocks import starts_among
from lstd.evaluation.chunks import chunk_rows
from lstd.features import OneHot
from lstd.tables._partition import Partition, cut_range, windows
from lstd.tables._records import Schema


class Steps(NamedTuple):
    x: Any  # dense, or sparse for states
    next_x: Any  # the following row, which means nothing where the episode ends
    reward: Floats
    terminated: NDArray[np.bool_]
    cut: NDArray[np.bool_]  # the episode's last row, and not terminated
    origin: NDArray[np.int64]
    block: int

    @property
    def known(self) -> NDArray[np.bool_]:
        return ~(self.terminated | self.cut)


@dataclasses.dataclass(frozen=True)
class Walk:
    """How to go through any partition of one log."""

    schema: Schema
    offsets: list[int]  # The rows before each partition, and then the rows in all.
    centre: Floats | None = None  # subtracted from x

    def steps(self, partition: Partition) -> Iterator[Steps]:
        stops = partition.stops.view()
        size = chunk_rows(1 if self.schema.states else self.schema.k)
        blocks = [cut_range(*pair, size) for pair in itertools.pairwise(self._edges(partition))]
        views = windows(partition.records, partition.order, itertools.chain(*blocks))
        for block, spans in enumerate(blocks):
            for span, (records, positions) in zip(spans, views, strict=False):
                n = len(span)
                rows = records.take(positions if len(positions) > n else np.append(positions, 0))
                first, last = np.searchsorted(stops, [span.start, span.stop], side="right")
                ends = np.zeros(n, bool)
                ends[stops[first:last] - 1 - span.start] = True
                x, next_x = self._features(rows["x"])
                rows = rows[:n]
                complete = self.schema.layout.episodes_end == "terminated"
                terminated = ends if complete else rows["terminated"] > 0
                reward = rows["reward"].copy()
                yield Steps(
                    x, next_x, reward, terminated, ends & ~terminated, rows["origin"], block
                )

    def _features(self, x: NDArray[Any]) -> tuple[Any, Any]:
        if self.schema.states:
            one_hot = OneHot(self.schema.k)
            return one_hot.transform(x[:-1]), one_hot.transform(x[1:])
        x = x.copy() if self.centre is None else x - self.centre
        return x[:-1], x[1:]

    def _edges(self, partition: Partition) -> list[int]:
        """Where each block starts in the partition. The same however the log is partitioned."""
        offset = self.offsets[partition.index]
        edges = np.unique(np.r_[0, offset, offset + partition.stops.view(), self.offsets[-1]])
        return list((starts_among(edges) - offset).clip(0, len(partition)).tolist())
