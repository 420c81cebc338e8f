"""Running on a Dask cluster: the workers read, exchange rows by episode, and keep the partitions.

Every partition is a future that depends only on the files, so Dask rebuilds a dead worker's.
"""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lstd._extras import require
from lstd._progress import progress
from lstd.tables._partition import Partition, sort_partition
from lstd.tables._records import Records, record_type
from lstd.tables._schema import Schema
from lstd.tables._split import Split
from lstd.tables._spool import MemorySpool

distributed = require("distributed", "dask")


class DaskRunner:
    max_tasks = math.inf

    def __init__(self, scheduler: Any) -> None:
        """`scheduler` is "local", an address, a cluster, or a client, which is left open."""
        with contextlib.ExitStack() as stack:
            if isinstance(scheduler, str) and scheduler == "local":
                scheduler = stack.enter_context(_local_cluster())
            if not isinstance(scheduler, distributed.Client):
                scheduler = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
            self._client = scheduler
            self.n_workers = max(sum(self._client.nthreads().values()), 1)
            self._owned = stack.pop_all()
        self._partitions: list[Any] = []

    def threads_for(self, n_tasks: int) -> int:
        return 1

    def map(self, job: Callable[[Any], Any], items: Sequence[Any], label: str) -> Iterator[Any]:
        futures = [self._submit(job, item) for item in items]
        return map(_result, progress(futures, label))

    def load(self, splits: Sequence[Split]) -> None:
        dealt = [self._submit(_deal, split) for split in splits]
        self._partitions = [
            self._submit(_join, i, splits[0].schema, *(self._submit(_pick, d, i) for d in dealt))
            for i in range(splits[0].n_partitions)
        ]

    def total(self, job: Callable[[Partition], Any]) -> Any:
        parts = [self._submit(job, partition) for partition in self._partitions]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=False)
            odd = parts[-1:] if len(parts) % 2 else []
            parts = [self._submit(operator.add, *pair) for pair in pairs] + odd
        return _result(parts[0])

    def close(self) -> None:
        self._partitions = []
        self._owned.close()

    def _submit(self, job: Callable[..., Any], *arguments: Any) -> Any:
        # Not pure: a file may have changed since an earlier call with the same arguments.
        return self._client.submit(_attempt, job, *arguments, pure=False)


def _local_cluster() -> Any:
    return distributed.LocalCluster(
        host="127.0.0.1",
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


class _Failure:
    """An error in the log. Raised on a worker, it would be printed there with a traceback."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def _attempt(job: Callable[..., Any], *arguments: Any) -> Any:
    for argument in arguments:
        if isinstance(argument, _Failure):
            return argument
    try:
        return job(*arguments)
    except (ValueError, OSError) as error:
        return _Failure(error)


def _result(future: Any) -> Any:
    try:
        result = future.result()
    except distributed.KilledWorker as error:
        raise OSError(
            "Dask's workers died several times on one task. Give them more memory, "
            "or split large text files"
        ) from error
    except distributed.CancelledError as error:
        raise OSError(f"Dask cancelled the work: {error}") from error
    if isinstance(result, _Failure):
        raise result.error
    return result


def _deal(split: Split) -> list[Records]:
    pieces = [[np.empty(0, record_type(split.schema.layout))] for _ in range(split.n_partitions)]
    for index, piece in split.pieces():
        pieces[index].append(piece.copy())
    return [np.concatenate(part) for part in pieces]


def _pick(dealt: list[Records], index: int) -> Records:
    return dealt[index]


def _join(index: int, schema: Schema, *pieces: Records) -> Partition:
    records = MemorySpool(record_type(schema.layout))
    for piece in pieces:
        records.append(piece)
    return sort_partition(index, records, schema.layout)
