"""Progress bars for long work."""

import importlib.util
import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    """`items`, with a bar on a terminal once they have taken a second, if tqdm is installed."""
    if not (sys.stderr and sys.stderr.isatty() and importlib.util.find_spec("tqdm")):
        return items
    from tqdm import tqdm

    bar: Iterable[Item] = tqdm(items, label, total=total, delay=1.0, leave=False)
    return bar
