"""What the commands that read tables share."""

import contextlib
import pathlib
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any

import lstd


def add_decimal(parser: Any) -> None:
    parser.add_argument(
        "--decimal", choices=("point", "comma"), help="for numbers that read both ways, as 1,234"
    )


def refuse_to_overwrite(inputs: list[str], outputs: list[str | None]) -> None:
    taken = {file.resolve() for name in inputs for file in lstd.tables.files_named(name)}
    for output in filter(None, outputs):
        if (target := pathlib.Path(output).resolve()) in taken:
            raise ValueError(f"{output} is already an input or an output: choose another name")
        taken.add(target)


@contextlib.contextmanager
def unwinding_when_killed() -> Iterator[None]:
    """Lets SIGTERM, as from a job's time limit, remove scratch files as large as the log."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
