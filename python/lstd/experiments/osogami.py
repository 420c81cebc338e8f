"""Section 4 of Osogami (2020): the three methods, early in learning, on random processes."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lstd import mrp
from lstd._checks import whole_number
from lstd._progress import progress
from lstd._types import METHODS, Floats
from lstd.experiments._plots import plot_osogami
from lstd.experiments._sweep import some_of, sweep
from lstd.experiments._text import columns, spread

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Setting(NamedTuple):
    n_states: int
    branching: int
    noise: float
    n_steps: int


GAMMA = 0.99
LAMS = np.array([*range(0, 90, 10), *range(90, 101)]) / 100
RIDGES = np.array([2.0**power for power in range(-8, 9)])
PROCESSES = {
    "small": Setting(10, 3, 0.1, 100),
    "large": Setting(100, 10, 0.1, 1000),
    "deterministic": Setting(100, 3, 0.0, 1000),
}
FEATURES: dict[str, Callable[[int, mrp.Seed], Floats]] = {
    "tabular": lambda n, seed: np.eye(n),
    "binary": lambda n, seed: mrp.binary_features(n),
    "non-binary": lambda n, seed: mrp.random_features(n, 5, seed=seed),
}


@dataclasses.dataclass(frozen=True, repr=False)
class Result:
    """`mse[features][process]` has axes (draw of the process, method, λ, ridge)."""

    mse: dict[str, dict[str, Floats]]

    def as_dict(self) -> dict[str, Any]:
        """The grid, each cell's median over the draws, and each draw's best and worst cell."""

        def by_method(reduce: Callable[[Floats], Floats]) -> dict[str, Any]:
            return {
                features: {
                    name: {method: reduce(mse[:, i]).tolist() for i, method in enumerate(METHODS)}
                    for name, mse in panels.items()
                }
                for features, panels in self.mse.items()
            }

        return {
            "lam": LAMS.tolist(),
            "ridge": RIDGES.tolist(),
            "mse": by_method(lambda draws: np.median(draws, axis=0)),
            "best": by_method(lambda draws: draws.min(axis=(1, 2))),
            "worst": by_method(lambda draws: draws.max(axis=(1, 2))),
        }

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """The paper's Figure 1 for each kind of features, with medians over the draws."""
        return plot_osogami(self.mse, LAMS, RIDGES, figure)

    def __repr__(self) -> str:
        header = ["features", "process", "Uncorrected's error", "Boyan's ratio", "Mixed's ratio"]
        sections = []
        for title, pick in (("best", np.min), ("worst", np.max)):
            rows = []
            for features, panels in self.mse.items():
                for name, mse in panels.items():
                    boyan, uncorrected, mixed = pick(mse, axis=(2, 3)).T
                    figures = uncorrected, boyan / uncorrected, mixed / uncorrected
                    rows.append([features, name, *map(spread, figures)])
            sections.append(f"Each method at its {title} λ and ridge\n{columns(header, rows)}")
        note = (
            f"Median (least to most) over draws of each process: {len(mse)}. "
            "Ratios are to Uncorrected's error."
        )
        return "\n\n".join([*sections, note])


def reproduce(
    features: Sequence[str] = tuple(FEATURES), *, n_draws: int = 8, n_runs: int = 50, seed: int = 0
) -> Result:
    """Sweep the paper's grid on `n_draws` draws of each of its three random processes.

    The paper shows one draw, and the figures vary a good deal between draws. Every kind of
    features sees the same processes and samples.
    """
    features = some_of(tuple(FEATURES), features, "features")
    n_draws, seed = whole_number(n_draws, "n_draws"), whole_number(seed, "seed", least=0)
    shape = (n_draws, len(METHODS), len(LAMS), len(RIDGES))
    mse = {kind: {name: np.empty(shape) for name in PROCESSES} for kind in features}
    panels = list(itertools.product(range(n_draws), mse, enumerate(PROCESSES)))
    for draw, kind, (index, name) in progress(panels, "osogami"):
        n_states, branching, noise, n_steps = PROCESSES[name]
        seeds = np.random.SeedSequence([seed, draw, index])
        process_seed, features_seed, runs_seed = seeds.spawn(3)
        mse[kind][name][draw] = sweep(
            mrp.random(n_states, branching, noise, seed=process_seed),
            FEATURES[kind](n_states, features_seed),
            gamma=GAMMA,
            lams=LAMS,
            ridges=RIDGES,
            n_steps=n_steps,
            n_runs=n_runs,
            n_points=1,
            seed=runs_seed,
        ).mse
    return Result(mse)
