"""Brings the arguments of a call into the form that the core takes, a chunk of rows at a time.

The core reads common arrays in place and checks their values. This module checks types and shapes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstd._checks import real_array

_READ_IN_PLACE = frozenset(map(np.dtype, ("f8", "f4", "i8", "i4", "u1", "?")))


class Arguments(NamedTuple):
    """One call's rows. The order is that of `Argument` in cpp/bindings/call.hpp."""

    x: Any
    reward: Any
    next_x: Any
    terminated: Any
    truncated: Any
    gamma: Any
    rho: Any
    step_size: Any
    stream: Any


def is_sparse(x: object) -> bool:
    return hasattr(x, "tocsr")  # without importing SciPy


def feature_rows(x: Any, name: str, k: int) -> tuple[Any, bool]:
    """`x` with two dimensions, dense or CSR, and whether it was a single row."""
    if is_sparse(x):
        real_array(np.empty(0, x.dtype), name)
    else:
        x = real_array(x, name)
    single = x.shape == (k,) or (k == 1 and x.shape == ())
    if single or (k == 1 and x.ndim == 1) or x.shape == (0,):
        x = x.reshape(-1, k)
    if x.ndim != 2 or x.shape[1] != k:
        raise ValueError(f"{name} has shape {x.shape}, but must be ({k},) or (rows, {k})")
    return (x.tocsr() if is_sparse(x) else x), single


def with_signals(given: Arguments, count: int, n_outputs: int | None) -> Arguments:
    """`given`, with everything but x and next_x checked to be a scalar or one for each row."""
    reward = real_array(given.reward, "reward")
    shape = (count,) if n_outputs is None else (count, n_outputs)
    if reward.shape != shape and not (count == 1 and reward.shape == shape[1:]):
        raise ValueError(
            f"reward has shape {reward.shape}, but {count} rows with n_outputs={n_outputs} "
            f"need {shape}"
        )
    return Arguments(
        given.x,
        reward.reshape(shape),
        given.next_x,
        _flags(given.terminated, "terminated", count),
        _flags(given.truncated, "truncated", count),
        _optional(given.gamma, "gamma", count),
        _optional(given.rho, "rho", count),
        _optional(given.step_size, "step_size", count),
        None if given.stream is None else stream_ids(given.stream, count),
    )


def stream_ids(stream: Any, count: int) -> Any:
    ids = _for_each_row(stream, "stream", count)
    if ids.dtype.kind not in "iu" and ids.size:
        raise TypeError(f"stream must be integers of at most 64 bits, not {ids.dtype}")
    ids = np.require(ids.astype(np.int64, copy=False), requirements="A")
    return ids if ids.ndim else int(ids)


def take(rows: Arguments, start: int, stop: int) -> Arguments:
    """Rows [start, stop) of everything but x and next_x, which the caller replaces."""
    return Arguments._make(
        dense_chunk(part[start:stop]) if isinstance(part, np.ndarray) else part
        for part in rows._replace(x=None, next_x=None)
    )


def feature_chunks(x: Any, next_x: Any, start: int, stop: int) -> tuple[Any, Any]:
    """Rows [start, stop) of both, dense or, if either is sparse, as the arrays of CSR."""
    if is_sparse(x) or is_sparse(next_x):
        return sparse_chunk(x, start, stop), sparse_chunk(next_x, start, stop)
    return dense_chunk(x[start:stop]), dense_chunk(next_x[start:stop])


def is_readable(array: Any) -> bool:
    """Whether the core takes this as a dense array, as it is."""
    return not is_sparse(array) and array.dtype in _READ_IN_PLACE and array.flags.aligned


def dense_chunk(array: NDArray[Any]) -> NDArray[Any]:
    if is_readable(array):
        return array
    with np.errstate(over="ignore"):  # a long double that overflows is refused with its row
        return array.astype(np.float64)


def sparse_chunk(x: Any, start: int, stop: int) -> tuple[NDArray[Any], ...]:
    if not is_sparse(x) or not x.has_canonical_format:
        from scipy.sparse import csr_array

        x = csr_array(x[start:stop], dtype=np.float64, copy=True)
        x.sum_duplicates()
        start, stop = 0, x.shape[0]
    offsets = x.indptr[start : stop + 1]
    entries = slice(offsets[0], offsets[-1])
    return (
        np.subtract(offsets, offsets[0], dtype=np.int64),
        np.require(x.indices[entries], np.int32, ["C", "A"]),
        np.require(x.data[entries], np.float64, ["C", "A"]),
    )


def _for_each_row(values: Any, name: str, count: int) -> NDArray[Any]:
    array = real_array(values, name)
    if array.shape not in ((), (count,)):
        raise ValueError(f"{name} has shape {array.shape}, but must be a scalar or ({count},)")
    return array


def _optional(values: Any, name: str, count: int) -> Any:
    if values is None:
        return None
    array = _for_each_row(values, name, count)
    return array if array.ndim else float(array)


def _flags(values: Any, name: str, count: int) -> Any:
    if values is False or values is True:
        return values
    array = _for_each_row(values, name, count)
    if array.dtype != bool:
        wrong = np.flatnonzero((array != 0) & (array != 1))
        if wrong.size:
            raise ValueError(
                f"{name} in row {wrong[0]} is {array.flat[wrong[0]]}: it must be true or false"
            )
        array = array.astype(bool)
    return array if array.ndim else bool(array)
