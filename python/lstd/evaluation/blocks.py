"""Splitting rows into blocks that are independent, or nearly so."""

import math

import numpy as np
from numpy.typing import NDArray

from lstd._types import Flags

# More blocks would narrow the t quantile by at most 4%, and each would be less independent.
N_BLOCKS = 30
_FEWEST_ROWS_OF_A_CUT = 10


def block_starts(ends: Flags) -> NDArray[np.intp]:
    """`starts_among`, given a flag on each trajectory's last row."""
    return starts_among(np.append(0, np.flatnonzero(ends) + 1))


def starts_among(edges: NDArray[np.intp]) -> NDArray[np.intp]:
    """`N_BLOCKS + 1` rising row numbers: block j is the rows from entry j up to entry j + 1.

    `edges` is the first row of each trajectory, and then the number of rows n. Blocks are whole
    trajectories, about equally many rows each, and some are empty if trajectories are few. Only a
    run that holds over a tenth of the rows is cut, and its pieces are no shorter than √n.
    """
    n = int(edges[-1])
    piece = max(n / N_BLOCKS, math.sqrt(n), _FEWEST_ROWS_OF_A_CUT)
    cuts = [
        np.linspace(start, stop, int((stop - start) / piece + 1e-9) + 1).round().astype(np.intp)
        for run in np.flatnonzero(np.diff(edges) > n / 10)
        for start, stop in [edges[run : run + 2]]
    ]
    allowed = np.unique(np.concatenate([edges, *cuts])) if cuts else edges
    even = np.linspace(0, n, N_BLOCKS + 1)
    above = np.searchsorted(allowed, even).clip(1)
    below_is_nearer = even - allowed[above - 1] < allowed[above] - even
    starts: NDArray[np.intp] = allowed[above - below_is_nearer]
    return starts
