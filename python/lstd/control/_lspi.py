"""Least-squares policy iteration (Lagoudakis and Parr, 2003)."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from lstd import _checks
from lstd._native import core
from lstd._progress import progress
from lstd._ridge import ridge_vector
from lstd._rows import is_sparse
from lstd._types import Floats
from lstd.control._batch import Actions, Batch
from lstd.control._lstdq import action_weights, warn_of_gaps
from lstd.control._results import Iteration, Policy, PolicyIteration, Status
from lstd.experience import Transitions

# Two values tie if they differ by this much of their own size, or of the largest reward.
_TIE_BY_VALUE, _TIE_BY_REWARD = 1e-10, 1e-13


def lspi(
    data: Transitions,
    features: Any,
    *,
    n_actions: int,
    gamma: float,
    lam: float = 0.0,
    ridge: ArrayLike | Literal["minimal"] = 1.0,
    max_iterations: int = 20,
    damping: float = 0.0,
) -> PolicyIteration:
    """Learn a policy from `data`: evaluate by LSTD-Q(λ), act greedily on the values, and repeat.

    It starts from the logged actions, and stops when no row's next action improves, when a policy
    comes back, or after `max_iterations`. If it has not converged, the result is the iteration
    that changed the fewest next actions, which is usually a better policy than the last.

    Args:
        data: Transitions whose actions are 0 to `n_actions` - 1, from any policy that explores.
        features: A map, a fitted transformer, a function of a batch, or a count if the
            observations are feature vectors. Each action gets its own weights for them.
        n_actions: The number of actions. One that the data never tried is never chosen.
        gamma: The discount, from 0 to 1.
        lam: The decay of the trace, which is cut where the logged action is not the policy's.
        ridge: As in `LSTD`: a number, one for each feature, or "minimal".
        max_iterations: The most evaluations to make.
        damping: From 0 to under 1. Once the number of changes fails to fall, each next policy is
            greedy in a mixture that keeps this share of the previous weights.
    """
    gamma, lam = _checks.fraction(gamma, "gamma"), _checks.fraction(lam, "lam")
    max_iterations = _checks.whole_number(max_iterations, "max_iterations")
    if _checks.fraction(damping, "damping") == 1:
        raise ValueError("damping is 1, at which the weights never move: it must be below 1")
    batch = Batch(data, features, n_actions)
    steps = _Steps(batch.without_untried_actions(), gamma, lam, ridge_vector(ridge, batch.k))
    found, status = _iterate(steps, max_iterations, damping)

    history = []
    for learned, changed in found:
        weights = np.zeros((batch.n_actions, batch.k))
        weights[batch.tried] = learned
        history.append(Iteration(Policy(batch.features, weights, batch.tried), changed))
    steadiest = min(reversed(history), key=lambda iteration: iteration.changed)
    notes = warn_of_gaps(batch, "the policy never chooses an untried action")
    return PolicyIteration(steadiest.policy, notes, status, tuple(history))


class _Steps:
    """Evaluation and improvement, on the next action of each row."""

    def __init__(self, batch: Batch, gamma: float, lam: float, ridges: Floats) -> None:
        self.batch, self._settings = batch, (gamma, lam, ridges)
        self._ridges = np.tile(ridges, batch.n_actions)
        self._reward_size = abs(batch.data.reward).max()
        # Without a trace, a changed action alters one term of A. Sparse rows are cheap to sum anew.
        self._sums = None
        if lam == 0 and not is_sparse(batch.table):
            rows = batch.table, batch.successor, batch.action, batch.data.reward
            self._sums = core.ActionSums(*rows, batch.n_actions, gamma)

    def evaluate(self, next_action: Actions) -> Floats:
        if self._sums is None:
            return action_weights(self.batch, next_action, *self._settings)
        return self._sums.evaluate(next_action, self._ridges)

    def greedy(self, weights: Floats) -> Actions:
        if self._sums is not None:
            return self._sums.greedy(weights)
        best: Actions = (self.batch.table @ weights.T).argmax(axis=1).astype(np.int32)
        return best[self.batch.successor]

    def improves(self, weights: Floats, old: Actions, new: Actions) -> bool:
        """Whether a new action is better by more than rounding, which can flip a tie for ever."""

        def in_rows(rows: Any) -> bool:
            q = self.batch.table[self.batch.successor[rows]] @ weights.T
            before, after = (q[np.arange(len(rows)), action[rows]] for action in (old, new))
            noise = _TIE_BY_VALUE * abs(after) + _TIE_BY_REWARD * self._reward_size
            return bool((after - before > noise).any())

        # The first row that differs nearly always settles it.
        differs = old != new
        return in_rows([differs.argmax()]) or in_rows(np.flatnonzero(differs))


def _iterate(
    steps: _Steps, max_iterations: int, damping: float
) -> tuple[list[tuple[Floats, int]], Status]:
    """Each iteration's weights and number of changes, and why there were no more."""
    batch = steps.batch
    # A terminated row's next features are zero, so its greedy action is always the first.
    next_action = np.where(batch.data.terminated, np.int32(0), np.roll(batch.action, -1))
    narrow = np.min_scalar_type(batch.n_actions)
    found: list[tuple[Floats, int]] = []
    visited = set()
    mixture, kept = np.zeros((batch.n_actions, batch.k)), 0.0
    for _ in progress(range(max_iterations), "iterating"):
        weights = steps.evaluate(next_action)
        best = steps.greedy(weights)
        if not steps.improves(weights, next_action, best):
            return [*found, (weights, 0)], "converged"
        changed = int(np.count_nonzero(best != next_action))
        if found and changed >= found[-1][1]:
            kept = damping
        found.append((weights, changed))

        # Under damping, the same actions may lead elsewhere the second time.
        fingerprint = hash(best.astype(narrow).tobytes())
        if fingerprint in visited and not damping:
            return found, "cycle"
        visited.add(fingerprint)
        mixture = kept * mixture + (1 - kept) * weights
        next_action = steps.greedy(mixture) if kept else best
    return found, "max_iterations"
