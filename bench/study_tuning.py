"""The error of "auto" settings, over that of the best fixed setting. Goal: at most 1.2.

The error is the root mean square over runs and states, weighted by their share of the rows. The
best fixed setting is picked with hindsight, from the true values.
"""

import itertools
import sys
from collections.abc import Sequence

import numpy as np

import harness
import lstd
from lstd import mrp
from problems import Problem, groups, ring

LAMBDAS = 0.0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 1.0
RIDGES = "minimal", 0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0


def fixed_problems() -> list[Problem]:
    boyan, large = (mrp.boyan_chain(), mrp.boyan_features()), mrp.random(100, 10, 0.1, seed=0)
    return [
        Problem("Boyan's chain", *boyan, 1, 200),
        Problem("Boyan's chain", *boyan, 1, 2000),
        Problem("Ring, aggregated", ring(30), groups(30, 5), 0.95, 1000),
        Problem("Ring, aggregated", ring(30), groups(30, 5), 0.95, 10000),
        Problem("Ring, aggregated, 10-row time limit", ring(30), groups(30, 10), 0.95, 5000, 10),
        Problem("Ring, tabular, 10-row time limit", ring(30), np.eye(30), 0.95, 5000, 10),
        Problem("One random process whose mean value is near 0", large, np.eye(100), 0.9, 1000),
    ]


def random_problems(seed: int) -> list[Problem]:
    small, large = mrp.random(10, 3, 0.1, seed=seed), mrp.random(100, 10, 0.1, seed=seed)
    noisy, noiseless = mrp.random(30, 3, 1.0, seed=seed), mrp.random(100, 3, seed=seed)
    binary, normal = mrp.binary_features(100), mrp.random_features(100, 5, seed=seed)
    return [
        Problem("Random, 10 states, tabular", small, np.eye(10), 0.9, 1000),
        Problem("Random, 30 states, tabular", noisy, np.eye(30), 0.95, 2000),
        Problem("Random, 100 states, tabular", large, np.eye(100), 0.9, 1000),
        Problem("Random, 100 states, 5 normal features", large, normal, 0.9, 2000),
        Problem("Random, 100 states, binary, γ = 0.99", noiseless, binary, 0.99, 1000),
    ]


def squared_errors(problem: Problem, seed: int) -> np.ndarray:
    """Those of automatic λ, of automatic λ and ridge, and then of each fixed setting."""
    data = problem.sample(seed)
    weights = [problem.evaluate(data, ridge=ridge).weights for ridge in ("minimal", "auto")]
    rows = problem.table[data.obs], data.reward, problem.table[data.next_obs]
    for lam in LAMBDAS:
        estimator = lstd.LSTD(problem.table.shape[1], gamma=problem.gamma, lam=lam)
        estimator.update(*rows, data.terminated, data.truncated)
        weights += [estimator.solve(ridge=ridge) for ridge in RIDGES]
    gaps = np.array(weights) @ problem.table.T - problem.process.values(problem.gamma)
    return gaps**2 @ problem.process.stationary()


def compare(runs: Sequence[Problem]) -> list[str]:
    """One row of the table."""
    errors = [squared_errors(problem, seed) for seed, problem in enumerate(runs, start=10_000)]
    auto_lam, auto_both, *fixed = np.sqrt(np.mean(errors, axis=0))
    plain = fixed[:: len(RIDGES)]
    best = "{}, {}".format(*list(itertools.product(LAMBDAS, RIDGES))[np.argmin(fixed)])
    ratios = max(plain) / min(plain), auto_lam / min(plain), auto_both / min(fixed)
    return [runs[0].name, f"{runs[0].rows:,}", best, *(f"{ratio:.2f}" for ratio in ratios)]


def study(runs: int) -> str:
    header = ["Problem", "Rows", "Best λ, ridge", "Worst λ", '`lam="auto"`', 'Both `"auto"`']
    redrawn = zip(*map(random_problems, range(runs)), strict=True)
    repeated = ([problem] * runs for problem in fixed_problems())
    return harness.table(header, map(compare, [*redrawn, *repeated]))


if __name__ == "__main__":
    print(study(runs=int(sys.argv[1]) if sys.argv[1:] else 200))
