"""Type aliases shared across the package."""

import os
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Path: TypeAlias = "str | os.PathLike[str]"
Method: TypeAlias = Literal["boyan", "uncorrected", "mixed"]

METHODS: tuple[Method, ...] = ("boyan", "uncorrected", "mixed")
