"""Whole episodes, put in time order and checked.

DuckDB sorts only the keys, which is many times faster than sorting whole rows. The records stay
where they are, and each pass gathers them in order.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lstd.tables._layout import Layout
from lstd.tables._records import Records
from lstd.tables._split import PARTITION_BYTES
from lstd.tables._spool import Spool
from lstd.tables._sql import arrow, session, to_batch, to_numpy

_KEYS = ("episode", "episode_check", "time")
_BATCH_ROWS = 1 << 14
# How much of a file is in view at a time. Only very long episodes make a partition larger.
_VIEW_BYTES = 3 * PARTITION_BYTES


class BadPair(ValueError):
    """Two rows that cannot both be right. The arguments are their origins."""


class SameTime(BadPair):
    pass


class AfterTermination(BadPair):
    pass


@dataclasses.dataclass(frozen=True)
class Partition:
    index: int
    records: Spool
    order: Spool  # The i-th row in time is records[order[i]].
    stops: Spool  # For each episode, 1 + the i of its last row.
    n_terminated: int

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
            renew_at = span.start + _VIEW_BYTES // unordered.itemsize
        yield unordered, positions[span.start : span.stop + 1]


def cut_range(start: int, stop: int, n_rows: int) -> list[range]:
    return [range(i, min(i + n_rows, stop)) for i in range(start, stop, n_rows)]


def sort_partition(index: int, records: Spool, layout: Layout) -> Partition:
    order = records.beside("order", np.int64)
    if len(records) * records.dtype.itemsize <= _VIEW_BYTES:
        for positions in _sorted(records, whole_rows=False):
            order.append(to_numpy(positions))
    else:
        # Gathering from all over a file larger than memory would crawl, so the rows move.
        unsorted, records = records, records.beside("sorted", records.dtype)
        for rows in _sorted(unsorted, whole_rows=True):
            order.append(np.arange(len(records), len(records) + len(rows), dtype=np.int64))
            records.append(np.frombuffer(rows.buffers()[2], records.dtype, len(rows)))
    stops, n_terminated = records.beside("stops", np.int64), 0
    spans = cut_range(0, len(order), _BATCH_ROWS)
    for span, (unordered, positions) in zip(spans, windows(records, order, spans), strict=True):
        terminated = unordered["terminated"][positions[: len(span)]] > 0
        ends = _episode_ends(unordered, positions, terminated, layout)
        stops.append(span.start + 1 + np.flatnonzero(ends).astype(np.int64))
        n_terminated += int(terminated.sum())
    if layout.episodes_end == "terminated":
        n_terminated = len(stops)
    return Partition(index, records, order, stops, n_terminated)


def _sorted(records: Spool, whole_rows: bool) -> Iterator[Any]:
    """Arrow arrays of the records, or of their positions, in the order of their keys."""

    def batch(span: range) -> Any:
        rows = records.view()[span.start : span.stop]
        item = rows if whole_rows else np.arange(span.start, span.stop, dtype=np.int64)
        return to_batch({key: rows[key] for key in _KEYS} | {"item": item})

    batches = map(batch, cut_range(0, len(records), _BATCH_ROWS))
    with session() as opened:
        schema = batch(range(0)).schema
        opened.db.register("unsorted", arrow.RecordBatchReader.from_batches(schema, batches))
        query = f"SELECT item FROM unsorted ORDER BY {', '.join(_KEYS)}"
        for result in opened.batches(query, _BATCH_ROWS):
            yield result["item"]


def _episode_ends(
    records: Records, positions: NDArray[np.int64], terminated: NDArray[np.bool_], layout: Layout
) -> NDArray[np.bool_]:
    """Which rows end an episode. `positions` has one more row, except at the partition's end."""
    episode, check, time = (records[key][positions] for key in _KEYS)
    same_episode = (episode[:-1] == episode[1:]) & (check[:-1] == check[1:])
    faults: dict[type[BadPair], NDArray[np.bool_]] = {SameTime: time[:-1] == time[1:]}
    if layout.episode:  # With no ids, the row after a termination starts the next episode.
        faults[AfterTermination] = terminated[: len(same_episode)]
    for fault, suspects in faults.items():
        for row in np.flatnonzero(suspects & same_episode)[:1]:
            raise fault(*records["origin"][positions[row : row + 2]].tolist())
    return terminated | np.append(~same_episode, True)[: len(terminated)]
