"""Random streams of rows, and the defining sums to check the estimators against."""

from typing import NamedTuple

import numpy as np

METHODS = ["boyan", "uncorrected", "mixed"]


class Stream(NamedTuple):
    x: np.ndarray
    reward: np.ndarray
    next_x: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    def rows(self, start=None, stop=None):
        return Stream(*(part[start:stop] for part in self))

    def each(self):
        return zip(*self, strict=True)


def stream_of(states, rng, ends=0.0):
    """Rows that walk through `states`; a share `ends` is terminated, and as many truncated."""
    n = len(states) - 1
    terminated, truncated = rng.random((2, n)) < ends
    return Stream(states[:-1], rng.normal(size=n), states[1:].copy(), terminated, truncated)


def gaussian_stream(n, k, seed=0, ends=0.05, cuts=0.0):
    rng = np.random.default_rng(seed)
    stream = stream_of(rng.normal(size=(n + 1, k)), rng, ends)
    cut = rng.random(n) < cuts
    stream.next_x[cut] = rng.normal(size=(cut.sum(), k))
    return stream


def sparse_states(n, k, active, rng):
    states = np.zeros((n, k))
    np.put_along_axis(states, rng.integers(k, size=(n, active)), rng.random((n, active)), 1)
    return states


def interleaved(states, streams, rng, ends=0.0):
    """Rows from each of `states` to the next one in its stream, or from the last to itself."""
    following = np.arange(len(states))
    for stream in np.unique(streams):
        rows = np.flatnonzero(streams == stream)
        following[rows[:-1]] = rows[1:]
    terminated, truncated = rng.random((2, len(states))) < ends
    return Stream(states, rng.normal(size=len(states)), states[following], terminated, truncated)


def random_pieces(n, rng, longest=40):
    """(start, stop) pairs that cover n rows."""
    start = 0
    while start < n:
        stop = min(n, start + int(rng.integers(1, longest + 1)))
        yield start, stop
        start = stop


class Sums:
    """A and b, one row at a time, exactly as they are defined."""

    def __init__(self, k, *, gamma, lam=0.0, method="boyan", forgetting=1.0, n_outputs=None):
        self.gamma, self.lam, self.mu = gamma, lam, forgetting
        self.c = {"boyan": 0, "uncorrected": 1, "mixed": lam}[method]
        self.plain_A = np.zeros((k, k))
        self.b = np.zeros(k if n_outputs is None else (k, n_outputs))
        self.open = {}  # stream: (z, g, next_x, step)
        self.steps = 0

    def add(self, x, reward, next_x, terminated, truncated, gamma=None, rho=1.0, stream=0):
        z, g, expected, _ = self.open.pop(stream, (0, 0, None, 0))
        z = rho * (g * self.lam * z * np.array_equal(x, expected) + x)
        g = 0 if terminated else self.gamma if gamma is None else gamma
        self.plain_A = self.mu * self.plain_A + np.outer(z, x if terminated else x - g * next_x)
        self.b = self.mu * self.b + np.multiply.outer(z, reward)
        self.steps += 1
        if not (terminated or truncated):
            self.open[stream] = z, g, next_x, self.steps
        return self

    def add_all(self, rows):
        for row in rows.each():
            self.add(*row)
        return self

    @property
    def A(self):
        return self.plain_A + sum(
            self.mu ** (self.steps - step) * self.c * g * np.outer(z, next_x)
            for z, g, next_x, step in self.open.values()
        )

    def solve(self, ridge=0.0, initial=0.0):
        R = np.diag(np.broadcast_to(ridge, len(self.b)).astype(float))
        return np.linalg.solve(self.A + R, self.b + R @ np.broadcast_to(initial, self.b.shape))
