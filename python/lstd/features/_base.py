"""The feature-map protocol, and what the built-in maps share."""

import copy
import math
import sys
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from lstd._checks import real_array
from lstd._native import core
from lstd._types import Floats

Features: TypeAlias = "Floats | csr_array"


class FeatureMap(Protocol):
    """What the estimators ask of a feature map."""

    n_features: int
    obs_shape: tuple[int, ...]

    def transform(self, observations: ArrayLike) -> Features: ...


class BuiltIn:
    """A map that is defined by its constructor's arguments, and saved and compared by them."""

    n_features: int
    obs_shape: tuple[int, ...]
    _arguments: dict[str, Any]
    _by_name: ClassVar[dict[str, type["BuiltIn"]]] = {}

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("lstd."):
            BuiltIn._by_name[cls.__name__] = cls

    def spec(self) -> dict[str, Any]:
        """A JSON-ready description, from which `from_spec` rebuilds the map."""
        return {"kind": type(self).__name__, **copy.deepcopy(self._arguments)}

    def __getstate__(self) -> dict[str, Any]:
        # A native coder belongs to one instruction set's module, and is made again on first use.
        return {name: value for name, value in vars(self).items() if name != "_coder"}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BuiltIn) and self.spec() == other.spec()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={_brief(value)}" for name, value in self._arguments.items())
        return f"{type(self).__name__}({arguments})"

    def _rows(self, observations: ArrayLike) -> Floats:
        """`_shaped`, as finite float64."""
        rows = np.ascontiguousarray(self._shaped(observations), np.float64)
        if not core.all_within([rows], sys.float_info.max):
            row = np.flatnonzero(~np.isfinite(rows).all(axis=1))[0]
            raise ValueError(f"observations hold NaN or infinity in row {row}")
        return rows

    def _shaped(self, observations: ArrayLike) -> NDArray[Any]:
        """One observation or many, as a (rows, dimensions) array."""
        array, size = real_array(observations, "observations"), math.prod(self.obs_shape)
        shapes = [self.obs_shape, (), (1,)] if size == 1 else [self.obs_shape]
        if array.shape[1:] not in shapes and array.shape != self.obs_shape:
            raise ValueError(
                f"observations have shape {array.shape}, but this {type(self).__name__} takes one "
                f"of shape {self.obs_shape}, or a batch of those"
            )
        return array.reshape(-1, size)


def from_spec(spec: dict[str, Any]) -> Any:
    """The built-in map that `spec()` described."""
    arguments = dict(spec)
    kind = arguments.pop("kind", None)
    if kind not in BuiltIn._by_name:
        raise ValueError(f"there is no built-in feature map called {kind!r}")
    return BuiltIn._by_name[kind](**arguments)


def _brief(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    return f"{value:g}" if isinstance(value, float) else str(value)
