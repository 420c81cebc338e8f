"""Learning curves of LSTD over a grid of methods, λ and ridge."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

import lstd
from lstd._checks import (
    LARGEST_INPUT,
    fraction,
    position_in,
    real_array,
    require_memory,
    whole_number,
)
from lstd._native import core
from lstd._rows import sparse_chunk
from lstd._threads import in_threads
from lstd._types import METHODS, Floats, Method
from lstd.experiments._metric import RelativeError
from lstd.experiments._plots import plot_sweep
from lstd.mrp import MRP, Sample, Seed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Name = TypeVar("Name", bound=str)

# The shared recursion loses up to log10(rows |x|² / ridge) digits. Past 9, `lstd.LSTD` is used.
_SMALLEST_RELATIVE_RIDGE = 1e-9
# Rows × settings × k² in one task: milliseconds, so that threads balance and Ctrl-C is heard.
_TASK_WORK = 50_000_000


class Best(NamedTuple):
    lam: float
    ridge: float
    mse: float


@dataclasses.dataclass(frozen=True, repr=False)
class Sweep:
    """The result of `sweep`. Errors are those of `RelativeError`, taken after every row.

    Attributes:
        steps: the last step of each window of the curves.
        curves: (method, λ, ridge, window) mean errors over the window's steps and the runs.
        run_errors: (method, λ, ridge, run) mean errors over all steps.
    """

    methods: tuple[Method, ...]
    lams: Floats
    ridges: Floats
    steps: NDArray[np.int64]
    curves: Floats
    run_errors: Floats

    @property
    def mse(self) -> Floats:
        """(method, λ, ridge) mean errors over all steps and runs."""
        return np.asarray(self.run_errors.mean(axis=-1))

    def best(self, method: Method) -> Best:
        """The setting at which `method` has its least `mse`."""
        errors = self.mse[position_in(self.methods, method, "method")]
        row, column = np.unravel_index(errors.argmin(), errors.shape)
        return Best(float(self.lams[row]), float(self.ridges[column]), float(errors.min()))

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """Each method's error against the ridge, and its learning curve at its best setting."""
        return plot_sweep(self, figure)

    def __repr__(self) -> str:
        lines = [f"{'method':<12}{'best error':>11}{'at λ':>7}{'ridge':>10}{'worst error':>13}"]
        for method, errors in zip(self.methods, self.mse, strict=True):
            lam, ridge, mse = self.best(method)
            lines.append(f"{method:<12}{mse:>11.4g}{lam:>7.3g}{ridge:>10.3g}{errors.max():>13.4g}")
        return "\n".join(lines)


def sweep(
    process: MRP,
    features: ArrayLike,
    *,
    gamma: float,
    lams: ArrayLike,
    ridges: ArrayLike,
    methods: Sequence[Method] = METHODS,
    n_steps: int,
    n_runs: int = 50,
    n_points: int = 100,
    seed: Seed = None,
) -> Sweep:
    """Run every combination of method, λ and ridge on the same samples, on all cores.

    Args:
        features: one row for each state.
        n_steps: rows in each run. Episodes are run back to back.
        n_points: the most windows that a learning curve is averaged into.
        seed: fixes the result, whatever the number of cores. Run i learns from
            `process.sample(n_steps, run_seeds(seed, n_runs)[i])`.
    """
    methods = some_of(METHODS, methods, "methods")
    lams, ridges = _axis("lams", lams), _axis("ridges", ridges)
    for lam in lams:
        fraction(lam, "lams")
    if not ((ridges >= 0) & (ridges <= LARGEST_INPUT)).all():
        raise ValueError(f"ridges must be between 0 and 1e100, not {ridges.tolist()}")
    n_steps, n_runs = whole_number(n_steps, "n_steps"), whole_number(n_runs, "n_runs")
    n_points = min(whole_number(n_points, "n_points"), n_steps)
    cells = len(methods) * len(lams) * len(ridges) * (2 * n_points + n_runs)
    require_memory(8 * cells, "the results of this sweep")
    require_memory(64 * n_steps * core.thread_limit(), f"runs of {n_steps:,} rows")
    steps = np.arange(1, n_points + 1) * n_steps // n_points

    runner = _Runner(process, process.feature_table(features), gamma, methods, steps)
    settings = np.array(list(itertools.product(lams, ridges)))
    seeds = run_seeds(seed, n_runs)
    tasks = list(itertools.product(range(n_runs), runner.groups(settings)))
    sums = np.zeros((len(methods), len(settings), n_points))
    run_errors = np.zeros((len(methods), len(settings), n_runs))
    results = in_threads(
        lambda task: runner.errors(seeds[task[0]], settings[task[1]]), tasks, "sweep"
    )
    for (run, group), errors in zip(tasks, results, strict=True):
        sums[:, group] += errors
        run_errors[:, group, run] = errors.sum(axis=-1) / n_steps

    shape = (len(methods), len(lams), len(ridges), -1)
    curves = sums / (n_runs * np.diff(steps, prepend=0))
    return Sweep(methods, lams, ridges, steps, curves.reshape(shape), run_errors.reshape(shape))


