"""Finite Markov reward processes: problems whose exact answers are known.

>>> process = random_walk()
>>> process.values(gamma=1.0) * 6
array([1., 2., 3., 4., 5.])
>>> x, reward, next_x, terminated, truncated = process.sample(1000, seed=0).rows(np.eye(5))

Features are given as a table with one row for each state.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lstd._checks import LARGEST_INPUT, fraction, real_array, require_memory, whole_number
from lstd._native import core
from lstd._types import Flags, Floats

Seed: TypeAlias = "int | np.random.SeedSequence | np.random.Generator | None"
States: TypeAlias = NDArray[np.int64]

# Loose enough for probabilities that were rounded to float32.
_SUM_TOLERANCE = 1e-6
# LAPACK's threads spin for 0.1 s after a solve, and slow a sweep that follows. Up to this
# size SuperLU, which starts none, takes only milliseconds.
_SOLVED_WITHOUT_THREADS = 200


class Sample(NamedTuple):
    """Transitions in time order, laid out as the arguments of `LSTD.update`.

    The `next_state` of a terminated row means nothing, but is a valid index.
    """

    state: States
    reward: Floats
    next_state: States
    terminated: Flags
    truncated: Flags

    def rows(self, features: ArrayLike) -> tuple[Floats, Floats, Floats, Flags, Flags]:
        """The same transitions, with each state replaced by its row of `features`."""
        table = _finite(features, "features")
        x, next_x = table.take(self.state, axis=0), table.take(self.next_state, axis=0)
        return x, self.reward, next_x, self.terminated, self.truncated

    def chunks(self, size: int, start: int = 0, stop: int | None = None) -> Iterator["Sample"]:
        """The rows from `start` to `stop`, `size` at a time."""
        columns = [column[start:stop] for column in self]
        for first in range(0, len(columns[0]), size):
            yield Sample._make(column[first : first + size] for column in columns)


class MRP:
    """A Markov reward process on the states 0 … n − 1, continuing or episodic.

    Args:
        transitions: (n, n) probabilities of moving from the row's state to the column's.
        rewards: mean rewards, (n, n) for each move or (n,) for leaving each state.
        exits: (n,) probabilities that the episode terminates on leaving each state. Absorbing
            states are not listed: entering one is an exit. With its exit, each row sums to 1.
        exit_rewards: (n,) mean rewards of those exits. The default is `rewards` where that has
            one for each state, and otherwise 0.
        noise: standard deviation of the Gaussian noise added to every reward.
        start: the first state of each episode, or (n,) probabilities.
    """

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        *,
        exits: ArrayLike | None = None,
        exit_rewards: ArrayLike | None = None,
        noise: float = 0.0,
        start: ArrayLike = 0,
    ) -> None:
        moves = _finite(transitions, "transitions")
        if moves.ndim != 2 or moves.shape[0] != moves.shape[1] or not moves.size:
            raise ValueError(f"transitions must be a square matrix, not of shape {moves.shape}")
        n = self.n_states = len(moves)
        exits = np.zeros(n) if exits is None else _finite(exits, "exits", (n,))
        means = _finite(rewards, "rewards", (n, n), (n,))
        if exit_rewards is None:
            exit_rewards = means if means.ndim == 1 else np.zeros(n)
        exit_rewards = _finite(exit_rewards, "exit_rewards", (n,))
        self.noise = float(_finite(noise, "noise", ()))
        if self.noise < 0:
            raise ValueError(f"noise must be at least 0, not {noise}")
        if np.ndim(start) == 0:
            if whole_number(start, "start", least=0) >= n:
                raise ValueError(f"start must be a state below {n}, not {start!r}")
            start = np.arange(n) == start
        self.start = _distributions("start", _finite(start, "start", (n,)))

        # Column n of these two tables is the exit.
        self._outcomes = _distributions("transitions and exits", np.column_stack([moves, exits]))
        self._rewards = np.column_stack([np.broadcast_to(means.T, (n, n)).T, exit_rewards])
        for table in (self.start, self._outcomes, self._rewards):
            table.setflags(write=False)
        self.transitions, self.exits = self._outcomes[:, :n], self._outcomes[:, n]
        self.rewards, self.exit_rewards = self._rewards[:, :n], self._rewards[:, n]

    def __repr__(self) -> str:
        return f"<MRP: {self.n_states} states, {'episodic' if self.exits.any() else 'continuing'}>"

    @property
    def expected_rewards(self) -> Floats:
        """The mean reward on leaving each state."""
        return np.asarray((self._outcomes * self._rewards).sum(axis=1))

    def values(self, gamma: float) -> Floats:
        """The expected discounted return from each state: (I − γP)⁻¹ r."""
        return _solve(self._bellman_matrix(gamma), self.expected_rewards)

    def stationary(self) -> Floats:
        """The long-run share of rows that leave each state, with episodes run back to back.

        States that a run from `start` never sees, or leaves for good, get 0. If a run can end up
        in any of several closed sets of states, this is the mean over runs.
        """
        chain = self.transitions + np.outer(self.exits, self.start)
        closed_sets = _closed_sets(chain)
        transient = np.ones(self.n_states, dtype=bool)
        transient[np.concatenate(closed_sets)] = False
        staying = chain[np.ix_(transient, transient)]
        visits = _solve(np.eye(len(staying)) - staying.T, self.start[transient])
        entries = self.start + visits @ chain[transient]
        shares = np.zeros(self.n_states)
        for states in closed_sets:
            # π (I − P) = 0 and Σπ = 1 together are π (I − P + 11ᵀ) = 1ᵀ.
            balance = np.eye(len(states)) - chain[np.ix_(states, states)] + 1
            within = _solve(balance.T, np.ones(len(states)))
            shares[states] = entries[states].sum() * within
        return np.maximum(shares, 0.0)

    def fixed_point(self, features: ArrayLike, gamma: float, lam: float = 0.0) -> Floats:
        """The weights that every LSTD(λ) tends to, by Theorem 2 of Osogami (2020).

        They solve  Φᵀ D (I − λγP)⁻¹ ((I − γP) Φ w − r) = 0,  where D holds the stationary
        distribution. At λ = 1 that is the best fit to the true values. With dependent features
        the result is one of the many solutions, which agree on every state that has a share in D.
        """
        table = self.feature_table(features)
        bellman = self._bellman_matrix(gamma)
        root_shares = np.sqrt(self.stationary())[:, None]
        basis = _orthonormalizer(root_shares * table)
        decay = self._bellman_matrix(gamma * fraction(lam, "lam"))
        traces = _solve(decay.T, root_shares**2 * table @ basis).T
        A, b = traces @ bellman @ (table @ basis), traces @ self.expected_rewards
        return basis @ _solve(A, b)

    def sample(self, n_steps: int, seed: Seed = None, *, time_limit: int | None = None) -> Sample:
        """`n_steps` transitions from `start`, beginning a new episode whenever one ends.

        An episode that reaches `time_limit` rows is truncated. The last episode is left open.
        """
        n_steps = whole_number(n_steps, "n_steps", least=0)
        limit = n_steps + 1 if time_limit is None else whole_number(time_limit, "time_limit")
        require_memory(48 * n_steps, f"a sample of {n_steps:,} rows")
        rng = np.random.default_rng(seed)
        state, outcome, truncated = core.walk(self._cumulative, rng.random((n_steps, 2)), limit)
        reward = self._rewards[state, outcome]
        if self.noise:
            reward += rng.normal(0.0, self.noise, n_steps)
        terminated = outcome == self.n_states
        return Sample(state, reward, np.where(terminated, state, outcome), terminated, truncated)

    def feature_table(self, features: ArrayLike) -> Floats:
        """`features` as float64, checked to hold one finite row for each state."""
        table = _finite(features, "features")
        if table.ndim != 2 or len(table) != self.n_states or not table.size:
            raise ValueError(f"features must have shape ({self.n_states}, k), not {table.shape}")
        return table

    @functools.cached_property
    def _cumulative(self) -> Floats:
        """Each state's cumulative probabilities, and in the last row those of `start`."""
        sums = np.vstack([self._outcomes, np.append(self.start, 0.0)]).cumsum(axis=1)
        return np.asarray(sums / sums[:, -1:])

    def _bellman_matrix(self, gamma: float) -> Floats:
        if fraction(gamma, "gamma") == 1:
            for states in _closed_sets(self.transitions):
                if not self.exits[states].any():
                    raise ValueError(
                        f"gamma must be below 1, since no episode ends from state {states[0]}"
                    )
        return np.eye(self.n_states) - gamma * self.transitions


