"""Discounted sums along trajectories, at O(1) work for each non-zero feature."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg.blas import dtbsv

from lstd._types import Flags, Floats
from lstd.evaluation.chunks import Chunk

_NEGLIGIBLE = 1e-20


class Traces:
    """The trace z <- decay z + x, at chosen rows of consecutive chunks."""

    def __init__(self, k: int, decay: float) -> None:
        self._decay = decay
        self.carried = np.zeros(k)  # decay × the trace that the latest chunk left open

    def at(self, chunk: Chunk, rows: NDArray[np.intp]) -> Floats:
        """The traces at `rows`, one from each trajectory. Call it once for every chunk."""
        ends = chunk.ends
        wanted = rows if ends[-1] else np.append(rows, len(ends) - 1)
        starts = np.append(0, np.flatnonzero(ends) + 1)
        ages = wanted - starts[np.searchsorted(starts, wanted, "right") - 1]
        fading = powers(self._decay, ages.max(initial=0) + 1)
        lengths = np.minimum(ages + 1, len(fading))
        bounds = np.append(0, lengths.cumsum())
        lags = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
        columns = np.repeat(wanted, lengths) - lags
        filters = sparse.csr_array((fading[lags], columns, bounds), (len(wanted), len(ends)))
        traces = dense(filters @ chunk.x)
        first = ages == wanted
        traces[first] += np.outer(self._decay ** ages[first], self.carried)
        self.carried = np.zeros_like(self.carried) if ends[-1] else self._decay * traces[-1]
        return traces[: len(rows)]


def discounted_sums(values: Floats, decay: float, ends: Flags) -> Floats:
    """y[t] = values[t] + decay y[t + 1], stopping at each end and at the last row."""
    band = np.zeros((2, len(values)), order="F")
    band[0, 1:] = -decay * ~ends[:-1]
    sums: Floats = dtbsv(1, band, values, diag=1)
    return sums


def powers(decay: float, count: int) -> Floats:
    """1, decay, decay², ...: `count` of them, or as many as are not negligible."""
    if decay < 1:
        count = min(count, 1 + int(math.log(_NEGLIGIBLE) / math.log(decay)) if decay else 1)
    return decay ** np.arange(count, dtype=np.float64)


def dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix)
