"""From what Gymnasium's `step` returns to transitions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstd._types import Flags


class Rows(NamedTuple):
    """The transitions of one vector step, and the environment that made each."""

    obs: NDArray[Any]
    reward: NDArray[Any]
    next_obs: NDArray[Any]
    terminated: Flags
    truncated: Flags
    stream: NDArray[np.intp]


class VectorSteps:
    """Follows a vector environment through its resets.

    In next-step mode, the step after an ending only resets, and is no transition. In same-step
    mode, an ending returns the new episode's first observation, and the last one is in `info`.
    """

    def __init__(self, env: Any) -> None:
        # The attribute comes first: in some releases, environments of one class share `metadata`.
        mode = getattr(env.unwrapped, "autoreset_mode", None) or env.metadata.get("autoreset_mode")
        self.mode = getattr(mode, "value", mode)
        if self.mode not in ("NextStep", "SameStep", "Disabled"):
            raise ValueError(
                f"the vector environment's metadata['autoreset_mode'] is {mode!r}: set it to a "
                "gymnasium.vector.AutoresetMode, so that resets can be told from transitions"
            )
        self._resetting = np.zeros(env.num_envs, bool)

    def reset(self, obs: Any, mask: Flags | None = None) -> None:
        self._obs = batch_array(obs, "observations")
        self._resetting[slice(None) if mask is None else mask] = False

    def step(
        self, obs: Any, reward: Any, terminated: Any, truncated: Any, info: dict[str, Any]
    ) -> Rows:
        before, self._obs = self._obs, batch_array(obs, "observations")
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        live, after = np.flatnonzero(~self._resetting), self._obs
        if self.mode == "NextStep":
            self._resetting = terminated | truncated
        elif self.mode == "SameStep":
            after = after.copy()
            for index in np.flatnonzero(terminated | truncated):
                after[index] = info["final_obs"][index]
        rewards = np.asarray(reward)[live]
        return Rows(before[live], rewards, after[live], terminated[live], truncated[live], live)


def one_array(value: Any, name: str) -> NDArray[Any]:
    """A copy of an observation or action, since environments may reuse their buffers."""
    if isinstance(value, dict):
        raise TypeError(
            f"{name} must be numbers or arrays, not dictionaries: flatten them, "
            "as gymnasium.spaces.flatten and gymnasium.wrappers.FlattenObservation do"
        )
    return np.array(value)


def batch_array(batch: Any, name: str) -> NDArray[Any]:
    """The same for a batch. That of a Tuple space comes as a tuple of batches."""
    return np.stack(batch, axis=1) if isinstance(batch, tuple) else one_array(batch, name)
