"""Imports of optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError that names the extra providing it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"this needs {error.name}, which comes with lstd's '{extra}' extra: "
            f'run pip install ".[{extra}]" in the source folder'
        ) from error