def run_seeds(seed: Seed, n_runs: int) -> list[int]:
    """The seed of each run's sample. More runs extend the list and keep its start."""
    return list(map(int, np.random.default_rng(seed).integers(2**63, size=n_runs)))


def some_of(choices: Sequence[Name], chosen: Sequence[str], name: str) -> tuple[Name, ...]:
    """`chosen`, which is one name or several, checked against `choices`."""
    chosen = [chosen] if isinstance(chosen, str) else list(chosen)
    if not chosen:
        raise ValueError(f"{name} is empty")
    return tuple(choices[position_in(choices, item, name)] for item in chosen)


def _axis(name: str, values: ArrayLike) -> Floats:
    axis = np.array(real_array(values, name), dtype=np.float64, ndmin=1)
    if axis.ndim != 1 or not axis.size:
        raise ValueError(f"{name} must be a list of at least one number")
    return axis


class _Runner:
    """Sums the errors of one run within each window, for a group of (λ, ridge) settings."""

    def __init__(
        self,
        process: MRP,
        features: Floats,
        gamma: float,
        methods: tuple[Method, ...],
        steps: NDArray[np.int64],
    ) -> None:
        self.process, self.features, self.gamma = process, features, gamma
        self.methods, self.steps = methods, steps
        self.metric = RelativeError(process, features, gamma)
        largest_sum = steps[-1] * np.square(features).sum(axis=1).max()
        self.smallest_ridge = _SMALLEST_RELATIVE_RIDGE * largest_sum
        k = features.shape[1]
        require_memory(8 * core.lanes * core.thread_limit() * k * k, f"a sweep of {k:,} features")
        factor = self.metric.factor
        self.tables = (
            *(np.ascontiguousarray(features), sparse_chunk(features, 0, len(features))),
            *(np.ascontiguousarray(factor), sparse_chunk(factor, 0, len(factor))),
        )

    def groups(self, settings: Floats) -> list[NDArray[np.intp]]:
        """The indices of `settings`, split into the tasks of one run."""
        small = settings[:, 1] < self.smallest_ridge
        work = int(self.steps[-1]) * self.features.shape[1] ** 2
        size = core.lanes * max(1, _TASK_WORK // (work * core.lanes))
        shared = np.flatnonzero(~small)
        return [*(shared[i : i + size] for i in range(0, len(shared), size)), *np.argwhere(small)]

    def errors(self, seed: int, settings: Floats) -> Floats:
        """(method, setting, window) sums."""
        sample = self.process.sample(self.steps[-1], seed)
        if settings[0, 1] < self.smallest_ridge:
            return np.array([[self._one(sample, method, *settings[0])] for method in self.methods])
        # The last register is filled up with repeats.
        registers = -(-len(settings) // core.lanes)
        lams, ridges = (np.resize(column, (registers, core.lanes)) for column in settings.T)
        problem = *self.tables, self.metric.target, float(self.gamma)
        sums = core.sweep(*problem, *sample[:4], self.steps, lams, ridges).transpose(2, 0, 3, 1)
        sums = sums.reshape(len(METHODS), -1, len(self.steps))[:, : len(settings)]
        sums[np.isnan(sums)] = np.inf  # Boyan's and Mixed's matrices can be exactly singular.
        return sums[[METHODS.index(method) for method in self.methods]]

    def _one(self, sample: Sample, method: Method, lam: float, ridge: float) -> Floats:
        k = self.features.shape[1]
        estimator = lstd.LSTD(k, gamma=self.gamma, lam=lam, method=method, ridge=ridge)
        errors = [
            self.metric(estimator.track_weights(*chunk.rows(self.features)))
            for chunk in sample.chunks(max(1, 2**18 // k))
        ]
        return np.add.reduceat(np.concatenate(errors), np.append(0, self.steps[:-1]))
