"""What `lstdq` and `lspi` return, and how it is saved."""

from __future__ import annotations

import dataclasses
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from lstd import _maps
from lstd._archive import Archive
from lstd._types import Flags, Floats, Path
from lstd.features import FeatureMap
from lstd.features.batches import batch_rows, map_observations

Status: TypeAlias = Literal["converged", "cycle", "max_iterations"]


class _Saved:
    def save(self, path: Path) -> None:
        """Write it for `lstd.load`. The file is replaced whole or not at all."""
        Archive(type(self).__name__, *self._contents()).write(path)

    def _contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The archive's settings and arrays."""
        raise NotImplementedError


@dataclasses.dataclass(frozen=True, eq=False)
class Policy(_Saved):
    """Takes the action of highest value among those `tried` in the data; in a tie, the first."""

    features: FeatureMap
    weights: Floats  # (n_actions, n_features)
    tried: Flags  # (n_actions,)

    def __call__(self, obs: Any) -> Any:
        """The action for one observation, as an int, or an array of them for a batch."""
        actions = np.where(self.tried, self.q(obs), -np.inf).argmax(axis=-1)
        return actions if actions.ndim else int(actions)

    def q(self, obs: Any) -> Floats:
        """Each action's value: `(n_actions,)` for one observation, else `(rows, n_actions)`."""
        step = batch_rows(self.features.n_features)
        values: Floats = map_observations(self.features, obs, lambda x: x @ self.weights.T, step)
        return values

    def __repr__(self) -> str:
        return f"<Policy: greedy among {self.tried.sum()} actions, on {self.features}>"

    def _contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        arrays = {"weights": self.weights, "tried": self.tried}
        return {"features": _maps.describe(self.features)}, arrays

    @classmethod
    def _from_archive(cls, archive: Archive, features: Any) -> Policy:
        features = _maps.restore(archive.settings["features"], features)
        weights, tried = archive.arrays["weights"], archive.arrays["tried"]
        if weights.shape != (*tried.shape, features.n_features):
            raise ValueError(f"its weights have shape {weights.shape}, which fits no {features}")
        return cls(features, weights, tried)


@dataclasses.dataclass(frozen=True, eq=False)
class ActionValues(_Saved):
    """Action values that are linear in the features, and the `policy` that is greedy in them."""

    policy: Policy
    notes: tuple[str, ...]  # what the data could not teach

    @property
    def weights(self) -> Floats:
        """One row for each action."""
        return self.policy.weights

    def q(self, obs: Any) -> Floats:
        """As `Policy.q`."""
        return self.policy.q(obs)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {'; '.join((self._summary(), *self.notes))}>"

    def _summary(self) -> str:
        return f"{len(self.weights)} actions, on {self.policy.features}"

    def _contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        settings, arrays = self.policy._contents()
        return settings | {"notes": self.notes}, arrays

    @classmethod
    def _from_archive(cls, archive: Archive, features: Any) -> ActionValues:
        return cls(Policy._from_archive(archive, features), tuple(archive.settings["notes"]))


class Iteration(NamedTuple):
    """One evaluation and improvement."""

    policy: Policy  # greedy in the evaluation, whose weights are `policy.weights`
    changed: int  # rows where its next action is not the one that was evaluated


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class PolicyIteration(ActionValues):
    """The outcome of `lspi`, why it stopped, and each iteration on the way."""

    status: Status
    history: tuple[Iteration, ...]

    @property
    def converged(self) -> bool:
        """Whether the policy is greedy in its own estimated values."""
        return self.status == "converged"

    def _summary(self) -> str:
        outcome = {
            "converged": "converged",
            "cycle": "not converged, in a cycle",
            "max_iterations": "not converged",
        }[self.status]
        count = len(self.history)
        return f"{outcome} after {count} iteration{'s' * (count != 1)}"

    def _contents(self) -> tuple[dict[str, Any], dict[str, Any]]:
        settings, arrays = super()._contents()
        policies, changed = zip(*self.history, strict=True)
        history = {"history": [p.weights for p in policies], "changed": changed}
        return settings | {"status": self.status}, arrays | history

    @classmethod
    def _from_archive(cls, archive: Archive, features: Any) -> PolicyIteration:
        final = ActionValues._from_archive(archive, features)
        columns = archive.arrays["history"], archive.arrays["changed"]
        history = tuple(
            Iteration(dataclasses.replace(final.policy, weights=weights), int(changed))
            for weights, changed in zip(*columns, strict=True)
        )
        return cls(final.policy, final.notes, archive.settings["status"], history)
