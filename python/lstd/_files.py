"""Writing files so that a failure never leaves half of one."""

import contextlib
import os
import pathlib
import shutil
import tempfile
from collections.abc import Iterator

from lstd._types import Path


@contextlib.contextmanager
def atomic_path(path: Path) -> Iterator[pathlib.Path]:
    """Yield a scratch path with the same name, which replaces `path` if the block succeeds."""
    target = pathlib.Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it exists and is not a regular file")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".lstd-") as folder:
        scratch = pathlib.Path(folder, target.name)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