def random(
    n_states: int,
    branching: int | None = None,
    noise: float = 0.0,
    *,
    termination: float = 0.0,
    seed: Seed = None,
) -> MRP:
    """A random process of the kind that van Seijen et al. (2016) use. Runs start in state 0.

    Each state has `branching` successors (by default, all states), drawn without replacement.
    Their probabilities are the gaps between uniform cut points, and each move has a mean reward
    from N(0, 1). With `termination`, each row ends the episode, unrewarded, with that probability.
    """
    n = whole_number(n_states, "n_states")
    branching = n if branching is None else whole_number(branching, "branching")
    if branching > n:
        raise ValueError(f"branching must be at most n_states ({n}), not {branching}")
    require_memory(64 * n * n, f"a process of {n:,} states")
    rng = np.random.default_rng(seed)
    successors = rng.random((n, n)).argsort(axis=1)[:, :branching]
    gaps = np.diff(np.sort(rng.random((n, branching - 1))), prepend=0.0, append=1.0)
    transitions = np.zeros((n, n))
    np.put_along_axis(transitions, successors, gaps, axis=1)
    rewards = rng.standard_normal((n, n)) * (transitions > 0)
    exits = np.full(n, fraction(termination, "termination"))
    return MRP(transitions * (1 - termination), rewards, exits=exits, noise=noise)


