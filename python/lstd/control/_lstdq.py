"""LSTD-Q(λ): the estimator, on features that have one block for each action."""

import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from lstd import LSTD, _checks
from lstd._ridge import ridge_vector
from lstd._rows import is_sparse
from lstd._types import Floats, Method
from lstd.control._batch import Actions, Batch, as_actions
from lstd.control._results import ActionValues, Policy
from lstd.experience import Transitions
from lstd.features.batches import batch_rows

# Loose enough for probabilities that were computed in float32.
_SUM_TOLERANCE = 1e-5


def lstdq(
    data: Transitions,
    features: Any,
    policy: Callable[[Any], ArrayLike],
    *,
    n_actions: int,
    gamma: float,
    lam: float = 0.0,
    method: Method = "boyan",
    ridge: ArrayLike | Literal["minimal"] = "minimal",
    seed: int | None = 0,
) -> ActionValues:
    """The action values of `policy`, from data that any other policy may have made.

    Each row bootstraps from the action that `policy` takes in `next_obs`. The trace is cut where
    the following row's logged action is another, so no importance ratios are needed.

    Args:
        data: Transitions whose actions are 0 to `n_actions` - 1.
        features: A map, a fitted transformer, a function of a batch, or a count if the
            observations are feature vectors. Each action gets its own weights for them.
        policy: From a batch of observations to their actions, `(rows,)`, or to the probabilities
            of the actions, `(rows, n_actions)`.
        n_actions: The number of actions.
        gamma: The discount, from 0 to 1.
        lam: The decay of the trace, from 0 to 1.
        method: As in `LSTD`. It matters if the last row is neither terminated nor truncated.
        ridge: As in `LSTD`: "minimal", a number, or one for each feature.
        seed: For drawing the next actions of a stochastic policy, if `lam` is above 0. At 0 the
            average over them is used.
    """
    gamma, lam = _checks.fraction(gamma, "gamma"), _checks.fraction(lam, "lam")
    seed = None if seed is None else _checks.whole_number(seed, "seed", 0)
    batch = Batch(data, features, n_actions)
    ridges = ridge_vector(ridge, batch.k)
    target = _ask(policy, batch)
    if target.ndim == 2 and lam > 0:
        target = _draw(target, np.random.default_rng(seed))
    weights = action_weights(batch, target, gamma, lam, ridges, method)
    notes = warn_of_gaps(batch, "an untried action's value counts as 0")
    return ActionValues(Policy(batch.features, weights, batch.tried), notes)


def action_weights(
    batch: Batch,
    target: Actions | Floats,
    gamma: float,
    lam: float,
    ridges: Floats,
    method: Method = "boyan",
) -> Floats:
    """One pass of LSTD-Q(λ). `target` is each row's next action, or its probabilities."""
    data, m = batch.data, batch.n_actions
    estimator = LSTD(m * batch.k, gamma=gamma, lam=lam, method=method, ridge=np.tile(ridges, m))
    cut = data.ends.copy()
    cut[-1] = data.truncated[-1]
    cut[:-1] |= target[:-1] != batch.action[1:] if target.ndim == 1 else True
    step = 1 << 16 if is_sparse(batch.table) else batch_rows(m * batch.k)
    for start in range(0, len(data), step):
        rows = slice(start, min(start + step, len(data)))
        x = _in_blocks(batch.table[rows], batch.action[rows], m)
        next_x = _in_blocks(batch.table[batch.successor[rows]], target[rows], m)
        estimator.update(x, data.reward[rows], next_x, data.terminated[rows], cut[rows])
    return estimator.solve().reshape(m, batch.k)


def warn_of_gaps(batch: Batch, if_untried: str) -> tuple[str, ...]:
    """Tell the caller's caller what the data cannot teach, and return the same sentences."""
    reward, notes = batch.data.reward, []
    # A constant reward still says how soon to terminate.
    if np.ptp(reward) == 0 and (reward[0] == 0 or not batch.data.terminated.any()):
        also = " and no row is terminated" if reward[0] else ""
        notes.append(
            f"the data hold no reward variation: every reward is {reward[0]:g}{also}, "
            "so they cannot tell good actions from bad"
        )
    if not batch.tried.all():
        untried = np.array2string(np.flatnonzero(~batch.tried), separator=", ", threshold=12)[1:-1]
        subject = f"actions {untried} were" if "," in untried else f"action {untried} was"
        notes.append(f"{subject} never tried in the data: {if_untried}")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return tuple(notes)


def _ask(policy: Callable[[Any], ArrayLike], batch: Batch) -> Any:
    """What `policy` does in each next_obs. It never sees that of a terminated row."""
    if not callable(policy):
        raise TypeError(f"policy must be a function of a batch of observations, not {policy!r}")
    n, m = len(batch.data), batch.n_actions
    live = np.flatnonzero(~batch.data.terminated)
    if not live.size:
        return np.zeros(n, np.int32)
    answer = _checks.real_array(policy(batch.data.next_obs[live]), "the policy's answer")
    if answer.shape == (len(live), m):
        good = (answer >= 0).all(axis=1) & (abs(answer.sum(axis=1) - 1) <= _SUM_TOLERANCE)
        if not good.all():
            raise ValueError(
                f"the policy's probabilities in row {live[good.argmin()]} are "
                f"{answer[good.argmin()]}: they must be at least 0 and sum to 1"
            )
        answer = answer / answer.sum(axis=1, keepdims=True, dtype=np.float64)
    elif answer.shape in ((len(live),), (len(live), 1)):
        answer = as_actions(answer, m, "the policy's action", live)
    else:
        raise ValueError(
            f"the policy returned shape {answer.shape} for a batch of {len(live)} observations, "
            f"and should return actions, {(len(live),)}, or probabilities, {(len(live), m)}"
        )
    target = np.zeros((n, *answer.shape[1:]), answer.dtype)
    target[live] = answer
    return target


def _draw(probabilities: Floats, rng: np.random.Generator) -> Actions:
    cumulative = probabilities.cumsum(axis=1)
    uniform = rng.random((len(cumulative), 1)) * cumulative[:, -1:]
    drawn: Actions = (cumulative < uniform).sum(axis=1, dtype=np.int32)
    return drawn


def _in_blocks(x: Any, actions: NDArray[Any], m: int) -> Any:
    """Each row of `x` in the block of its action, or shared among them by their probabilities."""
    n, k = x.shape
    if is_sparse(x) and actions.ndim == 1:
        columns = x.indices + k * np.repeat(actions, np.diff(x.indptr))
        return sparse.csr_array((x.data, columns, x.indptr), shape=(n, m * k))
    if is_sparse(x):
        return sparse.hstack([x.multiply(share[:, None]) for share in actions.T], format="csr")
    if actions.ndim == 2:
        return (actions[:, :, None] * x[:, None, :]).reshape(n, m * k)
    blocks = np.zeros((n, m, k))
    blocks[np.arange(n), actions] = x
    return blocks.reshape(n, m * k)
