"""Dealing rows out to partitions, so that each episode falls in one.

Partitions are consecutive ranges of the scrambled episode id. Sorted and laid end to end, they
give the same sequence of rows however many there are.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstd._native import core
from lstd.tables._reader import read_batches
from lstd.tables._records import Records, record_columns, record_type
from lstd.tables._schema import Schema
from lstd.tables._sql import session
from lstd.tables._survey import Survey
from lstd.tables._table import open_table

PARTITION_BYTES = 64 << 20
_MAX_PARTITIONS = 512
_TASK_BYTES = 128 << 20
# Records are handed on in pieces of this size, or smaller if that would hold back too much in all.
_PIECE_BYTES = 256 << 10
_HELD_BYTES = 64 << 20


class _Span(NamedTuple):
    source_index: int
    survey: Survey
    rows: range


@dataclasses.dataclass(frozen=True)
class Split:
    """One task: some rows of some sources."""

    spans: list[_Span]
    schema: Schema
    n_partitions: int

    def pieces(self, threads: int = 1) -> Iterator[tuple[int, Records]]:
        """Pairs of a partition's index and some of its records, valid until the next pair."""
        record = record_type(self.schema.layout)
        capacity = max(min(_PIECE_BYTES, _HELD_BYTES // self.n_partitions) // record.itemsize, 1)
        hands = np.empty((self.n_partitions, capacity), record)
        held = np.zeros(self.n_partitions, np.int64)
        for columns in self._columns(threads):
            row = 0
            while (row := core.deal(columns, row, hands, held)) < len(columns[0]):
                for index in np.flatnonzero(held == capacity).tolist():
                    yield index, hands[index]
                    held[index] = 0
        for index in np.flatnonzero(held).tolist():
            yield index, hands[index, : held[index]]

    def _columns(self, threads: int) -> Iterator[list[NDArray[np.uint64]]]:
        with session(threads) as opened:
            for source_index, found, rows in self.spans:
                n_read, some = 0, rows if found.can_seek else None
                order = self.schema.date_order if found.readable else None
                schema = dataclasses.replace(self.schema, date_order=order)
                with open_table(opened, found.source, schema.layout.columns) as table:
                    for batch in read_batches(table, schema, found.decimal, some):
                        n_read += len(batch.x[0])
                        yield record_columns(batch, source_index)
                if n_read != len(rows):
                    raise ValueError(f"{found.source.name} changed while it was being read")


def plan(
    surveys: Sequence[Survey], schema: Schema, n_workers: int, max_tasks: float
) -> list[Split]:
    """Tasks of about equal size: large Parquet files are shared out, and small files grouped."""
    n_rows = sum(found.n_rows for found in surveys)
    n_bytes = n_rows * record_type(schema.layout).itemsize

    def count(size: int) -> int:
        return n_workers * math.ceil(n_bytes / size / n_workers)

    n_partitions = min(count(PARTITION_BYTES), _MAX_PARTITIONS) if schema.layout.episode else 1
    task_rows = math.ceil(n_rows / min(count(_TASK_BYTES), max_tasks))
    tasks: dict[int, list[_Span]] = {}
    n_before = 0
    for index, found in enumerate(surveys):
        step = task_rows if found.can_seek else max(found.n_rows, 1)
        for start in range(0, found.n_rows, step):
            rows = range(start, min(start + step, found.n_rows))
            tasks.setdefault(n_before // task_rows, []).append(_Span(index, found, rows))
            n_before += len(rows)
    return [Split(spans, schema, n_partitions) for spans in tasks.values()]