def random_walk(n_states: int = 5) -> MRP:
    """Fair steps left or right from the middle, until an exit. The right exit pays 1.

    At γ = 1, state i is worth (i + 1) / (n + 1).
    """
    n = whole_number(n_states, "n_states", least=2)
    transitions = (np.eye(n, k=1) + np.eye(n, k=-1)) / 2
    return MRP(
        transitions,
        np.zeros(n),
        exits=1 - transitions.sum(axis=1),
        exit_rewards=np.arange(n) == n - 1,
        start=n // 2,
    )


def boyan_chain(n_states: int = 13) -> MRP:
    """Boyan's chain: from the top state, down one or two states at a cost of 3.

    State 1 steps to state 0 at a cost of 2, and state 0 exits. At γ = 1, state i is worth −2i,
    which `boyan_features` can represent exactly.
    """
    n = whole_number(n_states, "n_states", least=2)
    transitions = (np.eye(n, k=-1) + np.eye(n, k=-2)) / 2
    transitions[1, 0] = 1.0
    rewards = np.append([0.0, -2.0], np.full(n - 2, -3.0))
    return MRP(transitions, rewards, exits=np.arange(n) == 0, start=n - 1)


def boyan_features(n_states: int = 13, n_features: int = 4) -> Floats:
    """Linear interpolation between evenly spaced states, of which the first is the top state."""
    n = whole_number(n_states, "n_states", least=2)
    k = whole_number(n_features, "n_features", least=2)
    position = np.linspace(k - 1, 0, n)
    return np.asarray(np.maximum(0.0, 1 - np.abs(position[:, None] - np.arange(k))))


def binary_features(n_states: int) -> Floats:
    """The binary digits of 1 … n, each row scaled to unit length."""
    n = whole_number(n_states, "n_states")
    return _unit_rows((np.arange(1, n + 1)[:, None] >> np.arange(n.bit_length())) & 1)


def random_features(n_states: int, n_features: int = 5, *, seed: Seed = None) -> Floats:
    """Standard normal rows, scaled to unit length: the "non-binary" features of Osogami (2020)."""
    shape = whole_number(n_states, "n_states"), whole_number(n_features, "n_features")
    return _unit_rows(np.random.default_rng(seed).standard_normal(shape))


def _solve(matrix: Floats, right: Floats) -> Floats:
    from scipy.sparse import csc_array, linalg

    if 0 < len(matrix) <= _SOLVED_WITHOUT_THREADS:
        return np.asarray(linalg.splu(csc_array(matrix)).solve(right))
    return np.asarray(np.linalg.solve(matrix, right))


def _closed_sets(transitions: Floats) -> list[NDArray[np.intp]]:
    """The smallest sets of states that no move leaves."""
    from scipy.sparse.csgraph import connected_components

    count, labels = connected_components(transitions > 0, connection="strong")
    source, target = labels[np.array(np.nonzero(transitions))]
    closed = np.setdiff1d(np.arange(count), source[source != target])
    return [np.flatnonzero(labels == label) for label in closed]


def _orthonormalizer(matrix: Floats) -> Floats:
    """B such that `matrix @ B` is an orthonormal basis of the columns, whatever their units."""
    scales = np.abs(matrix).max(axis=0)
    scales[scales == 0] = 1.0
    _, sizes, directions = np.linalg.svd(matrix / scales, full_matrices=False)
    kept = sizes > sizes[0] * max(matrix.shape) * np.finfo(float).eps
    return np.asarray(directions[kept].T / sizes[kept] / scales[:, None])


def _unit_rows(table: ArrayLike) -> Floats:
    return np.asarray(table / np.linalg.norm(np.asarray(table), axis=1, keepdims=True))


def _distributions(name: str, table: Floats) -> Floats:
    """`table`, checked to hold a probability distribution along its last axis."""
    sums = table.sum(axis=-1, keepdims=True)
    for row, probabilities in enumerate(np.atleast_2d(table)):
        where = f"{name} of state {row}" if table.ndim == 2 else name
        if probabilities.min() < 0:
            raise ValueError(f"{where}: a probability is negative ({probabilities.min():g})")
        if abs(probabilities.sum() - 1) > _SUM_TOLERANCE:
            raise ValueError(f"{where}: the probabilities sum to {probabilities.sum():.8g}, not 1")
    return np.asarray(table / sums)


def _finite(values: ArrayLike, name: str, *shapes: tuple[int, ...]) -> Floats:
    array = real_array(values, name).astype(np.float64, copy=False)
    if shapes and array.shape not in shapes:
        allowed = " or ".join(map(str, shapes))
        raise ValueError(f"{name} must have shape {allowed}, not {array.shape}")
    if not (np.abs(array) <= LARGEST_INPUT).all():
        raise ValueError(f"{name} must be finite, and at most 1e100 in size")
    return array
