"""One draw of Osogami's Figure 1 by `lstd.experiments.sweep`, against numba on the same cores."""

import harness  # isort: skip

import numba
import numpy as np
from numpy.typing import NDArray

from lstd import mrp
from lstd._types import Floats
from lstd.experiments import RelativeError, osogami, run_seeds, sweep

N_RUNS = 50
GAMMA = osogami.GAMMA
States = NDArray[np.int64]


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def add_outer(P: Floats, u: Floats, v: Floats, column: Floats, row: Floats) -> None:
    """P <- (P⁻¹ + u vᵀ)⁻¹"""
    k, denominator = len(u), 1.0
    for i in range(k):
        across = down = 0.0
        for j in range(k):
            across += P[i, j] * u[j]
            down += v[j] * P[j, i]
        column[i], row[i] = across, down
        denominator += v[i] * across
    for i in range(k):
        gain = column[i] / denominator
        for j in range(k):
            P[i, j] -= gain * row[j]


@numba.njit(fastmath=True, error_model="numpy", parallel=True)
def cell_by_cell(
    features: Floats,
    factor: Floats,
    target: Floats,
    states: States,
    rewards: Floats,
    lams: Floats,
    ridges: Floats,
) -> Floats:
    """Algorithm 1 for each method, setting and run. Errors have axes (run, method, setting)."""
    (n_runs, n_steps), k = rewards.shape, features.shape[1]
    errors = np.zeros((n_runs, 3, len(lams)))
    for run in numba.prange(n_runs):
        u, v, column, row, weights = np.zeros((5, k))
        for method, setting in np.ndindex(3, len(lams)):
            lam, total = lams[setting], 0.0
            c = (0.0, 1.0, lam)[method]
            P, z, b = np.eye(k) / ridges[setting], np.zeros(k), np.zeros(k)
            for t in range(n_steps):
                state, next_state = states[run, t], states[run, t + 1]
                for i in range(k):
                    u[i] = features[state, i] + (lam - c) * GAMMA * z[i]
                    z[i] = features[state, i] + lam * GAMMA * z[i]
                    b[i] += z[i] * rewards[run, t]
                    v[i] = features[state, i] - (c == 0) * GAMMA * features[next_state, i]
                add_outer(P, u, v, column, row)
                if 0 < c < 1:
                    for i in range(k):
                        v[i] = (c - 1) * GAMMA * features[next_state, i]
                    add_outer(P, z, v, column, row)
                for i in range(k):
                    weight = 0.0
                    for j in range(k):
                        weight += P[i, j] * b[j]
                    weights[i] = weight
                for i in range(k):
                    miss = -target[i]
                    for j in range(i, k):
                        miss += factor[i, j] * weights[j]
                    total += miss * miss
            errors[run, method, setting] = total / n_steps
    return errors


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def combine(x: Floats, table: Floats, out: Floats) -> None:
    """out <- xᵀ table"""
    for s in range(len(out)):
        out[s] = 0.0
    for j in range(len(x)):
        if x[j] != 0:
            for s in range(len(out)):
                out[s] += x[j] * table[j, s]


