"""Gymnasium wrappers that feed an estimator while an agent runs."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lstd._extras import require
from lstd.experience.steps import VectorSteps, one_array

if TYPE_CHECKING:
    import gymnasium
else:
    gymnasium = require("gymnasium", "gym")


class LearnValues(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Passes every transition of `env` to `estimator.update`, and changes nothing else.

    Wrappers that share an estimator each need their own `stream`.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], estimator: Any, stream: int = 0) -> None:
        if isinstance(env, gymnasium.vector.VectorEnv):
            raise TypeError("env is a VectorEnv: wrap it in VectorLearnValues")
        super().__init__(env)
        self.estimator, self._stream = estimator, stream

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(seed=seed, options=options)
        self.estimator.end(self._stream)
        self._obs = one_array(obs, "observations")
        return obs, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, _ = outcome = self.env.step(action)
        before, self._obs = self._obs, one_array(obs, "observations")
        self.estimator.update(before, reward, self._obs, terminated, truncated, stream=self._stream)
        return outcome


class VectorLearnValues(gymnasium.vector.VectorWrapper):  # type: ignore[type-arg, unused-ignore]
    """The same for a `VectorEnv` in any autoreset mode. Environment i is stream i."""

    def __init__(self, env: Any, estimator: Any) -> None:
        super().__init__(env)
        self.estimator, self._steps = estimator, VectorSteps(env)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        # Read before the reset, which removes it.
        mask = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        obs, info = self.env.reset(seed=seed, options=options)
        for stream in np.flatnonzero(mask).tolist():
            self.estimator.end(stream)
        self._steps.reset(obs, mask)
        return obs, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        outcome = self.env.step(actions)
        *rows, stream = self._steps.step(*outcome)
        if len(stream):
            self.estimator.update(*rows, stream=stream)
        return outcome
