"""How often the 95% intervals of `lstd fit` hold the exact value, when the log cuts episodes off.

Each log follows episodes of a random five-state process for at most a few rows.
"""

import harness  # isort: skip

import sys

import numpy as np

import lstd

GAMMA, N_STATES, LAMBDAS = 0.95, 5, (0.0, 0.8, "auto")
LOGS = [(400, 2), (60, 8), (1, 2000)]  # episodes, and the most rows of each


def make_log(rng, P, rewards, exits, n_episodes, n_rows):
    log = {"episode": [], "state": [], "reward": [], "done": []}
    for episode in range(n_episodes):
        state = rng.integers(N_STATES)
        for _ in range(n_rows):
            done = rng.random() < exits[state]
            row = episode, state, rewards[state] + 0.5 * rng.normal(), done
            for column, cell in zip(log.values(), row, strict=True):
                column.append(cell)
            if done:
                break
            state = rng.choice(N_STATES, p=P[state])
    # The same states as feature columns, for the other way to fit.
    return log | {f"is{s}": np.equal(log["state"], s) for s in range(1, N_STATES)}


def coverage(n_episodes, n_rows, n_logs):
    rng, hits = np.random.default_rng(0), []
    states = {f"is{s}": np.arange(N_STATES) == s for s in range(1, N_STATES)}
    kinds = {"state": "state"}, {"features": list(states)}
    for trial in range(n_logs):
        P = rng.dirichlet(np.ones(N_STATES), N_STATES)
        rewards = 2 * rng.normal(size=N_STATES)
        exits = rng.uniform(0.02, 0.3, N_STATES) * (n_episodes > 1)
        exact = np.linalg.solve(np.eye(N_STATES) - GAMMA * (1 - exits)[:, None] * P, rewards)
        table = make_log(rng, P, rewards, exits, n_episodes, n_rows)
        columns = {"reward": "reward", "episode": "episode", "terminated": "done"}
        with lstd.tables.read(table, **columns, **kinds[trial % 2]) as log:
            models = [log.fit(gamma=GAMMA, lam=lam) for lam in LAMBDAS]
        x = (
            np.column_stack([np.ones(N_STATES), *states.values()])
            if trial % 2
            else np.arange(N_STATES)
        )
        bounds = [model.evaluation.interval(x) for model in models]
        hits.append([(low <= exact) & (exact <= high) for low, high in bounds])
    return np.mean(hits, axis=(0, 2))


if __name__ == "__main__":
    n_logs = int(sys.argv[1]) if sys.argv[1:] else 300
    rows = [(*shape, *(f"{c:.1%}" for c in coverage(*shape, n_logs))) for shape in LOGS]
    print(harness.table(["episodes", "rows, at most", *(f"λ = {lam}" for lam in LAMBDAS)], rows))
