"""How well a policy does in a Gymnasium environment."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lstd._checks import whole_number
from lstd._extras import require
from lstd._progress import progress
from lstd._types import Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Score:
    """The undiscounted return of each episode, and how many of them `max_steps` stopped."""

    returns: Floats
    unfinished: int

    @property
    def mean(self) -> float:
        return float(self.returns.mean())

    @property
    def standard_error(self) -> float:
        """Of the mean; infinite for one episode."""
        n = len(self.returns)
        return float(self.returns.std(ddof=1)) / math.sqrt(n) if n > 1 else math.inf

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        stopped = f", {self.unfinished} of them stopped by max_steps" if self.unfinished else ""
        return (
            f"<Score: {self.mean:.4g} ± {self.standard_error:.2g} "
            f"over {len(self.returns)} episodes{stopped}>"
        )


def score(
    env: Any,
    policy: Callable[[Any], Any],
    *,
    n_episodes: int = 20,
    seed: int | None = 0,
    max_steps: int = 10_000,
) -> Score:
    """Run `policy`, a function from one observation to an action, for `n_episodes` in `env`.

    Each episode is seeded afresh from `seed`, so that policies are compared on the same starts.
    `max_steps` ends an episode that the environment does not.
    """
    if not isinstance(env, require("gymnasium", "gym").Env):
        raise TypeError(f"env must be a single Gymnasium Env, not {env!r}")
    if not callable(policy):
        raise TypeError(f"policy must be a function, such as result.policy, not {policy!r}")
    n_episodes = whole_number(n_episodes, "n_episodes")
    max_steps = whole_number(max_steps, "max_steps")
    seed = None if seed is None else whole_number(seed, "seed", 0)
    seeds = np.random.SeedSequence(seed).generate_state(n_episodes).tolist()

    returns, unfinished = np.zeros(n_episodes), 0
    for episode in progress(range(n_episodes), "scoring"):
        obs, _ = env.reset(seed=seeds[episode])
        for _ in range(max_steps):
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            returns[episode] += reward
            if terminated or truncated:
                break
        else:
            unfinished += 1
    return Score(returns, unfinished)
