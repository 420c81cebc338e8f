"""Eligibility traces of chosen rows, for terms that callers add to the scores."""

import numpy as np
from numpy.typing import NDArray

from lstd._native import core
from lstd._types import Floats
from lstd.evaluation.chunks import Chunk, packed


class Traces:
    """The trace z <- decay z + x, along consecutive chunks."""

    def __init__(self, k: int, decay: float) -> None:
        self._decay, self._carried = decay, np.zeros(k)

    def at(self, chunk: Chunk, rows: NDArray[np.intp]) -> Floats:
        """The traces at the ascending `rows`. Call it once for every chunk, in order."""
        if not len(chunk.reward):
            return np.empty((0, len(self._carried)))
        # A trace does not depend on where its row leads, so any row may follow.
        return core.traces_at(packed(chunk, chunk.x), rows, self._decay, self._carried)
