"""The feature maps' `transform`, against what a NumPy user would write. Goal: no slower."""

import functools
import itertools

import harness  # isort: skip

import numpy as np
from scipy import sparse

from lstd.features import RBF, Fourier, OneHot, Polynomial, Tiles

ROWS = 1, 100, 20_000


def grid(*sizes):
    return np.array(list(itertools.product(*map(range, sizes))), float)


def unit(obs):
    """From the box that every map here has, -1 to 3."""
    return (np.minimum(np.maximum(obs, -1.0), 3.0) + 1) / 4


def fourier(d, order):
    frequencies = np.pi * grid(*[order + 1] * d).T
    return lambda obs: np.cos(unit(obs) @ frequencies)


def polynomial(d, degree):
    terms = [
        (0,) * (degree - n) + term
        for n in range(degree + 1)
        for term in itertools.combinations_with_replacement(range(1, d + 1), n)
    ]
    first, *others = np.array(terms).T

    def transform(obs):
        factors = np.ones((len(obs), d + 1))
        factors[:, 1:] = 2 * unit(obs) - 1
        monomials = factors.take(first, axis=1)
        for columns in others:
            monomials *= factors.take(columns, axis=1)
        return monomials

    return transform


def rbf(d, count):
    centers = grid(*[count] * d)
    slopes, offsets = (count - 1) * centers.T, 0.5 * np.square(centers).sum(axis=1)

    def transform(obs):
        bumps = unit(obs) @ slopes  # the square of the observation cancels in the scaling
        bumps -= offsets
        np.exp(bumps, out=bumps)
        bumps /= bumps.sum(axis=1, keepdims=True)
        return bumps

    return transform


def ones_at(columns, k):
    starts = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (len(columns), k))


def tiles(d, count, tilings):
    shifts = np.outer(2 * np.arange(d) + 1, np.arange(tilings)) % tilings / tilings

    def transform(obs):
        columns = np.arange(tilings, dtype=np.int32)
        for position, shift in zip(count * unit(obs).T, shifts, strict=True):
            columns = columns * (count + 1) + (position[:, None] + shift).astype(np.int32)
        return ones_at(columns, tilings * (count + 1) ** d)

    return transform


def cases():
    """Each map, the same in NumPy, and observations."""
    rng = np.random.default_rng(0)
    for kind, plain, d, *settings in [
        (Fourier, fourier, 2, 3),
        (Fourier, fourier, 4, 2),
        (Polynomial, polynomial, 6, 2),
        (Polynomial, polynomial, 3, 7),
        (RBF, rbf, 2, 5),
        (RBF, rbf, 4, 3),
        (Tiles, tiles, 2, 6, 8),
    ]:
        obs = rng.uniform(-1.1, 3.1, (max(ROWS), d))
        yield kind([-1] * d, 3, *settings), plain(d, *settings), obs
    states = rng.integers(100, size=max(ROWS))
    yield OneHot(100), lambda obs: ones_at(obs.astype(np.int32)[:, None], 100), states


def compare(features, plain, obs):
    contenders = {"lstd": features.transform, "NumPy": plain}
    seconds, answers = harness.race(
        {name: functools.partial(run, obs) for name, run in contenders.items()}, seconds=0.02
    )
    assert abs(answers["lstd"] - answers["NumPy"]).max() < 1e-12
    return f"{1e6 * seconds['lstd']:,.1f}: {harness.verdict(seconds['NumPy'] / seconds['lstd'], 1)}"


def report() -> str:
    rows = [
        [
            f"{type(features).__name__}, {features.n_features} from {obs[0].size}",
            *(compare(features, plain, obs[:n]) for n in ROWS),
        ]
        for features, plain, obs in cases()
    ]
    return (
        "Microseconds for one `transform`, and the speed-up over NumPy that clips its input but "
        "does not check it. The goal is 1×.\n\n"
    ) + harness.table(["Map, features from dimensions", *(f"batch of {n:,}" for n in ROWS)], rows)


if __name__ == "__main__":
    print(report())
