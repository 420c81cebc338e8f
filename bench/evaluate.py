"""`lstd.evaluate` at a fixed λ, intervals included, against a careful NumPy version."""

import functools
import itertools
import tracemalloc

import harness  # isort: skip

import numpy as np
from scipy import signal, sparse, special

import lstd
from lstd.evaluation.blocks import block_starts
from lstd.features import Fourier, OneHot, Tiles

ROWS, GAMMA, LAM, TIME_LIMIT = 1_000_000, 0.95, 0.8, 100


def wandering(rows):
    """Episodes of a point that wanders in the unit square, as the arguments of `Transitions`."""
    rng = np.random.default_rng(0)
    path = abs((rng.normal(0, 0.1, (rows + 1, 2)).cumsum(axis=0) + 1) % 2 - 1)
    reward = np.sin(5 * path[:-1, 0]) + path[:-1, 1] + rng.normal(size=rows)
    return path, reward, rng.random(rows) < 0.01, np.arange(1, rows + 1) % TIME_LIMIT == 0


def traces_by_filter(x, starts):
    """One linear filter, less what each episode inherits from the one before."""
    z = signal.lfilter([1], [1, -GAMMA * LAM], x, axis=0)
    lengths = np.diff(starts, append=len(x))
    inherited = np.repeat(z[starts - 1] * (starts > 0)[:, None], lengths, axis=0)
    age = np.arange(len(x)) - np.repeat(starts, lengths)
    inherited *= ((GAMMA * LAM) ** np.arange(1, TIME_LIMIT + 1))[age, None]
    z -= inherited
    return z


def traces_by_step(x, starts):
    """All episodes advance together, the longest first."""
    z, lengths = x.copy(), np.diff(starts, append=len(x))
    order = np.argsort(-lengths)
    rows, trace = starts[order], x[starts[order]]
    for running in np.searchsorted(-lengths[order], -np.arange(1, lengths.max())):
        rows, trace = rows[:running] + 1, trace[:running]
        trace *= GAMMA * LAM
        trace += x.take(rows, axis=0)
        z[rows] = trace
    return z


def with_numpy(columns, features, queries, traces):
    """One pass, which keeps A and b for each block and maps each observation once."""
    obs, reward, next_obs, terminated, truncated = columns
    ends, k = terminated | truncated, features(queries).shape[1]
    edges, bounds = np.append(0, np.flatnonzero(ends) + 1), block_starts(ends)
    A, b = np.zeros((len(bounds) - 1, k, k)), np.zeros((len(bounds) - 1, k))
    for block, (first, last) in enumerate(itertools.pairwise(bounds)):
        cuts = edges[np.searchsorted(edges, np.r_[first : last : max(4096, 2**19 // k), last])]
        for start, stop in itertools.pairwise(np.unique(cuts)):
            x, cut = (
                features(obs[start:stop]),
                np.flatnonzero(truncated[start:stop] & ~terminated[start:stop]),
            )
            starts = edges[np.searchsorted(edges, start) : np.searchsorted(edges, stop)] - start
            z = traces(x.toarray() if sparse.issparse(x) else x, starts)
            b[block] += reward[start:stop] @ z
            going_on = GAMMA * ~ends[start:stop, None]
            if sparse.issparse(x):
                A[block] += ((x - sparse.diags(going_on[:-1, 0], 1) @ x).T @ z).T
            else:
                d = np.empty_like(x)
                np.multiply(x[1:], -going_on[:-1], out=d[:-1])
                d[-1] = 0
                d += x
                A[block] += z.T @ d
            A[block] -= GAMMA * (features(next_obs[start + cut]).T @ z[cut]).T
    whole = A.sum(axis=0)
    inverse = np.linalg.inv(whole + 1e-9 * np.diag(whole.diagonal() + 1))  # tiles are dependent
    weights, x, n = inverse @ b.sum(axis=0), features(queries), len(b)
    errors = x @ (inverse @ (b - A @ weights).T)
    reach = special.stdtrit(n - 1, 0.975) * np.sqrt(n / (n - 1) * np.square(errors).sum(axis=1))
    return x @ weights, reach


def with_lstd(data, features, queries):
    fit = lstd.evaluate(data, features, gamma=GAMMA, lam=LAM)
    low, high = fit.interval(queries)
    return fit.predict(queries), (high - low) / 2


def cosines(order):
    frequencies = np.pi * np.array(list(itertools.product(range(order + 1), repeat=2))).T
    return lambda obs: np.cos(obs @ frequencies)


def cases(path):
    """A name, the observations, and the features for lstd and for NumPy."""
    for k in 8, 32:
        yield f"{k} given", cosines(5)(path)[:, :k].copy(), k, lambda obs: obs
    for order in 3, 7:
        yield f"{(order + 1) ** 2} Fourier", path, Fourier([0, 0], [1, 1], order), cosines(order)
    states = (path * 10).astype(int).clip(0, 9) @ [10, 1]
    yield "100 one-hot", states, OneHot(100), OneHot(100).transform
    tiles = Tiles([0, 0], [1, 1], 6, 8)
    yield f"{tiles.n_features} tiles", path, tiles, tiles.transform


def peak_megabytes(columns, features):
    data = lstd.Transitions(*columns)
    tracemalloc.start()
    lstd.evaluate(data, features, gamma=GAMMA, lam=LAM)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report() -> str:
    path, reward, *flags = wandering(ROWS)
    rows = []
    for name, obs, features, numpy_features in cases(path):
        columns, queries = (obs[:-1].copy(), reward, obs[1:].copy(), *flags), obs[:: ROWS // 100]
        data = lstd.Transitions(*columns)
        contenders = {"lstd": functools.partial(with_lstd, data, features, queries)} | {
            traces.__name__: functools.partial(with_numpy, columns, numpy_features, queries, traces)
            for traces in (traces_by_filter, traces_by_step)
        }
        seconds, answers = harness.race(contenders, rounds=2)
        ours, (values, reach) = seconds.pop("lstd"), answers.pop("lstd")
        for their_values, their_reach in answers.values():
            np.testing.assert_allclose(values, their_values, atol=1e-4)
            np.testing.assert_allclose(reach, their_reach, rtol=0.15)  # lstd refines the quantile
        theirs = min(seconds.values())
        peaks = [peak_megabytes([c[:n] for c in columns], features) for n in (ROWS // 2, ROWS)]
        memory = "{:.0f}, {:.0f}".format(*peaks)
        times = f"{1e3 * theirs:.0f}", f"{1e3 * ours:.0f}"
        rows.append([name, *times, "2×", harness.verdict(theirs / ours, 2), memory])
    header = ["Features", "NumPy, ms", "lstd, ms", "Goal", "Result", "MB at 0.5 and 1 million rows"]
    return (
        f"Values and intervals at λ = {LAM} from a million rows in episodes of up to {TIME_LIMIT}. "
        "Both start from checked arrays with known episode ends. The NumPy version makes one "
        "chunked pass, with the faster of two ways to form traces, and leaves out the fit to the "
        "returns and the care for rare states. Memory is the peak of the NumPy arrays that "
        "`evaluate` allocates.\n\n" + harness.table(header, rows)
    )


if __name__ == "__main__":
    print(report())
