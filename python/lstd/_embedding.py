"""Where the installed package keeps the C++ library."""

from pathlib import Path

from lstd import _cpu

# Beside the compiled modules, which an editable install keeps apart from the Python files.
_ROOT = Path(_cpu.__file__).parent


def get_include() -> str:
    """The folder to give a C++ compiler, so that it finds `<lstd/lstd.hpp>`."""
    return str(_ROOT / "include")


def get_cmake_dir() -> str:
    """The value of `lstd_DIR` with which CMake's `find_package(lstd)` finds this copy."""
    return str(_ROOT / "share" / "cmake" / "lstd")
