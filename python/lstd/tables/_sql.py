"""DuckDB sessions, and moving columns between them and NumPy."""

import contextlib
import dataclasses
import pathlib
import tempfile
from collections.abc import Generator, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lstd._extras import require


class _Extra:
    """A module that is imported on first use, so that a saved model opens without it."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(require(self._module, "tables"), name)


duckdb, arrow = _Extra("duckdb"), _Extra("pyarrow")

# Past this, DuckDB's sorts and groupings go to disk.
_MEMORY_LIMIT = "384MB"


@dataclasses.dataclass(frozen=True)
class Session:
    """A private database, and a folder for scratch files that goes with it."""

    db: Any
    scratch: pathlib.Path

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return list(self.db.sql(query).fetchall())

    def batches(self, query: str, n_rows: int) -> Generator[Any, None, None]:
        """The result as Arrow record batches, in order, without holding all of it."""
        with self.db.sql(query).to_arrow_reader(n_rows) as reader:
            yield from reader


@contextlib.contextmanager
def session(threads: int = 1) -> Iterator[Session]:
    with tempfile.TemporaryDirectory(prefix="lstd-") as scratch:
        settings = {
            "threads": str(threads),
            "memory_limit": _MEMORY_LIMIT,
            "temp_directory": scratch,
            "autoinstall_known_extensions": "false",
        }
        with duckdb.connect(config=settings) as db:
            db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
            yield Session(db, pathlib.Path(scratch))


def side_by_side(streams: Sequence[Iterator[Any]]) -> Iterator[list[Any]]:
    """Record batches from streams of the same rows, cut so that each list has equally long ones."""
    waiting: list[Any] = [()] * len(streams)
    while True:
        waiting = [
            batch or next(filter(len, s), ()) for batch, s in zip(waiting, streams, strict=True)
        ]
        if not (n_rows := min(map(len, waiting))):
            return
        yield [batch[:n_rows] for batch in waiting]
        waiting = [batch[n_rows:] for batch in waiting]


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


# Arrow's usual conversions import pandas, which takes longer than fitting a small log.


def to_numpy(column: Any, dtype: type) -> NDArray[Any]:
    """An Arrow column of numbers, as a view if it can be. Only floats may be null, and give NaN."""
    values = column.to_numpy(zero_copy_only=False) if column.null_count else np.from_dlpack(column)
    return np.asarray(values, dtype)


def to_bytes(column: Any) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """An Arrow column of strings as UTF-8: where each starts and the last ends, and the bytes."""
    _, offsets, text = column.buffers()
    edges = np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)
    return edges.astype(np.int64), np.frombuffer(text or b"", np.uint8)


def to_batch(columns: dict[str, NDArray[Any]]) -> Any:
    """An Arrow record batch of these columns. The rows of a matrix become blobs."""
    arrays = []
    for values in columns.values():
        kind = (
            arrow.binary(values.itemsize * values.shape[1])
            if values.ndim == 2
            else arrow.from_numpy_dtype(values.dtype)
        )
        data = arrow.py_buffer(np.ascontiguousarray(values).ravel())
        arrays.append(arrow.Array.from_buffers(kind, len(values), [None, data]))
    return arrow.RecordBatch.from_arrays(arrays, list(columns))
