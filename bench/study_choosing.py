"""The tables of docs/choosing.md: what the method, λ and ridge do to the error."""

import functools
from collections.abc import Callable

import numpy as np

import harness
from lstd import mrp
from lstd._types import Floats
from lstd.experiments import sweep

N_STATES, GAMMA, NOISE, N_DRAWS = 30, 0.95, 0.5, 12
LAMS, RIDGES = (0.0, 0.5, 0.9, 1.0), (0.001, 0.1, 1.0, 10.0)
# Among 100 windows of 100 rows each.
PERIODS = {"1–100": slice(0, 1), "901–1,000": slice(9, 10), "9,001–10,000": slice(90, 100)}

Problem = tuple[mrp.MRP, Floats]


def tabular(rng: np.random.Generator, mean_reward: float) -> Problem:
    drawn = mrp.random(N_STATES, 5, seed=rng)
    centred = drawn.rewards - drawn.stationary() @ drawn.expected_rewards
    return mrp.MRP(drawn.transitions, centred + mean_reward, noise=NOISE), np.eye(N_STATES)


def coarse(rng: np.random.Generator) -> Problem:
    features = np.column_stack([np.ones(N_STATES), mrp.random_features(N_STATES, seed=rng)])
    return tabular(rng, mean_reward=0.0)[0], features


def ring(rng: np.random.Generator) -> Problem:
    """Mostly forwards round a ring, seen only as one of five arcs."""
    states = np.eye(N_STATES)
    rewards = np.sin(2 * np.pi * (np.arange(N_STATES) / N_STATES + rng.random()))
    process = mrp.MRP(0.1 * states + 0.9 * np.roll(states, 1, axis=1), rewards, noise=NOISE)
    return process, np.eye(5).repeat(N_STATES // 5, axis=0)


PROBLEMS: dict[str, Callable[[np.random.Generator], Problem]] = {
    "tabular, mean 1": functools.partial(tabular, mean_reward=1.0),
    "tabular, mean 0": functools.partial(tabular, mean_reward=0.0),
    "coarse, mean 0": coarse,
    "ring": ring,
}


def curves(name: str) -> Floats:
    """Axes (method, λ, ridge, window): medians over the draws of the problem."""
    grid = {"gamma": GAMMA, "lams": LAMS, "ridges": RIDGES, "n_steps": 10_000, "n_runs": 30}
    rngs = map(np.random.default_rng, range(N_DRAWS))
    return np.median([sweep(*PROBLEMS[name](rng), seed=rng, **grid).curves for rng in rngs], axis=0)


def main() -> None:
    results = {name: curves(name) for name in PROBLEMS}
    every, (early, middle, late) = slice(None), PERIODS
    # Each table varies one axis of (method, λ, ridge), from Boyan's at λ = 0.5 and ridge 0.1.
    tables = [
        (["Boyan's", "Uncorrected", "Mixed"], (every, 1, 1), (early, middle)),
        ([f"λ = {lam:g}" for lam in LAMS], (0, every, 1), (late,)),
        ([f"ridge {ridge:g}" for ridge in RIDGES], (0, 1, every), (early, late)),
    ]
    for header, cells, periods in tables:
        rows = []
        for name, errors in results.items():
            for period in periods:
                means = errors[cells][:, PERIODS[period]].mean(axis=1)
                rows.append([name, period, *(f"{float(f'{mean:.2g}'):g}" for mean in means)])
        print(harness.table(["Problem", "Rows", *header], rows), end="\n\n")


if __name__ == "__main__":
    main()
