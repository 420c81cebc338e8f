"""Transitions with discrete actions, checked and turned into features once."""

import copy
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from lstd import _checks, _maps
from lstd._rows import is_sparse
from lstd.experience import Transitions, require_transitions
from lstd.features import RBF, Fourier, Polynomial, as_map
from lstd.features.batches import batch_rows, checked_features

Actions: TypeAlias = NDArray[np.int32]

_COMPILED = Fourier, Polynomial, RBF


class Batch:
    """Row t of `data` has the features `table[t]`, and the next features `table[successor[t]]`.

    Along a trajectory the successor is the following row. That of a terminated row is all zero.
    """

    def __init__(self, data: Transitions, features: Any, n_actions: int) -> None:
        require_transitions(data)
        if data.action is None:
            raise ValueError("data has no actions: pass them as lstd.Transitions(..., action=)")
        self.data = data
        self.n_actions = _checks.whole_number(n_actions, "n_actions")
        self.features = as_map(features, data.obs)
        self.k = self.features.n_features
        size = self.k * self.n_actions
        what = f"{self.k:,} features for each of {self.n_actions:,} actions"
        _checks.require_memory(3 * 8 * size**2, what)
        self.action = as_actions(data.action, self.n_actions, "action")
        self.tried = np.bincount(self.action, minlength=self.n_actions) > 0

        n, last = len(data), np.flatnonzero(data.ends & ~data.terminated)
        self.successor = np.arange(1, n + 1, dtype=np.int64)
        self.successor[last] = np.arange(n, n + len(last))
        self.successor[data.terminated] = n + len(last)
        self.table = self._table(last)

    def without_untried_actions(self) -> "Batch":
        """The same rows, with the actions that occur numbered from 0."""
        if self.tried.all():
            return self
        batch = copy.copy(self)
        batch.action = (self.tried.cumsum(dtype=np.int32) - 1)[self.action]
        batch.tried = self.tried[self.tried]
        batch.n_actions = len(batch.tried)
        return batch

    def _table(self, last: NDArray[np.intp]) -> Any:
        """The features of every obs, then of next_obs in the rows `last`, then a row of zeros."""
        obs, _ = _maps.observation_rows(self.features, self.data.obs, "obs")
        next_obs, _ = _maps.observation_rows(self.features, self.data.next_obs, "next_obs")
        if len(obs) != len(self.data):
            raise ValueError(
                f"obs has shape {self.data.obs.shape}, but each of its rows must be an observation "
                f"of shape {self.features.obs_shape}"
            )
        parts = [(obs, "obs", np.arange(len(obs))), (next_obs.take(last, axis=0), "next_obs", last)]
        if is_sparse(checked_features(self.features, obs[:1], "obs", np.arange(1))):
            blocks = [checked_features(self.features, *part) for part in parts if len(part[0])]
            return sparse.csr_array(sparse.vstack([*blocks, sparse.csr_array((1, self.k))]))

        height = len(obs) + len(last) + 1
        _checks.require_memory(8 * height * self.k, f"{height:,} rows of {self.k:,} features")
        if type(self.features) in _COMPILED and obs.dtype.kind in "biuf":
            # These cannot fail now and need no room to work, so one call writes the table itself.
            table = self.features.transform(np.concatenate([obs, parts[1][0], obs[:1]]))
        else:
            table, filled, step = np.empty((height, self.k)), 0, batch_rows(self.k)
            for observations, name, rows in parts:
                for start in range(0, len(rows), step):
                    chunk = slice(start, start + step)
                    x = checked_features(self.features, observations[chunk], name, rows[chunk])
                    table[filled : filled + len(x)] = x
                    filled += len(x)
        table[-1] = 0
        return table


def as_actions(values: ArrayLike, n_actions: int, name: str, rows: Any = None) -> Actions:
    """One action for each row, checked. `rows` are their numbers, if not 0, 1, 2 and so on."""
    array = _checks.real_array(values, name)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} has shape {array.shape}, but must be one integer for each row")
    array = array.reshape(-1)
    good = (array >= 0) & (array < n_actions)
    if array.dtype.kind == "f":
        good &= array == np.floor(array)
    if not good.all():
        at = good.argmin()
        raise ValueError(
            f"{name} in row {at if rows is None else rows[at]} is {array[at]}: with "
            f"n_actions={n_actions} it must be a whole number from 0 to {n_actions - 1}"
        )
    return array.astype(np.int32)
