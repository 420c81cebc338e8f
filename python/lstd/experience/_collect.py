"""Running a policy in a Gymnasium environment."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lstd._checks import fraction, whole_number
from lstd._extras import require
from lstd._progress import progress
from lstd.experience._transitions import Transitions
from lstd.experience.steps import VectorSteps, batch_array, one_array

Policy = Callable[[Any], Any]


def collect(
    env: Any,
    policy: Policy | None = None,
    *,
    n_steps: int,
    seed: int | None = None,
    repeat: float = 0.0,
) -> Transitions:
    """Reset `env`, and record `n_steps` transitions in all.

    Args:
        env: a Gymnasium `Env`, or a `VectorEnv` in any autoreset mode. The rows of a `VectorEnv`
            come out one environment after another.
        policy: from an observation to an action, or for a `VectorEnv` from the batch of
            observations to the batch of actions. `None` acts at random.
        seed: seeds the environment and the random actions.
        repeat: the probability that a random action is the episode's previous one again. Long
            pushes reach states that dithering does not.
    """
    gymnasium = require("gymnasium", "gym")
    if not isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv):
        raise TypeError(f"env must be a Gymnasium Env or VectorEnv, not {env!r}")
    n_steps = whole_number(n_steps, "n_steps")
    seed = None if seed is None else whole_number(seed, "seed", 0)
    repeat = fraction(repeat, "repeat")
    if repeat and policy is not None:
        raise ValueError("repeat applies to random actions, so it needs policy=None")

    # A child of the seed, or the actions would be drawn from the environment's own numbers.
    rng = np.random.default_rng(np.random.SeedSequence(seed).spawn(1)[0])
    if policy is None:
        space = copy.deepcopy(env.action_space)
        space.seed(int(rng.integers(2**31)))
        policy = lambda _: space.sample()  # noqa: E731

    if isinstance(env, gymnasium.Env):
        rows = itertools.islice(_run_one(env, policy, seed, repeat, rng), n_steps)
        columns = list(map(np.array, zip(*progress(rows, "collecting", n_steps), strict=True)))
        return _transitions(columns, np.zeros(n_steps, np.intp))
    batches = _first_rows(_run_vector(env, policy, seed, repeat, rng), n_steps)
    steps = progress(batches, "collecting", math.ceil(n_steps / env.num_envs))
    *columns, stream = map(np.concatenate, zip(*steps, strict=True))
    return _transitions(columns, stream)


def _transitions(columns: list[NDArray[Any]], stream: NDArray[np.intp]) -> Transitions:
    """The rows of one environment after another, with the last of each truncated."""
    order = np.argsort(stream, kind="stable")
    obs, reward, next_obs, terminated, truncated, action = (column[order] for column in columns)
    last_of_stream = np.diff(stream[order], append=-1) != 0
    truncated[last_of_stream & (terminated == 0)] = True
    return Transitions(obs, reward, next_obs, terminated, truncated, action)


def _first_rows(batches: Iterator[tuple[Any, ...]], n_rows: int) -> Iterator[list[Any]]:
    while n_rows > 0:
        columns = [column[:n_rows] for column in next(batches)]
        n_rows -= len(columns[0])
        yield columns


def _run_one(
    env: Any, policy: Policy, seed: int | None, repeat: float, rng: np.random.Generator
) -> Iterator[tuple[Any, ...]]:
    """Rows, without end."""
    while True:
        obs, _ = env.reset(seed=seed)
        before, seed, action = one_array(obs, "observations"), None, policy(obs)
        while True:
            taken = one_array(action, "actions")
            obs, reward, terminated, truncated, _ = env.step(action)
            after = one_array(obs, "observations")
            yield before, reward, after, terminated, truncated, taken
            if terminated or truncated:
                break
            before = after
            if not (repeat and rng.random() < repeat):
                action = policy(obs)


def _run_vector(
    env: Any, policy: Policy, seed: int | None, repeat: float, rng: np.random.Generator
) -> Iterator[tuple[Any, ...]]:
    """The columns of each step's rows, and last the environment that made each row."""
    steps = VectorSteps(env)
    obs, _ = env.reset(seed=seed)
    steps.reset(obs)
    previous, repeating = np.empty(0), np.empty(0, np.intp)
    while True:
        action = policy(obs)
        taken = batch_array(action, "actions")
        if taken.shape[:1] != (env.num_envs,):
            raise ValueError(
                f"the policy returned shape {taken.shape}, but for a VectorEnv it gets the batch "
                f"of observations and must return {env.num_envs} actions"
            )
        if repeating.size:
            taken[repeating] = previous[repeating]
            action = tuple(taken.swapaxes(0, 1)) if isinstance(action, tuple) else taken.copy()
        obs, *outcome = env.step(action)
        rows = steps.step(obs, *outcome)
        yield *rows[:-1], taken[rows.stream], rows.stream
        ended = rows.terminated | rows.truncated
        going_on = rows.stream[~ended]
        previous, repeating = taken, going_on[rng.random(len(going_on)) < repeat]
        if steps.mode == "Disabled" and ended.any():
            obs, _ = env.reset(options={"reset_mask": ended})
            steps.reset(obs, ended)
