"""Results as plain text."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike


def columns(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A table with aligned columns."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in [header, *rows])


def spread(figures: ArrayLike) -> str:
    """The median and the range."""
    array = np.asarray(figures)
    return f"{np.median(array):.3g} ({array.min():.3g} to {array.max():.3g})"
