"""Chooses the build of the C++ core that suits this processor, and how many threads it may use."""

import importlib
import os
import platform
from typing import TYPE_CHECKING

import numpy as np

import lstd
from lstd import _cpu
from lstd._checks import whole_number

SUPPORTED = ["baseline"] + ["avx2"] * _cpu.avx2 + ["avx512"] * _cpu.avx512

instruction_set = os.environ.get("LSTD_SIMD", "").lower() or SUPPORTED[-1]
if instruction_set not in SUPPORTED:
    raise ImportError(
        f"LSTD_SIMD is {instruction_set!r}, but this processor runs only {', '.join(SUPPORTED)}"
    )

if TYPE_CHECKING:
    from lstd import _core as core
else:
    core = importlib.import_module(f"lstd._core_{instruction_set}")

__all__ = ["SUPPORTED", "core", "instruction_set", "set_num_threads", "show_config"]


def set_num_threads(count: int) -> None:
    """Let large products use up to `count` threads. They last only as long as one call."""
    core.set_thread_limit(min(whole_number(count, "count"), 1024))


def show_config() -> None:
    """Print the instruction set in use, and the other facts that a bug report needs."""
    print(
        f"lstd {lstd.__version__} on {platform.machine()}, "
        f"Python {platform.python_version()}, NumPy {np.__version__}\n"
        f"instruction set: {instruction_set} ({core.lanes} numbers a register; {core.eigen_simd})\n"
        f"available: {', '.join(SUPPORTED)} (choose with LSTD_SIMD)\n"
        f"threads: up to {core.thread_limit()} (choose with LSTD_NUM_THREADS)"
    )


def _default_threads() -> int:
    # Process pools such as joblib's and Dask's set OMP_NUM_THREADS to share the cores.
    for name in ("LSTD_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(name, "")).isdecimal() and int(value) > 0:
            return int(value)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


set_num_threads(_default_threads())
