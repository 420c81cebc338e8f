"""Checks of what users pass, with messages that name the argument."""

import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

LARGEST_INPUT = 1e100  # `kLargestInput` in cpp/include/lstd/options.hpp


class TooLargeError(ValueError, MemoryError):
    """A setting needs more memory than the machine has."""


def any_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """`values` as an array, unless that would lose a mask or be ragged."""
    if np.ndarray is not type(values) and getattr(values, "_mask", np.False_).any():
        raise ValueError(f"{name} has masked entries, which have no value to learn from")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def real_array(values: ArrayLike, name: str) -> NDArray[Any]:
    """`values` as an array of real numbers, in their own dtype."""
    array = any_array(values, name)
    if array.dtype.kind == "O":
        return _from_objects(array, name)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    return array


def _from_objects(array: NDArray[Any], name: str) -> NDArray[Any]:
    for index, item in np.ndenumerate(array):
        if not isinstance(item, numbers.Real | np.bool_):
            place = f" in row {index[0]}" if index else ""
            raise TypeError(f"{name} must be real numbers, but holds {item!r}{place}")
    try:
        return array.astype(np.float64)
    except OverflowError:
        raise ValueError(f"{name} holds a number over 1e100 in size") from None


def real_number(value: object, name: str) -> float:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    return float(value)


def fraction(value: object, name: str) -> float:
    """A number from 0 to 1."""
    number = real_number(value, name)
    if not 0 <= number <= 1:
        raise ValueError(f"{name} is {number:g}: it must be between 0 and 1")
    return number


def whole_number(value: object, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return int(value)


def position_in(choices: Sequence[str], value: object, name: str) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse at once what the operating system would grant now and kill the process for later."""
    if not hasattr(os, "sysconf"):  # Windows refuses the allocation itself
        return
    available = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if n_bytes > available:
        raise TooLargeError(
            f"{what} would need {n_bytes / 2**30:,.1f} GiB of memory, "
            f"and this machine has {available / 2**30:,.1f} GiB"
        )
