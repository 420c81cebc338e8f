"""A row as a record of 64-bit words, in the form that cpp/include/lstd/batch/records.hpp sorts."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lstd.tables._layout import Layout
from lstd.tables._reader import Batch

Records: TypeAlias = NDArray[np.uint64]

# The first three words are the key. From TERMINATED on they hold floats, and x follows the reward.
EPISODE, EPISODE_CHECK, TIME, ORIGIN, TERMINATED, REWARD = range(6)
# An origin is a source's index, followed by this many bits for the row in that source.
ROW_BITS = 40

# Multiplying by this odd number, 2⁶⁴ over the golden ratio, spreads ids evenly and merges none.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_SIGN = np.uint64(1 << 63)


def record_width(layout: Layout) -> int:
    return REWARD + 1 + (len(layout.features) or 1)


def record_type(layout: Layout) -> np.dtype[Any]:
    return np.dtype((np.uint64, (record_width(layout),)))


def record_columns(batch: Batch, source_index: int) -> list[NDArray[np.uint64]]:
    """Each word of the batch's records. Without times, rows keep the order they came in."""
    first = (source_index << ROW_BITS) + batch.start
    origin = np.arange(first, first + len(batch.x[0]), dtype=np.uint64)

    def words(column: NDArray[Any] | None) -> NDArray[np.uint64]:
        return np.zeros_like(origin) if column is None else column.view(np.uint64)

    return [
        words(batch.episode) * _SPREAD,
        words(batch.episode_check),
        origin if batch.time is None else _in_unsigned_order(batch.time),
        origin,
        *map(words, [batch.terminated, batch.reward, *batch.x]),
    ]


def _in_unsigned_order(times: NDArray[Any]) -> NDArray[np.uint64]:
    """Words that sort as these integers or floats do."""
    if times.dtype.kind == "i":
        return times.view(np.uint64) ^ _SIGN
    bits = times.view(np.uint64)
    return np.where(times < 0, ~bits, bits | _SIGN)
