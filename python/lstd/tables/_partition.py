"""Whole episodes, put in time order and checked.

A partition that fits in memory has only its keys sorted: the records stay where they are, and each
pass gathers them in order. A larger one is sorted on disk by DuckDB.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lstd._native import core
from lstd._types import Flags
from lstd.tables._faults import AfterTermination, Fault, SameTime
from lstd.tables._layout import Layout
from lstd.tables._records import EPISODE, EPISODE_CHECK, ORIGIN, REWARD, TERMINATED, TIME, Records
from lstd.tables._split import PARTITION_BYTES
from lstd.tables._spool import MemorySpool, Spool
from lstd.tables._sql import arrow, session, to_batch

_BATCH_BYTES = 4 << 20
_BATCH_ROWS = 1 << 14
# How much of a file is in view at a time. Only very long episodes make a partition larger.
_VIEW_BYTES = 3 * PARTITION_BYTES


@dataclasses.dataclass(frozen=True)
class Partition:
    index: int
    records: Spool
    order: Spool  # The i-th row in time is records[order[i]].
    stops: Spool  # for each episode, 1 + the i of its last row
    terminated: Spool  # for each episode, whether that row is

    def __len__(self) -> int:
        return len(self.order)

    def __sizeof__(self) -> int:
        """Dask decides from this when to spill."""
        return sum(len(s) * s.dtype.itemsize for s in (self.records, self.order, self.stops))


def windows(
    records: Spool, order: Spool, spans: Iterable[range]
) -> Iterator[tuple[Records, NDArray[np.int64]]]:
    """For each span: all records, and where among them its rows and the next one are."""
    renew_at = 0
    for span in spans:
        if span.start >= renew_at:
            unordered, positions = records.view(), order.view()
            renew_at = span.start + _VIEW_BYTES // records.dtype.itemsize
        yield unordered, positions[span.start : span.stop + 1]


def cut_range(start: int, stop: int, n_rows: int) -> list[range]:
    return [range(i, min(i + n_rows, stop)) for i in range(start, stop, n_rows)]


def sort_partition(index: int, records: Spool, layout: Layout) -> Partition:
    order = records.beside("order", np.int64)
    if len(records) * records.dtype.itemsize <= _VIEW_BYTES:
        # Packed together, these words stay in the cache while they are sorted and checked.
        keys: Spool = MemorySpool((np.uint64, (REWARD,)))
        keys.append(core.gather(records.view(), np.arange(len(records), dtype=np.int64), 0, REWARD))
        order.append(core.sort_positions(keys.view()))
    else:
        unsorted, records = records, records.beside("sorted", records.dtype)
        for rows in _sorted_on_disk(unsorted):
            order.append(np.arange(len(records), len(records) + len(rows), dtype=np.int64))
            records.append(rows)
        keys = records
    stops, terminated = records.beside("stops", np.int64), records.beside("terminated", bool)
    spans = cut_range(0, len(order), _BATCH_ROWS)
    for span, (unordered, positions) in zip(spans, windows(keys, order, spans), strict=True):
        heads = core.gather(unordered, positions, EPISODE, REWARD)
        flagged = heads[: len(span), TERMINATED].view(np.float64) > 0
        ends = np.flatnonzero(_episode_ends(heads, flagged, layout))
        stops.append(span.start + 1 + ends.astype(np.int64))
        terminated.append(flagged[ends] | (layout.episodes_end == "terminated"))
    return Partition(index, records, order, stops, terminated)


def _sorted_on_disk(records: Spool) -> Iterator[Records]:
    def batch(span: range) -> Any:
        rows = records.view()[span.start : span.stop]
        return to_batch({f"key{i}": rows[:, i] for i in range(ORIGIN)} | {"record": rows})

    n_rows = max(_BATCH_BYTES // records.dtype.itemsize, 1)
    batches = map(batch, cut_range(0, len(records), n_rows))
    with session() as opened:
        schema = batch(range(0)).schema
        opened.db.register("unsorted", arrow.RecordBatchReader.from_batches(schema, batches))
        query = "SELECT record FROM unsorted ORDER BY key0, key1, key2"
        for result in opened.batches(query, n_rows):
            yield np.frombuffer(result["record"].buffers()[2], records.dtype, len(result))


def _episode_ends(heads: Records, terminated: Flags, layout: Layout) -> Flags:
    """Which rows end an episode. `heads` has one more row, except at the partition's end."""

    def unchanged(word: int) -> Any:
        return heads[:-1, word] == heads[1:, word]

    same_episode = unchanged(EPISODE) & unchanged(EPISODE_CHECK)
    faults: dict[type[Fault], Flags] = {SameTime: unchanged(TIME)}
    if layout.episode:  # With no ids, the row after a termination starts the next episode.
        faults[AfterTermination] = terminated[: len(same_episode)]
    for fault, suspects in faults.items():
        for row in np.flatnonzero(suspects & same_episode)[:1]:
            raise fault(*heads[row : row + 2, ORIGIN].tolist())
    ends: Flags = terminated | np.append(~same_episode, True)[: len(terminated)]
    return ends
