"""Running on this machine: threads, and partitions in scratch files."""

import concurrent.futures
import functools
import operator
import os
import pathlib
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lstd._native import core
from lstd._progress import progress
from lstd.tables._partition import Partition, sort_partition
from lstd.tables._records import record_type
from lstd.tables._split import Split
from lstd.tables._spool import FileSpool

# Each thread holds a partition in memory.
_MAX_THREADS = 4


class LocalRunner:
    def __init__(self) -> None:
        self.n_workers = min(core.thread_limit(), _MAX_THREADS)
        # Each task parses a Parquet file's whole index, and holds few rows however long it is.
        self.max_tasks: float = 2 * self.n_workers
        self._pool = concurrent.futures.ThreadPoolExecutor(self.n_workers)
        self._scratch = tempfile.TemporaryDirectory(prefix="lstd-")
        self._closing = threading.Event()
        self._partitions: list[Partition] = []

    def threads_for(self, n_tasks: int) -> int:
        return max(self.n_workers // n_tasks, 1)

    def map(self, job: Callable[[Any], Any], items: Sequence[Any], label: str) -> Iterator[Any]:
        return iter(progress(self._pool.map(job, items), label, len(items)))

    def load(self, splits: Sequence[Split]) -> None:
        schema, folder = splits[0].schema, pathlib.Path(self._scratch.name)
        record = record_type(schema.layout)
        spools = [FileSpool(folder / str(i), record) for i in range(splits[0].n_partitions)]

        def fill(split: Split) -> None:
            for index, piece in split.pieces(self.threads_for(len(splits))):
                if self._closing.is_set():
                    return
                spools[index].append(piece)

        def sort(index: int) -> Partition:
            return sort_partition(index, spools[index], schema.layout)

        list(self.map(fill, splits, "reading"))
        self._partitions = list(self.map(sort, range(len(spools)), "sorting"))

    def total(self, job: Callable[[Partition], Any]) -> Any:
        return functools.reduce(operator.add, self.map(job, self._partitions, "summing"))

    def close(self) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)
        # Freeing gigabytes of cached pages is a noticeable part of a fit, so it is shared out too.
        with self._scratch, concurrent.futures.ThreadPoolExecutor(self.n_workers) as pool:
            pool.map(os.remove, pathlib.Path(self._scratch.name).iterdir())
