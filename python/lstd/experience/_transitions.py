"""A checked table of transitions."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lstd._checks import real_array
from lstd._types import Flags
from lstd.experience._steps import batch_array

_MAX_REWARD = 1e100
_VALUES_AT_ONCE = 1 << 18


class Transitions:
    """Rows of `(obs, reward, next_obs)` in time order, one trajectory after another.

    A trajectory ends at a `terminated` row, whose future is worth 0 and whose `next_obs` is
    ignored; at a `truncated` row; before a row whose `obs` is not the previous `next_obs`; and at
    the last row. `reward` and the flags are scalars or one for each row. Arrays are not copied,
    and observations keep their dtype.
    """

    def __init__(
        self,
        obs: ArrayLike,
        reward: ArrayLike,
        next_obs: ArrayLike,
        terminated: ArrayLike = False,
        truncated: ArrayLike = False,
        action: ArrayLike | None = None,
    ) -> None:
        self.obs, self.next_obs = np.asarray(obs), np.asarray(next_obs)
        if not self.obs.ndim:
            raise ValueError("obs must be a dense array with one observation for each row")
        if self.next_obs.shape != self.obs.shape:
            raise ValueError(
                f"obs has shape {self.obs.shape}, but next_obs has shape {self.next_obs.shape}"
            )
        self.reward = self._column(reward, "reward").astype(np.float64, copy=False)
        _require(abs(self.reward) <= _MAX_REWARD, "reward is NaN, infinite or over 1e100")
        self.terminated = self._flags(terminated, "terminated")
        self.truncated = self._flags(truncated, "truncated")
        self.action = None if action is None else np.asarray(action)
        if self.action is not None and self.action.shape[:1] != (len(self),):
            raise ValueError(f"action has shape {self.action.shape}, but obs has {len(self)} rows")
        _require(_finite_rows(self.obs), "obs holds NaN or infinity")
        _require(_finite_rows(self.next_obs) | self.terminated, "next_obs holds NaN or infinity")

    @classmethod
    def from_minari(cls, dataset: Any) -> "Transitions":
        """Every episode of a Minari dataset, such as `minari.load_dataset` returns."""
        if not hasattr(dataset, "iterate_episodes"):
            raise TypeError(f"dataset must come from minari.load_dataset, and is {dataset!r}")
        episodes = [_minari_columns(episode) for episode in dataset.iterate_episodes()]
        if not episodes:
            raise ValueError("the dataset has no episodes")
        return cls(*map(np.concatenate, zip(*episodes, strict=True)))

    @functools.cached_property
    def ends(self) -> Flags:
        """Which rows are the last of their trajectory."""
        ends = self.terminated | self.truncated
        ends[-1:] = True
        for rows in _slices(self.obs[1:]):
            ends[:-1][rows] |= ~_all_in_row(self.obs[1:][rows] == self.next_obs[:-1][rows])
        return ends

    def __len__(self) -> int:
        return len(self.obs)

    def __repr__(self) -> str:
        return (
            f"<Transitions: {len(self):,} rows in {self.ends.sum():,} trajectories, "
            f"{self.terminated.sum():,} of them terminated>"
        )

    def _column(self, values: ArrayLike, name: str) -> NDArray[Any]:
        array = real_array(values, name)
        if array.shape not in [(), (len(self),)]:
            raise ValueError(f"{name} has shape {array.shape}, but obs has {len(self)} rows")
        return array if array.ndim else np.full(len(self), array)

    def _flags(self, values: ArrayLike, name: str) -> Flags:
        array = self._column(values, name)
        if array.dtype != bool:
            _require((array == 0) | (array == 1), f"{name} is neither true nor false")
        return array.astype(bool, copy=False)


def _minari_columns(episode: Any) -> tuple[NDArray[Any], ...]:
    seen = batch_array(episode.observations, "observations")
    terminated, truncated = np.array(episode.terminations), np.array(episode.truncations)
    truncated[-1:] = ~terminated[-1:].astype(bool)
    actions = batch_array(episode.actions, "actions")
    return seen[:-1], episode.rewards, seen[1:], terminated, truncated, actions


def _require(good: Flags, problem: str) -> None:
    if not good.all():
        raise ValueError(f"{problem} in row {good.argmin()}")


def _finite_rows(array: NDArray[Any]) -> Flags:
    finite = np.ones(len(array), bool)
    if array.dtype.kind == "f":
        for rows in _slices(array):
            finite[rows] = _all_in_row(np.isfinite(array[rows]))
    return finite


def _slices(array: NDArray[Any]) -> list[slice]:
    """Runs of rows short enough that temporaries stay in the cache."""
    step = 1 + _VALUES_AT_ONCE // max(1, array[:1].size)
    return [slice(start, start + step) for start in range(0, len(array), step)]


def _all_in_row(flags: Flags) -> Flags:
    # When few flags are false, this is several times faster than reducing along a short axis.
    result = np.ones(len(flags), bool)
    result[np.flatnonzero(~flags) // max(1, flags[0].size)] = False
    return result
