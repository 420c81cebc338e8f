"""Short calls, sparse rows and TD against numba loops."""

import functools

import harness  # isort: skip
import numpy as np
from scipy.sparse import csr_array

import alternatives as other
import lstd

SETTINGS = {"gamma": other.GAMMA, "ridge": other.RIDGE}


def sparse_rows(n, k, active):
    """One active feature in each of `active` groups, as in tile coding, but anywhere in them."""
    rng = np.random.default_rng(0)
    columns = rng.integers(k // active, size=(n + 1, active)) + np.arange(active) * (k // active)
    columns = columns.astype(np.int32)
    starts = np.arange(0, columns.size + 1, active, dtype=np.int32)
    states = csr_array((np.ones(columns.size), columns.ravel(), starts), shape=(n + 1, k))
    return columns, (states[:-1], rng.standard_normal(n), states[1:])


def line(label, n, goal, ours, rival, compare=lambda answer: answer, rounds=3):
    times, answers = harness.race({"ours": ours, "rival": rival}, rounds=rounds, seconds=0.05)
    np.testing.assert_allclose(compare(answers["ours"]), answers["rival"], rtol=1e-5, atol=1e-5)
    each = [harness.nanoseconds(time, n) for time in times.values()]
    return [label, *each, f"{goal}×", harness.verdict(times["rival"] / times["ours"], goal)]


def sparse_sums(k, active, lam):
    n = 100_000 if lam == 0 else 4096
    columns, rows = sparse_rows(n, k, active)

    def ours():
        est = lstd.LSTD(k, lam=lam, **SETTINGS)
        est.update(*rows)
        return est, est.b  # reading b completes the sums

    def rival():
        return other.numba_sparse_sums(columns[:-1], rows[1], columns[1:], k, lam)[0]

    label = f"sparse `update`, k = {k}, {active} active, λ = {lam}"
    return line(label, n, 2, ours, rival, lambda answer: answer[0].A.T)


def sparse_track(k, active):
    _, rows = sparse_rows(2**18 // k, k, active)
    dense = rows[0].toarray(), rows[1], rows[2].toarray()
    return line(
        f"sparse `track` against the dense loop, k = {k}, {active} active",
        len(rows[1]),
        3,
        lambda: lstd.LSTD(k, lam=other.LAM, **SETTINGS).track(*rows),
        lambda: other.numba_track(*dense),
    )


def chunks(k, size):
    rows = other.gaussian_rows(max(4 * k, min(10_000, 2**25 // k**2)) // size * size, k)
    calls = [[part[at : at + size] for part in rows] for at in range(0, len(rows[1]), size)]

    def ours():
        est = lstd.LSTD(k, lam=other.LAM, **SETTINGS)
        return [(est.update(x, reward, next_x), est.weights)[1] for x, reward, next_x in calls][-1]

    def rival():
        P, state = other.new_state(k)
        learn, w = other.numba_chunk, state[0]
        return [(learn(P, state, x, reward, next_x), w.copy())[1] for x, reward, next_x in calls][
            -1
        ]

    return line(f"`update` of {size} rows, then `weights`, k = {k}", len(rows[1]), 2, ours, rival)


def td(k):
    rows, step = other.gaussian_rows(min(50_000, 2**20 // k), k), 0.01 / k
    return line(
        f"`TD.track`, k = {k}",
        len(rows[1]),
        2 if k <= 32 else 1,
        lambda: lstd.TD(k, gamma=other.GAMMA, lam=other.LAM, step_size=step).track(*rows),
        functools.partial(other.numba_td, *rows, step),
    )


def report() -> str:
    shapes = [(512, 8), (512, 32), (2048, 16), (4096, 8), (4096, 32)]
    lines = [chunks(k, size) for k in (7, 45, 200) for size in (2, 10, 100)]
    lines += [sparse_sums(*shape, lam) for lam in (0, 0.8) for shape in shapes]
    lines += [sparse_track(512, 8), sparse_track(2048, 16)]
    lines += [td(k) for k in (4, 8, 13, 32, 64, 101, 512, 2048)]
    return (
        "The numba loop for sparse sums visits only active features, and takes for granted that "
        "they equal 1. No loop checks its input or looks for the ends of trajectories.\n\n"
        + harness.table(["work", "ns a row", "numba", "goal", "reached"], lines)
    )


if __name__ == "__main__":
    print(report())
