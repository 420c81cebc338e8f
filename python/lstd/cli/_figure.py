"""The `--plot` option's file."""

import contextlib
import pathlib
from collections.abc import Iterator
from typing import Any

from lstd._extras import require
from lstd._files import atomic_path


@contextlib.contextmanager
def figure_file(path: str | None) -> Iterator[Any]:
    """Yield a figure that is saved to `path` if the block succeeds, or None without a path.

    Enter it before long work, so that a bad path or a missing extra is reported at once.
    """
    if path is None:
        yield None
        return
    figure = require("matplotlib.figure", "plot").Figure(layout="constrained")
    if pathlib.Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"cannot draw {path}: end its name in .png, .svg or .pdf")
    with atomic_path(path) as scratch:
        yield figure
        figure.savefig(scratch, dpi=150)
