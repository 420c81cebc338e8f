"""Bradtke and Barto (1996), in kind: RLSTD against TD(λ) and NTD(λ) on random chains.

The design follows a summary of the paper, so the chains, step sizes and error are this module's
own, and only the direction of each result can be compared with the paper's.
"""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import lstd
from lstd import mrp
from lstd._checks import position_in, whole_number
from lstd._progress import progress
from lstd._threads import in_threads
from lstd._types import Floats
from lstd.experiments._metric import RelativeError
from lstd.experiments._plots import Panel, plot_learners
from lstd.experiments._sweep import run_seeds
from lstd.experiments._text import columns, spread

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GAMMA = 0.9
N_STATES = (5, 50)
STEPS = np.array([10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000])
# The error of the initial weights, where that of zero weights is 1.
INITIAL_ERRORS = (1.0, 1e2, 1e4, 1e6)
SCALES = (0.01, 0.1, 1.0, 10.0, 100.0)
FEATURES: dict[str, Callable[[int, np.random.Generator], Floats]] = {
    "tabular": lambda n, rng: np.eye(n),
    "binary": lambda n, rng: mrp.binary_features(n),
    # Rows of unequal length, or NTD would be TD.
    "non-binary": lambda n, rng: rng.standard_normal((n, n)) / np.sqrt(n),
}
# Tuning screens every setting on a few runs, and then tries the best on many.
_SCREENING_RUNS, _FINALISTS, _TUNING_RUNS = 3, 20, 24


class Run(NamedTuple):
    """One sample as features, and how often each row's state had been visited before."""

    x: Floats
    reward: Floats
    next_x: Floats
    visits: Floats


class RLSTD(NamedTuple):
    """LSTD(0), which is RLSTD when read after every row."""

    ridge: Any

    def weights(self, run: Run, steps: Sequence[int], initial: Floats | None) -> Floats:
        k = run.x.shape[1]
        estimator = lstd.LSTD(k, gamma=GAMMA, ridge=self.ridge, initial_weights=initial)
        weights = []
        for rows in _spans(steps):
            estimator.update(run.x[rows], run.reward[rows], run.next_x[rows])
            weights.append(estimator.weights)
        return np.array(weights)


class TD(NamedTuple):
    """TD(λ) whose step size at a state has halved after `half_life` visits, and falls as 1/n."""

    rule: Any
    lam: float
    step_size: float
    half_life: float

    def weights(self, run: Run, steps: Sequence[int], initial: Floats | None) -> Floats:
        """The weights after each of `steps` rows; NaN from where they diverge."""
        k = run.x.shape[1]
        estimator = lstd.TD(
            k, gamma=GAMMA, lam=self.lam, step_size=1.0, rule=self.rule, initial_weights=initial
        )
        sizes = self.step_size * self.half_life / (self.half_life + run.visits)
        weights = np.full((len(steps), k), np.nan)
        for i, rows in enumerate(_spans(steps)):
            try:
                estimator.update(
                    run.x[rows], run.reward[rows], run.next_x[rows], step_size=sizes[rows]
                )
            except ValueError:  # the rows are valid, so this is divergence
                break
            weights[i] = estimator.weights
        return weights


def _td_grid(rule: str) -> list[TD]:
    lams, step_sizes = (0.0, 0.4, 0.7, 0.9, 1.0), [2.0**power for power in range(-8, 3)]
    half_lives = [4.0**power for power in range(7)]
    return [TD(rule, *setting) for setting in itertools.product(lams, step_sizes, half_lives)]


# Each learner, and the settings that it is tuned over.
LEARNERS: dict[str, Sequence[RLSTD | TD]] = {
    "RLSTD": [RLSTD("minimal")],
    "RLSTD, tuned ridge": [RLSTD(10.0**power) for power in range(-6, 2)],
    "TD(λ)": _td_grid("accumulating"),
    "NTD(λ)": _td_grid("normalized"),
}


