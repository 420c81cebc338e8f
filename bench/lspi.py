"""`lstd.lspi` against policy iteration written with NumPy matrix products. Goal: 2×."""

import dataclasses
import functools

import harness  # isort: skip

import numpy as np

import lstd
from control_tasks import ACROBOT, CAR_BOUNDS, CARTPOLE, MOUNTAIN_CAR, Task

GOAL = 2


def numpy_lspi(
    task: Task, data: lstd.Transitions, iterations: int, incremental: bool
) -> np.ndarray:
    """The last weights. A is summed block by block, over all rows or over those that changed."""
    m, k = task.n_actions, task.features.n_features
    x = task.features.transform(data.obs)
    A, b = np.zeros((m, k, m, k)), np.zeros((m, k))
    groups = []
    for a in range(m):
        rows = np.flatnonzero(data.action == a)
        x_a = x.take(rows, axis=0)
        A[a, :, a] = x_a.T @ x_a + task.ridge * np.eye(k)
        b[a] = data.reward[rows] @ x_a
        live = ~data.terminated[rows]
        rows = rows[live]
        next_x = task.features.transform(data.next_obs.take(rows, axis=0))
        groups.append((x_a if live.all() else x_a[live], next_x, data.action[(rows + 1) % len(x)]))

    fixed, weights, previous = A.copy(), None, [None] * m
    for _ in range(iterations):
        if not incremental:
            A = fixed.copy()
        for a, (x_a, next_x, logged) in enumerate(groups):
            new = logged if weights is None else first_best(weights @ next_x.T)
            old, previous[a] = previous[a] if incremental else None, new
            # Rows with the same old and new action share one product.
            moved = np.arange(len(new)) if old is None else np.flatnonzero(old != new)
            kinds = new if old is None else old[moved] * m + new[moved]
            for kind in np.flatnonzero(np.bincount(kinds)):
                rows = moved[kinds == kind]
                product = task.gamma * (x_a.take(rows, axis=0).T @ next_x.take(rows, axis=0))
                A[a, :, kind % m] -= product
                if old is not None:
                    A[a, :, kind // m] += product
        weights = np.linalg.solve(A.reshape(m * k, m * k), b.ravel()).reshape(m, k)
    return weights


def first_best(q: np.ndarray) -> np.ndarray:
    """`q.argmax(axis=0)`, which NumPy does several times more slowly over a few long rows."""
    best, highest = np.zeros(q.shape[1], np.int8), q[0]
    for a in range(1, len(q)):
        np.maximum(best, (q[a] > highest) * np.int8(a), out=best)
        highest = np.maximum(highest, q[a])
    return best


def compare(task: Task) -> list[str]:
    data = task.sample(0)
    iterations = len(task.learn(data).history)
    baseline = functools.partial(numpy_lspi, task, data, iterations)
    times, weights = harness.race(
        {
            "lstd": lambda: task.learn(data).history[-1].policy.weights,
            "blocks": lambda: baseline(incremental=False),
            "changes": lambda: baseline(incremental=True),
        }
    )
    for name in ("blocks", "changes"):
        tolerance = 1e-6 * abs(weights[name]).max()
        np.testing.assert_allclose(weights["lstd"], weights[name], atol=tolerance)
    return [
        task.env_id,
        f"{len(data):,}",
        f"{task.n_actions} × {task.features.n_features}",
        str(iterations),
        f"{1e3 * times['lstd']:.1f}",
        *(
            f"{1e3 * times[name]:.1f}: {harness.verdict(times[name] / times['lstd'], GOAL)}"
            for name in ("blocks", "changes")
        ),
        f"{GOAL}×",
    ]


def report() -> str:
    wide = dataclasses.replace(MOUNTAIN_CAR, features=lstd.features.Fourier(*CAR_BOUNDS, 9))
    tasks = CARTPOLE, dataclasses.replace(CARTPOLE, gamma=0.99), MOUNTAIN_CAR, ACROBOT, wide
    header = "Task", "Rows", "Weights", "Iterations", "lstd", "NumPy, blocks", "NumPy, changes"
    return (
        "Milliseconds from `Transitions` to the last weights at λ = 0, which are checked to agree. "
        "Both NumPy versions use lstd's feature maps, multiply only the non-zero blocks, and are "
        "told when to stop. The second also skips the rows whose greedy action stayed. "
        "MushroomRL 1.10 is not timed: its LSPI does not import without OpenCV and PyTorch.\n\n"
    ) + harness.table([*header, "Goal"], map(compare, tasks))


if __name__ == "__main__":
    print(report())
