"""Streaming least-squares temporal-difference learning."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from lstd import tables as tables
    from lstd._embedding import get_cmake_dir as get_cmake_dir
    from lstd._embedding import get_include as get_include
    from lstd._load import load as load
    from lstd._lstd import LSTD as LSTD
    from lstd._native import set_num_threads as set_num_threads
    from lstd._native import show_config as show_config
    from lstd._td import TD as TD
    from lstd.control import lspi as lspi
    from lstd.control import lstdq as lstdq
    from lstd.control import score as score
    from lstd.evaluation import Evaluation as Evaluation
    from lstd.evaluation import evaluate as evaluate
    from lstd.experience import Transitions as Transitions
    from lstd.experience import collect as collect

# Names are imported on first use, so that `import lstd` and `lstd --help` stay quick.
_HOME = {
    "LSTD": "lstd._lstd",
    "TD": "lstd._td",
    "get_cmake_dir": "lstd._embedding",
    "get_include": "lstd._embedding",
    "set_num_threads": "lstd._native",
    "show_config": "lstd._native",
    "Transitions": "lstd.experience",
    "Evaluation": "lstd.evaluation",
    "evaluate": "lstd.evaluation",
    "collect": "lstd.experience",
    "load": "lstd._load",
    "lspi": "lstd.control",
    "lstdq": "lstd.control",
    "score": "lstd.control",
}
_SUBMODULES = (
    "control",
    "evaluation",
    "experiments",
    "features",
    "mrp",
    "reference",
    "tables",
)

__all__ = [*_HOME, *_SUBMODULES]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _SUBMODULES:
            return importlib.import_module(f"lstd.{name}")
        if name not in _HOME:
            raise AttributeError(f"module 'lstd' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOME[name]), name)
        return value


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])