@numba.njit(fastmath=True, error_model="numpy", parallel=True)
def side_by_side(
    features: Floats,
    factor: Floats,
    target: Floats,
    states: States,
    rewards: Floats,
    lams: Floats,
    ridges: Floats,
) -> Floats:
    """The library's own algorithm: one recursion for all methods, vectorised over settings."""
    (n_runs, n_steps), k, n = rewards.shape, features.shape[1], len(lams)
    errors = np.zeros((n_runs, 3, n))
    for run in numba.prange(n_runs):
        P, total = np.zeros((k, k, n)), np.zeros((3, n))
        weights, direction = np.zeros((k, n)), np.zeros((k, n))
        gain, row = np.zeros((k, n)), np.zeros((k, n))
        scale, value, reach = np.zeros(n), np.zeros(n), np.zeros(n)
        boyan, mixed = np.zeros(n), np.zeros(n)
        for i in range(k):
            P[i, i] = 1 / ridges
        for t in range(n_steps):
            x, next_x = features[states[run, t]], features[states[run, t + 1]]
            reward = rewards[run, t]
            combine(x, P.reshape(k, k * n), row.reshape(k * n))
            for i in range(k):
                combine(x, P[i], value)
                for s in range(n):
                    gain[i, s] = value[s] - GAMMA * (1 - lams[s]) * direction[i, s]
                    direction[i, s] = value[s] + GAMMA * lams[s] * direction[i, s]
            combine(x, gain, scale)
            combine(x, weights, value)
            combine(x, direction, reach)
            for s in range(n):
                scale[s] = 1 / (1 + scale[s])
            for i in range(k):
                for s in range(n):
                    gain[i, s] *= scale[s]
                    direction[i, s] -= gain[i, s] * reach[s]
                for s in range(n):
                    weights[i, s] += reward * direction[i, s] - gain[i, s] * value[s]
                for j in range(k):
                    for s in range(n):
                        P[i, j, s] -= gain[i, s] * row[j, s]
            combine(next_x, weights, value)
            combine(next_x, direction, reach)
            for s in range(n):
                boyan[s] = GAMMA * value[s] / (1 - GAMMA * reach[s])
                size = GAMMA * (1 - lams[s])
                mixed[s] = size * value[s] / (1 - size * reach[s])
            for i in range(k):
                combine(factor[i], weights, value)
                combine(factor[i], direction, reach)
                for s in range(n):
                    miss = value[s] - target[i]
                    total[0, s] += (miss + boyan[s] * reach[s]) ** 2
                    total[1, s] += miss**2
                    total[2, s] += (miss + mixed[s] * reach[s]) ** 2
        errors[run] = total / n_steps
    return errors


def draw(kind: str) -> list[tuple[mrp.MRP, Floats, int]]:
    return [
        (mrp.random(n, branching, noise, seed=0), osogami.FEATURES[kind](n, 0), n_steps)
        for n, branching, noise, n_steps in osogami.PROCESSES.values()
    ]


def by_lstd(problems: list[tuple[mrp.MRP, Floats, int]]) -> Floats:
    grid = {"gamma": GAMMA, "lams": osogami.LAMS, "ridges": osogami.RIDGES, "n_runs": N_RUNS}
    return np.ravel(
        [
            sweep(process, features, n_steps=n_steps, n_points=1, seed=0, **grid).mse
            for process, features, n_steps in problems
        ]
    )


def numba_arguments(process: mrp.MRP, features: Floats, n_steps: int) -> tuple[NDArray, ...]:
    metric = RelativeError(process, features, GAMMA)
    samples = [process.sample(n_steps, seed) for seed in run_seeds(0, N_RUNS)]
    states = np.array([np.append(sample.state, sample.next_state[-1]) for sample in samples])
    rewards = np.array([sample.reward for sample in samples])
    lams, ridges = np.meshgrid(osogami.LAMS, osogami.RIDGES, indexing="ij")
    factor = np.ascontiguousarray(metric.factor)
    return features, factor, metric.target, states, rewards, lams.ravel(), ridges.ravel()


def report() -> str:
    problems = draw("non-binary")
    arguments = [numba_arguments(*problem) for problem in problems]
    seconds, answers = harness.race(
        {
            "lstd": lambda: by_lstd(problems),
            "Algorithm 1 for each cell": lambda: np.ravel(
                [cell_by_cell(*each).mean(axis=0) for each in arguments]
            ),
            "lstd's own algorithm": lambda: np.ravel(
                [side_by_side(*each).mean(axis=0) for each in arguments]
            ),
        }
    )
    ours, expected = seconds.pop("lstd"), answers.pop("lstd")
    rows = []
    for name, theirs in seconds.items():
        np.testing.assert_allclose(answers[name], expected, rtol=1e-3)
        rows.append([name, f"{theirs:.2f}", f"{ours:.2f}", "2×", harness.verdict(theirs / ours, 2)])
    others, _ = harness.race(
        {kind: lambda kind=kind: by_lstd(draw(kind)) for kind in ("binary", "tabular")}, rounds=1
    )
    return (
        "One draw of Osogami's Figure 1: 3 processes, 3 methods, 340 settings and 50 runs, with "
        "the error taken after every row. Both sides use every core, and numba has fastmath. Only "
        "lstd's time includes sampling and the exact values.\n\n"
        + harness.table(["Sweep in numba", "numba, s", "lstd, s", "Goal", "Result"], rows)
        + f"\n\nThe same takes {others['binary']:.2f} s with binary features and "
        f"{others['tabular']:.1f} s with tabular ones. `lstd reproduce osogami` does all three for "
        "each draw."
    )


if __name__ == "__main__":
    print(report())