class Scores(NamedTuple):
    """One learner on one chain. Errors are means over runs, and infinite if any run diverged."""

    settings: dict[str, Any]
    error: Floats  # after each of STEPS
    variance: Floats  # likewise
    by_initial_error: Floats  # the final error from each of INITIAL_ERRORS
    by_scale: Floats  # the final error with the features times each of SCALES
    dependent_error: Floats  # the final error with dependent features, after tuning for them
    dependent_drift: Floats  # how far those runs' weights differ in ways that change no value


@dataclasses.dataclass(frozen=True, repr=False)
class Result:
    """`scores[n_states][learner]` has an entry for each draw of the chain."""

    features: str
    scores: dict[int, dict[str, list[Scores]]]

    def figures(self, n_states: int, learner: str, field: str) -> Floats:
        """One field of `Scores`, with the draws along the first axis."""
        return np.array([getattr(draw, field) for draw in self.scores[n_states][learner]])

    def as_dict(self) -> dict[str, Any]:
        """The axes, and for each size and learner every field of `Scores`, listed by draw."""
        return {
            "features": self.features,
            "steps": STEPS.tolist(),
            "initial_errors": INITIAL_ERRORS,
            "scales": SCALES,
            "chains": {
                str(n): {
                    name: {field: self.figures(n, name, field).tolist() for field in Scores._fields}
                    for name in LEARNERS
                }
                for n in self.scores
            },
        }

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Error and variance over time, and the two sensitivities, as medians over the draws."""
        shown = [
            ("error", "Error", "rows", STEPS),
            ("variance", "Variance over runs", "rows", STEPS),
            ("by_initial_error", "Final error", "initial weights' error", INITIAL_ERRORS),
            ("by_scale", "Final error", "factor on the features", SCALES),
        ]

        def panel(n: int, field: str, title: str, x_label: str, positions: Any) -> Panel:
            medians = {name: np.median(self.figures(n, name, field), axis=0) for name in LEARNERS}
            return Panel(f"{title}, {n} states", x_label, positions, medians)

        return plot_learners([[panel(n, *each) for each in shown] for n in self.scores], figure)

    def __repr__(self) -> str:
        small, large = SCALES.index(0.1), SCALES.index(10)
        sections: dict[str, dict[str, tuple[str, Any]]] = {
            "From zero weights": {"error": ("error", -1), "variance": ("variance", -1)},
            "Error with the same settings, in changed conditions": {
                f"initial error {INITIAL_ERRORS[-1]:g}": ("by_initial_error", -1),
                "features / 10": ("by_scale", small),
                "features * 10": ("by_scale", large),
            },
            "With dependent features": {
                "error": ("dependent_error", ...),
                "drift of the weights": ("dependent_drift", ...),
            },
        }
        parts = []
        for title, shown in sections.items():
            rows = [
                [str(n), name, *(spread(self.figures(n, name, f)[:, i]) for f, i in shown.values())]
                for n, name in itertools.product(self.scores, LEARNERS)
            ]
            parts.append(f"{title}\n{columns(['states', 'learner', *shown], rows)}")
        note = (
            f"After {STEPS[-1]:,} rows of {self.features} features; inf is divergence. Median "
            f"(least to most) over draws of each chain: {len(self.scores[N_STATES[0]]['RLSTD'])}."
        )
        return "\n\n".join([*parts, note])


def reproduce(
    features: str = "non-binary", *, n_draws: int = 5, n_runs: int = 20, seed: int = 0
) -> Result:
    """Tune and score every learner on `n_draws` random chains of each size.

    Each learner is tuned afresh for each chain, for the least final error, on runs that are then
    left out of the scores.
    """
    position_in(tuple(FEATURES), features, "features")
    n_draws, n_runs = whole_number(n_draws, "n_draws"), whole_number(n_runs, "n_runs", least=2)
    seed = whole_number(seed, "seed", least=0)
    scores: dict[int, dict[str, list[Scores]]] = {n: {x: [] for x in LEARNERS} for n in N_STATES}
    for draw, n in progress(list(itertools.product(range(n_draws), N_STATES)), "bradtke-barto"):
        rng = np.random.default_rng([seed, draw, n])
        for name, score in _study(n, features, n_runs, rng).items():
            scores[n][name].append(score)
    return Result(features, scores)


def _study(n: int, features: str, n_runs: int, rng: np.random.Generator) -> dict[str, Scores]:
    process = mrp.MRP(mrp.random(n, seed=rng).transitions, rng.standard_normal(n), noise=1.0)
    seeds = run_seeds(rng, _TUNING_RUNS + n_runs)
    samples = [process.sample(STEPS[-1], seed) for seed in seeds]
    tuning, scoring = samples[:_TUNING_RUNS], samples[_TUNING_RUNS:]
    table = FEATURES[features](n, rng)
    k = table.shape[1]
    # Half as many columns again, each a mixture of the first k.
    dependent = np.hstack([table, table @ rng.standard_normal((k, (k + 1) // 2)) / np.sqrt(k)])
    unseen = np.eye(dependent.shape[1]) - np.linalg.pinv(dependent, rcond=1e-10) @ dependent

    plain, padded = _Task(process, table, scoring), _Task(process, dependent, scoring)
    best = process.fixed_point(table, GAMMA, lam=1.0)
    direction = rng.standard_normal(k)
    away = direction / np.sqrt(plain.metric(best + direction))

    tuned = _tune(process, table, tuning)
    weights = plain.weights(tuned, STEPS.tolist())
    by_initial = [plain.final_errors(tuned, best + np.sqrt(e) * away) for e in INITIAL_ERRORS]
    by_scale = [_Task(process, scale * table, scoring).final_errors(tuned) for scale in SCALES]
    final = padded.weights(_tune(process, dependent, tuning), [STEPS[-1]])[:, :, 0]
    drift = np.sqrt((final @ unseen).var(axis=0).sum(axis=1) / np.square(final).mean(0).sum(axis=1))
    figures = (
        plain.metric(weights).mean(axis=0),
        plain.metric.variance(weights),
        np.transpose(by_initial),
        np.transpose(by_scale),
        padded.metric(final).mean(axis=0),
        drift,
    )
    return {
        name: Scores(tuned[i]._asdict(), *(_or_infinity(figure[i]) for figure in figures))
        for i, name in enumerate(LEARNERS)
    }


class _Task:
    """Runs of one chain, seen through one table of features."""

    def __init__(self, process: mrp.MRP, table: Floats, samples: Sequence[mrp.Sample]) -> None:
        self.metric = RelativeError(process, table, GAMMA)
        self.table, self.samples = table, samples

    def weights(
        self, learners: Sequence[RLSTD | TD], steps: Sequence[int], initial: Floats | None = None
    ) -> Floats:
        """Axes (run, learner, step, feature)."""

        def learn(sample: mrp.Sample) -> list[Floats]:
            run = Run(*sample.rows(self.table)[:3], _earlier_visits(sample.state))
            return [learner.weights(run, steps, initial) for learner in learners]

        return np.array(list(in_threads(learn, self.samples, "runs")))

    def final_errors(self, learners: Sequence[RLSTD | TD], initial: Floats | None = None) -> Floats:
        weights = self.weights(learners, [STEPS[-1]], initial)[:, :, 0]
        return _or_infinity(self.metric(weights).mean(axis=0))


def _tune(process: mrp.MRP, table: Floats, samples: Sequence[mrp.Sample]) -> list[RLSTD | TD]:
    screening = _Task(process, table, samples[:_SCREENING_RUNS])
    final = _Task(process, table, samples)
    tuned = []
    for grid in LEARNERS.values():
        finalists = [grid[i] for i in screening.final_errors(grid).argsort()[:_FINALISTS]]
        tuned.append(finalists[final.final_errors(finalists).argmin()])
    return tuned


def _earlier_visits(states: mrp.States) -> Floats:
    visits = np.empty(len(states))
    for state in np.unique(states):
        rows = np.flatnonzero(states == state)
        visits[rows] = np.arange(len(rows))
    return visits


def _spans(steps: Sequence[int]) -> list[slice]:
    return [slice(*bounds) for bounds in itertools.pairwise([0, *steps])]


def _or_infinity(errors: Floats) -> Floats:
    return np.where(np.isnan(errors), np.inf, errors)
