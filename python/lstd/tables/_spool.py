"""Arrays that grow by appending, in a scratch file or in memory."""

import pathlib
import threading
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray


class Spool(Protocol):
    dtype: np.dtype[Any]

    def __len__(self) -> int: ...

    def append(self, items: NDArray[Any]) -> None: ...

    def view(self) -> NDArray[Any]:
        """All items. Pages of a file count as this process's memory until the view is dropped."""

    def beside(self, name: str, dtype: DTypeLike) -> "Spool":
        """An empty spool of the same kind."""


class FileSpool:
    def __init__(self, path: pathlib.Path, dtype: DTypeLike) -> None:
        self.path, self.dtype = path, np.dtype(dtype)
        self._length = 0
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self._length

    def append(self, items: NDArray[Any]) -> None:
        try:
            with self._lock, self.path.open("ab") as file:
                file.write(items.data)
                self._length += len(items)
        except OSError as error:
            raise OSError(
                f"cannot keep the log's rows in {self.path.parent} ({error.strerror}). "
                "Set TMPDIR to a folder with more room"
            ) from error

    def view(self) -> NDArray[Any]:
        if not self._length:
            return np.empty(0, self.dtype)
        return np.asarray(np.memmap(self.path, self.dtype, "r"))

    def beside(self, name: str, dtype: DTypeLike) -> "FileSpool":
        return FileSpool(self.path.with_name(f"{self.path.name}.{name}"), dtype)


class MemorySpool:
    """For Dask workers, which move and spill what they hold by pickling it."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self._pieces: list[NDArray[Any]] = []

    def __len__(self) -> int:
        return sum(map(len, self._pieces))

    def append(self, items: NDArray[Any]) -> None:
        self._pieces.append(items)

    def view(self) -> NDArray[Any]:
        if len(self._pieces) > 1:
            self._pieces = [np.concatenate(self._pieces)]
        return self._pieces[0] if self._pieces else np.empty(0, self.dtype)

    def beside(self, name: str, dtype: DTypeLike) -> "MemorySpool":
        return MemorySpool(dtype)
