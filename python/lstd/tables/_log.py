"""A log that has been read, checked and put in order, ready for any number of fits."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from lstd._ridge import Ridge
from lstd._types import Floats
from lstd.evaluation.tuning import check_settings
from lstd.tables._faults import explained
from lstd.tables._layout import DateOrder, Decimal, EpisodesEnd, Layout
from lstd.tables._local import LocalRunner
from lstd.tables._model import TableModel
from lstd.tables._partition import Partition
from lstd.tables._passes import evaluate_complete, evaluate_cut
from lstd.tables._records import REWARD
from lstd.tables._schema import common_schema
from lstd.tables._sources import Source, find_sources, name_of
from lstd.tables._split import Split, plan
from lstd.tables._steps import Walk, block_rows
from lstd.tables._survey import Survey, survey
from lstd.tables._text import shown

# A column further from zero than this many times its spread would lose digits to the intercept.
_FAR = 100


class Runner(Protocol):
    """Where the work is done."""

    n_workers: int
    max_tasks: float  # for reading

    def threads_for(self, n_tasks: int) -> int:
        """How many threads each may use, when that many tasks run together."""

    def map(self, job: Callable[[Any], Any], items: Sequence[Any], label: str) -> Iterator[Any]: ...

    def load(self, splits: Sequence[Split]) -> None:
        """Make the partitions."""

    def total(self, job: Callable[[Partition], Any]) -> Any:
        """The sum of `job` over the partitions."""

    def close(self) -> None: ...


def read(
    log: Any,
    *,
    reward: str,
    state: str | None = None,
    features: Sequence[str] = (),
    episode: str | None = None,
    time: str | None = None,
    terminated: str | None = None,
    episodes_end: EpisodesEnd | None = None,
    decimal: Decimal | None = None,
    date_order: DateOrder | None = None,
    scheduler: Any = None,
) -> "Log":
    """Read a log with one row for each step. Use the result in a `with` block.

    Args:
        log: a path, folder or glob pattern, a pandas, Polars or Arrow frame, or a list of those.
        reward: the column with the reward received on leaving the row's state.
        state: a column of labels, each of which gets a value. Or give
        features: columns of numbers, in which values are linear, with an intercept.
        episode: the column that tells episodes apart. Without it, the rows are one run.
        time: the column that orders rows. Without it, they are taken as they come.
        terminated: a column that is true on a row after which the future is worth 0. Or give
        episodes_end: "terminated" or "truncated", for the last row of every episode.
        decimal: "point" or "comma", if the numbers do not tell.
        date_order: "dmy", "mdy" or "ymd", if the dates do not tell.
        scheduler: a Dask client or cluster, a scheduler's address, or "local" to start a cluster.
    """
    names = (features,) if isinstance(features, str) else tuple(features)
    layout = Layout(
        reward, state, names, episode, time, terminated, episodes_end, decimal, date_order
    )
    if reward is None:
        raise TypeError("reward must name a column")
    return Log(log, layout, scheduler)


def fit(
    log: Any,
    *,
    gamma: float,
    lam: float | Literal["auto"] = "auto",
    ridge: Ridge | Literal["auto"] = "minimal",
    **columns: Any,
) -> TableModel:
    """`lstd fit` as a function: `read` with these `columns` and options, then `Log.fit`."""
    # A mistyped setting is refused before the long read, which tells how many ridges are due.
    check_settings(gamma, lam, ridge, k=np.size(ridge))
    with read(log, **columns) as opened:
        return opened.fit(gamma=gamma, lam=lam, ridge=ridge)


class Log:
    """What `read` returns. It holds scratch files, or memory on a cluster, until it is closed.

    Attributes:
        states: the labels of the states, or an empty list with `features`.
        n_transitions: the number of rows.
        n_episodes, n_cut: the number of episodes, and of those that the log leaves unfinished.
    """

    def __init__(self, log: Any, layout: Layout, scheduler: Any) -> None:
        self._sources = find_sources(log)
        with contextlib.ExitStack() as stack:
            runner = stack.enter_context(contextlib.closing(_start_runner(scheduler)))
            surveys = _survey_all(runner, self._sources, layout)
            schema = common_schema(surveys, layout)
            with explained(self._sources, schema):
                runner.load(plan(surveys, schema, runner.n_workers, runner.max_tasks))
                counts: list[_Count] = runner.total(_count)
            offsets = [0, *itertools.accumulate(count.n_rows for count in counts)]
            self._walk = Walk(schema, runner.total(functools.partial(block_rows, offsets)))
            stack.pop_all()
        self._runner: Runner | None = runner
        self._sample = np.concatenate([count.sample for count in counts])
        self._visits = collections.Counter[str]()
        for found in surveys:
            self._visits.update(found.visits)
        self.states = schema.states
        self.n_transitions = offsets[-1]
        self.n_episodes = sum(count.n_episodes for count in counts)
        self.n_cut = self.n_episodes - sum(count.n_terminated for count in counts)

    def fit(
        self,
        *,
        gamma: float,
        lam: float | Literal["auto"] = "auto",
        ridge: Ridge | Literal["auto"] = "minimal",
    ) -> TableModel:
        """Values and intervals, with the settings of `lstd.evaluate`."""
        if self._runner is None:
            raise ValueError("this log is closed: read it again")
        schema, layout = self._walk.schema, self._walk.schema.layout
        check_settings(gamma, lam, ridge, schema.k)
        if gamma == 1 and self.n_cut == self.n_episodes:
            column = f" (column {shown(layout.terminated)})" if layout.terminated else ""
            raise ValueError(
                f"gamma is 1 and no row of {name_of(self._sources)} is terminated{column}, so the "
                "sum of rewards never ends. Lower --gamma, or mark the endings with --terminated "
                "or --episodes-end"
            )
        # A ridge pulls the intercept toward 0, so it would notice a shift of the columns.
        shift = not self.states and isinstance(ridge, str) and ridge == "minimal"
        walk = dataclasses.replace(self._walk, centre=self._centre() if shift else None)
        evaluate = evaluate_cut if self.n_cut else evaluate_complete
        with explained(self._sources, schema):
            evaluation = evaluate(self._runner.total, walk, gamma, lam, ridge)
        return TableModel(
            evaluation,
            layout.state,
            list(layout.features),
            self.states,
            np.array([self._visits[state] for state in self.states], np.int64),
            self.n_episodes,
            self.n_cut,
            np.zeros(schema.k) if walk.centre is None else walk.centre,
        )

    def close(self) -> None:
        runner, self._runner = self._runner, None
        if runner:
            runner.close()

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _centre(self) -> Floats | None:
        middle = np.median(self._sample, axis=0)
        spread = np.median(np.abs(self._sample - middle), axis=0)
        centre = np.where(np.abs(middle) > _FAR * np.maximum(spread, 1e-300), middle, 0.0)
        return np.append(0, centre) if centre.any() else None


def _start_runner(scheduler: Any) -> Runner:
    if scheduler is None:
        return LocalRunner()
    from lstd.tables._dask import DaskRunner

    return DaskRunner(scheduler)


def _survey_all(runner: Runner, sources: Sequence[Source], layout: Layout) -> list[Survey]:
    size = math.ceil(len(sources) / (4 * runner.n_workers))
    groups = [sources[i : i + size] for i in range(0, len(sources), size)]
    job = functools.partial(survey, layout=layout, threads=runner.threads_for(len(groups)))
    surveys = list(itertools.chain.from_iterable(runner.map(job, groups, "checking")))
    if not any(found.n_rows for found in surveys):
        raise ValueError(f"there are no rows in {name_of(sources)}")
    return surveys


class _Count(NamedTuple):
    n_rows: int
    n_episodes: int
    n_terminated: int
    sample: Floats  # some rows' features


def _count(partition: Partition) -> list[_Count]:
    terminated = partition.terminated.view()
    sample = partition.records.view()[:256, REWARD + 1 :].copy().view(np.float64)
    return [_Count(len(partition), len(terminated), int(terminated.sum()), sample)]
