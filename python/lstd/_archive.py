"""The saved-file container: an `.npz` of plain arrays and one JSON header (docs/formats.md)."""

import dataclasses
import json
import zipfile
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lstd._files import atomic_path
from lstd._types import Path

VERSION = 1


@dataclasses.dataclass(frozen=True)
class Archive:
    """What one file holds. `kind` names the class that restores it."""

    kind: str
    settings: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def write(self, path: Path) -> None:
        header = {"format": "lstd", "version": VERSION, "kind": self.kind}
        text = json.dumps(header | {"settings": self.settings})
        members: dict[str, Any] = {"header": np.frombuffer(text.encode(), np.uint8), **self.arrays}
        with atomic_path(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **members)

    @classmethod
    def read(cls, path: Path) -> "Archive":
        with open(path, "rb") as file:
            if file.peek(8).startswith(b"LSTDCKPT"):  # as the C++ library writes it
                checkpoint = np.fromfile(file, np.uint8)
                kind = "TD" if checkpoint[16:17].tobytes() == b"\2" else "LSTD"
                return cls(kind, {}, {"checkpoint": checkpoint})
            try:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as members:
                    arrays = dict(members)
                header = json.loads(arrays.pop("header").tobytes())
                version = int(header["version"])
                if version <= VERSION:
                    return cls(header["kind"], header["settings"], arrays)
            except _DAMAGE as error:
                raise ValueError(f"{path} is damaged, or is not an lstd file ({error})") from error
        raise ValueError(
            f"{path} has format version {version}, and this lstd reads up to {VERSION}: "
            "upgrade lstd to open it"
        )


# What zipfile and NumPy raise, depending on which bytes are wrong.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
