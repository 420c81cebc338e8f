"""How often the 95% intervals of `lstd.evaluate` hold the λ fixed point. Goal: 92 to 97%."""

import functools
import sys

import numpy as np

import harness
import lstd
from lstd import mrp
from lstd.features import OneHot, Tiles
from problems import Problem, frozen_lake, groups, ring


def problems() -> list[tuple[Problem, float | str]]:
    random, ending = mrp.random(30, 3, 1.0, seed=0), mrp.random(30, 3, 1.0, termination=0.1, seed=1)
    inexact = mrp.random_features(30, 5, seed=0)
    tiles = Tiles(0, 1, 40, 8).transform(np.linspace(0, 1, 400)).toarray()
    wide = mrp.MRP(
        np.full((400, 400), 0.9 / 400),
        np.sin(np.arange(400) / 30),
        exits=np.full(400, 0.1),
        noise=1.0,
        start=np.full(400, 1 / 400),
    )
    aggregated = Problem("Ring, aggregated, continuing", ring(30, 0.1), groups(30, 5), 0.95, 10000)
    return [
        (Problem("Random walk, tabular, episodic", mrp.random_walk(), np.eye(5), 1, 2000), 0),
        (Problem("The same, 12 episodes or so", mrp.random_walk(), np.eye(5), 1, 110), 0.8),
        (Problem("Boyan's chain, episodic", mrp.boyan_chain(), mrp.boyan_features(), 1, 1000), 0.8),
        (Problem("Random, inexact, episodic", ending, inexact, 0.95, 3000), 0.5),
        (Problem("Random, tabular, continuing", random, np.eye(30), 0.9, 5000), 0),
        (Problem("Random, tabular, 10-row time limit", random, np.eye(30), 0.9, 5000, 10), 0.8),
        (Problem("Random, inexact, continuing", random, inexact, 0.9, 5000), 0.9),
        (Problem("The same, γ = 0.99", random, inexact, 0.99, 5000), 1),
        (Problem("Ring, tabular, continuing", ring(30), np.eye(30), 0.95, 10000), 0.8),
        (aggregated, 0),
        (aggregated, 0.9),
        (
            aggregated,
            "auto",
        ),
        (Problem(f"{tiles.shape[1]} tiles, episodic", wide, tiles, 0.9, 5000), 0.5),
    ]


def trials(problem: Problem, lam: float | str, runs: int) -> np.ndarray:
    """The visits, error and interval's reach, for each run and each state that can occur."""
    process, states = problem.process, problem.states[problem.process.stationary() > 1e-12]
    fixed_point = functools.cache(functools.partial(process.fixed_point, problem.table))
    results = []
    for seed in range(runs):
        data = problem.sample(seed)
        low, high = (fit := problem.evaluate(data, lam=lam)).interval(states)
        target = problem.table[states] @ fixed_point(problem.gamma, fit.lam)
        visits = np.bincount(data.obs, minlength=process.n_states)[states]
        results.append([visits, abs(fit.predict(states) - target), (high - low) / 2])
    return np.concatenate(results, axis=1)


def summary(error: np.ndarray, reach: np.ndarray) -> list[str]:
    finite = np.isfinite(reach)
    covered = error[finite] <= reach[finite] + 1e-9
    return [f"{covered.mean():.1%}" if finite.any() else "", f"{1 - finite.mean():.1%}"]


def gaussian_visits(visits: int, runs: int) -> np.ndarray:
    """Twenty rare states, worth 0, with `visits` one-row episodes each among 1,000 of another."""
    results = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        obs = rng.permutation(np.append(np.repeat(np.arange(20), visits), np.full(1000, 20)))
        data = lstd.Transitions(obs, rng.normal(size=len(obs)), obs, terminated=True)
        fit = lstd.evaluate(data, OneHot(21), gamma=1, lam=0)
        low, high = fit.interval(np.arange(20))
        results.append([abs(fit.weights[:20]), (high - low) / 2])
    return np.concatenate(results, axis=1)


def study(runs: int) -> str:
    header = ["Finite intervals that cover", "Infinite"]
    usual = [
        [problem.name, f"{problem.rows:,}", lam, *summary(*trials(problem, lam, runs)[1:])]
        for problem, lam in problems()
    ]
    rare = [["Gaussian rewards", n, *summary(*gaussian_visits(n, runs))] for n in (1, 2, 3, 5, 20)]
    for problem in [
        Problem("Random, 100 states", mrp.random(100, 3, 1.0, seed=2), np.eye(100), 0.9, 1000),
        Problem("FrozenLake", frozen_lake(), np.eye(16), 0.95, 4000),
    ]:
        visits, error, reach = trials(problem, 0, runs)
        for least, most in (2, 3), (4, 9), (10, 29), (30, np.inf):
            chosen = (least <= visits) & (visits <= most)
            label = f"{least} to {most}" if most < np.inf else f"{least} or more"
            if chosen.sum() >= runs / 2:
                rare.append([problem.name, label, *summary(error[chosen], reach[chosen])])
    return "\n\n".join(
        [
            harness.table(["Problem", "Rows", "λ", *header], usual),
            harness.table(["Problem", "Visits to the state", *header], rare),
        ]
    )


if __name__ == "__main__":
    print(study(runs=int(sys.argv[1]) if sys.argv[1:] else 1000))
