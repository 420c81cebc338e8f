"""`lstd.load`: opens anything that lstd saved."""

import importlib
from typing import Any

from lstd._archive import Archive
from lstd._types import Path

# Each kind is a class, in the module named, with `_from_archive(archive, features)`.
_MODULE_OF_KIND = {
    "ActionValues": "lstd.control",
    "Evaluation": "lstd.evaluation",
    "LSTD": "lstd._lstd",
    "Policy": "lstd.control",
    "PolicyIteration": "lstd.control",
    "TD": "lstd._td",
    "TableModel": "lstd.tables",
}


def load(path: Path, *, features: Any = None) -> Any:
    """Restore what `save` wrote to `path`.

    Built-in feature maps are in the file. Any other map must be given again as `features`.
    """
    archive = Archive.read(path)
    if archive.kind not in _MODULE_OF_KIND:
        raise ValueError(f"{path} holds a {archive.kind!r}, which this lstd does not know")
    owner = getattr(importlib.import_module(_MODULE_OF_KIND[archive.kind]), archive.kind)
    try:
        return owner._from_archive(archive, features)
    except KeyError as error:
        raise ValueError(f"{path} is damaged: it has no {error}") from error
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error
