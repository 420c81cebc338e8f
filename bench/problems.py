"""Processes with exact answers, for the studies of `lstd.evaluate`."""

import dataclasses

import gymnasium
import numpy as np

import lstd
from lstd import mrp


@dataclasses.dataclass(frozen=True)
class Problem:
    name: str
    process: mrp.MRP
    table: np.ndarray  # a row of features for each state
    gamma: float
    rows: int
    time_limit: int | None = None

    def sample(self, seed: int) -> lstd.Transitions:
        return lstd.Transitions(*self.process.sample(self.rows, seed, time_limit=self.time_limit))

    def evaluate(self, data: lstd.Transitions, **settings) -> lstd.Evaluation:
        return lstd.evaluate(data, self.table.__getitem__, gamma=self.gamma, **settings)

    @property
    def states(self) -> np.ndarray:
        return np.arange(self.process.n_states)


def ring(n: int, noise: float = 1.0) -> mrp.MRP:
    """A slowly mixing walk that drifts round a ring, with a smoothly varying reward."""
    stay = np.eye(n)
    moves = 0.45 * np.roll(stay, 1, axis=1) + 0.25 * np.roll(stay, -1, axis=1) + 0.3 * stay
    angles = 2 * np.pi * np.arange(n) / n
    return mrp.MRP(moves, np.sin(angles) + np.cos(3 * angles), noise=noise, start=np.full(n, 1 / n))


def groups(n: int, k: int) -> np.ndarray:
    """Features that cannot tell apart the states within each of k runs."""
    return np.eye(k)[np.arange(n) * k // n]


def frozen_lake() -> mrp.MRP:
    """Random play on FrozenLake-v1. Holes and the goal are exits."""
    moves, exits, goals = np.zeros((16, 16)), np.zeros(16), np.zeros(16)
    for state, actions in gymnasium.make("FrozenLake-v1").unwrapped.P.items():
        for outcomes in actions.values():
            for chance, next_state, reward, terminated in outcomes:
                if reward:
                    goals[state] += chance / 4
                elif terminated:
                    exits[state] += chance / 4
                else:
                    moves[state, next_state] += chance / 4
    # A process has one exit reward for each state, which suffices: no hole adjoins state 14.
    return mrp.MRP(moves, np.zeros(16), exits=exits + goals, exit_rewards=goals > 0)
