"""A checked table of transitions."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lstd._checks import LARGEST_INPUT, any_array, real_array
from lstd._types import Flags
from lstd.experience.steps import batch_array

_VALUES_AT_ONCE = 1 << 16


class Transitions:
    """Rows of `(obs, reward, next_obs)` in time order, one trajectory after another.

    A trajectory ends at a `terminated` row, whose future is worth 0 and whose `next_obs` is
    ignored; at a `truncated` row; before a row whose `obs` is not the previous `next_obs`; and at
    the last row. `reward` and the flags are scalars or one for each row. Arrays are not copied,
    and observations keep their dtype.

    Attributes:
        ends: which rows are the last of their trajectory, for any of those reasons.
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
        self.obs = any_array(obs, "obs")
        # A terminated row's next_obs is ignored, so it alone may be masked.
        masked = next_obs if isinstance(next_obs, np.ma.MaskedArray) else None
        self.next_obs = any_array(next_obs if masked is None else masked.data, "next_obs")
        if not self.obs.ndim:
            raise ValueError("obs must be a dense array with one observation for each row")
        if self.next_obs.shape != self.obs.shape:
            raise ValueError(
                f"obs has shape {self.obs.shape}, but next_obs has shape {self.next_obs.shape}"
            )
        self.reward = self._column(reward, "reward").astype(np.float64, copy=False)
        _require(abs(self.reward) <= LARGEST_INPUT, "reward is NaN, infinite or over 1e100")
        self.terminated = self._flags(terminated, "terminated")
        self.truncated = self._flags(truncated, "truncated")
        self.action = None if action is None else any_array(action, "action")
        if self.action is not None and self.action.shape[:1] != (len(self),):
            raise ValueError(f"action has shape {self.action.shape}, but obs has {len(self)} rows")
        if masked is not None and masked.mask.any():
            whole = ~masked.mask.reshape(len(self), -1).any(axis=1)
            _require(whole | self.terminated, "next_obs has masked entries")
        self.ends = self._checked_ends()

    @classmethod
    def from_minari(cls, dataset: Any) -> "Transitions":
        """Every episode of a Minari dataset, such as `minari.load_dataset` returns."""
        if not hasattr(dataset, "iterate_episodes"):
            raise TypeError(f"dataset must come from minari.load_dataset, and is {dataset!r}")
        episodes = [_minari_columns(episode) for episode in dataset.iterate_episodes()]
        if not episodes:
            raise ValueError("the dataset has no episodes")
        return cls(*map(np.concatenate, zip(*episodes, strict=True)))

    def __len__(self) -> int:
        return len(self.obs)

    def __repr__(self) -> str:
        return (
            f"<Transitions: {len(self):,} rows in {self.ends.sum():,} trajectories, "
            f"{self.terminated.sum():,} of them terminated>"
        )

    def _checked_ends(self) -> Flags:
        """One sweep through the observations, in runs that stay in the cache."""
        ends = self.terminated | self.truncated
        ends[-1:] = True
        step = 1 + _VALUES_AT_ONCE // max(1, self.obs[:1].size)
        for start in range(0, len(self), step):
            rows, following = slice(start, start + step), self.obs[start + 1 : start + 1 + step]
            differing = following != self.next_obs[rows][: len(following)]
            ends[start + np.flatnonzero(differing) // max(1, self.obs[:1].size)] = True
            _require_finite(self.obs[rows], range(start, len(self)), "obs")
            # Every other next_obs equals an obs, or is ignored.
            truncated = start + np.flatnonzero(ends[rows] > self.terminated[rows])
            _require_finite(self.next_obs[truncated], truncated, "next_obs")
        return ends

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


def require_transitions(data: object) -> None:
    """Refuse a `data` argument that cannot be learned from."""
    if not isinstance(data, Transitions):
        raise TypeError(f"data must be lstd.Transitions, not {type(data).__name__}")
    if not len(data):
        raise ValueError("data has no rows")


def _minari_columns(episode: Any) -> tuple[NDArray[Any], ...]:
    seen = batch_array(episode.observations, "observations")
    terminated, truncated = np.array(episode.terminations), np.array(episode.truncations)
    truncated[-1:] = ~terminated[-1:].astype(bool)
    actions = batch_array(episode.actions, "actions")
    return seen[:-1], episode.rewards, seen[1:], terminated, truncated, actions


def _require(good: Flags, problem: str) -> None:
    if not good.all():
        raise ValueError(f"{problem} in row {good.argmin()}")


def _require_finite(values: NDArray[Any], rows: Any, name: str) -> None:
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        row = rows[np.argwhere(~np.isfinite(values))[0, 0]]
        raise ValueError(f"{name} holds NaN or infinity in row {row}")
