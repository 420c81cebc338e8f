"""Dealing rows out to partitions, so that each episode falls in one.

Partitions are consecutive ranges of the scrambled episode id. Sorted and laid end to end, they
give the same sequence of rows however many there are.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from lstd.tables._records import Records, Schema, read_records
from lstd.tables._sql import session
from lstd.tables._survey import Survey
from lstd.tables._table import open_table

PARTITION_BYTES = 64 << 20
_MAX_PARTITIONS = 512
_TASK_BYTES = 128 << 20
_BATCH_BYTES = 2 << 20
# With many partitions, batches grow so that each still gets a piece worth writing.
_PIECE_BYTES = 48 << 10


@dataclasses.dataclass(frozen=True)
class _Span:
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
        """Pairs of a partition's index and some records of it."""
        n_bytes = max(_BATCH_BYTES, _PIECE_BYTES * self.n_partitions)
        batch_rows = max(n_bytes // self.schema.dtype.itemsize, 1024)
        with session(threads) as opened:
            for span in self.spans:
                found = span.survey
                rows = span.rows if found.can_seek else None
                with open_table(opened, found.source, self.schema.layout.columns) as table:
                    n_read = 0
                    for records in read_records(
                        table, self.schema, found.decimal, batch_rows, span.source_index, rows
                    ):
                        n_read += len(records)
                        yield from self._deal(records)
                if n_read != len(span.rows):
                    raise ValueError(f"{found.source.name} changed while it was being read")

    def _deal(self, records: Records) -> Iterator[tuple[int, Records]]:
        shift = np.uint64(32)
        target = ((records["episode"] >> shift) * np.uint64(self.n_partitions)) >> shift
        target = target.astype(np.uint16)
        grouped = records.take(np.argsort(target, kind="stable"))
        edges = [0, *np.bincount(target).cumsum().tolist()]
        for index, (start, stop) in enumerate(itertools.pairwise(edges)):
            if stop > start:
                yield index, grouped[start:stop]


def plan(surveys: Sequence[Survey], schema: Schema, n_workers: int) -> list[Split]:
    """Tasks of about equal size: large Parquet files are shared out, and small files grouped."""
    n_rows = sum(found.n_rows for found in surveys)
    n_bytes = n_rows * schema.dtype.itemsize

    def count(size: int) -> int:
        return n_workers * math.ceil(n_bytes / size / n_workers)

    n_partitions = min(count(PARTITION_BYTES), _MAX_PARTITIONS) if schema.layout.episode else 1
    task_rows = math.ceil(n_rows / count(_TASK_BYTES))
    tasks: dict[int, list[_Span]] = {}
    n_before = 0
    for index, found in enumerate(surveys):
        step = task_rows if found.can_seek else max(found.n_rows, 1)
        for start in range(0, found.n_rows, step):
            rows = range(start, min(start + step, found.n_rows))
            tasks.setdefault(n_before // task_rows, []).append(_Span(index, found, rows))
            n_before += len(rows)
    return [Split(spans, schema, n_partitions) for spans in tasks.values()]
