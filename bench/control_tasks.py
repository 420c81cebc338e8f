"""The control tasks that the speed benchmark and the score study share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

import lstd
from lstd.features import Fourier, Polynomial


@dataclasses.dataclass(frozen=True)
class Task:
    env_id: str
    sample: Callable[[int], lstd.Transitions]  # from a seed
    features: Any
    n_actions: int
    gamma: float
    ridge: float = 1.0

    def learn(self, data: lstd.Transitions, **options: Any) -> Any:
        settings = {"n_actions": self.n_actions, "gamma": self.gamma, "ridge": self.ridge}
        return lstd.lspi(data, self.features, **settings, **options)


@functools.cache
def random_play(env_id: str, n_steps: int, repeat: float, seed: int) -> lstd.Transitions:
    return lstd.collect(gymnasium.make(env_id), n_steps=n_steps, seed=seed, repeat=repeat)


@functools.cache
def car_steps(seed: int, n_steps: int = 20_000) -> lstd.Transitions:
    """Single steps of MountainCar, from uniform states."""
    car, rng = gymnasium.make("MountainCar-v0").unwrapped, np.random.default_rng(seed)
    obs = rng.uniform(car.low, car.high, (n_steps, 2))
    action = rng.integers(3, size=n_steps)
    outcomes = []
    for car.state, push in zip(obs, action, strict=True):
        outcomes.append(car.step(push)[:3])
    next_obs, reward, terminated = map(np.array, zip(*outcomes, strict=True))
    return lstd.Transitions(obs, reward, next_obs, terminated, action=action)


def chain_steps(seed: int, n_steps: int = 5000) -> lstd.Transitions:
    """Uniform samples of the chain walk: 1 move in 10 goes the wrong way, and both ends pay 1."""
    rng = np.random.default_rng(seed)
    state, action = rng.integers(20, size=n_steps), rng.integers(2, size=n_steps)
    move = (2 * action - 1) * np.where(rng.random(n_steps) < 0.9, 1, -1)
    return lstd.Transitions(state, state % 19 == 0, (state + move).clip(0, 19), action=action)


def _bounds(env_id: str) -> tuple[Any, Any]:
    space = gymnasium.make(env_id).observation_space
    return space.low, space.high


CART_HIGH = np.array([2.4, 3, 0.21, 3.5])
CAR_BOUNDS = _bounds("MountainCar-v0")

CHAIN = Task("Chain walk", chain_steps, Polynomial(0, 19, 4), 2, 0.9, 1e-6)
CARTPOLE = Task(
    "CartPole-v1",
    functools.partial(random_play, "CartPole-v1", 20_000, 0.0),
    Fourier(-CART_HIGH, CART_HIGH, 1),
    2,
    0.95,
)
MOUNTAIN_CAR = Task("MountainCar-v0", car_steps, Fourier(*CAR_BOUNDS, 3), 3, 0.99)
ACROBOT = Task(
    "Acrobot-v1",
    functools.partial(random_play, "Acrobot-v1", 50_000, 0.8),
    Polynomial(*_bounds("Acrobot-v1"), 2),
    3,
    0.99,
)
