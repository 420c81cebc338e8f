"""A log that has been read, checked and put in order, ready for any number of fits."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

import lstd
from lstd._types import Floats
from lstd.evaluation.solution import Ridge
from lstd.tables import _survey
from lstd.tables._layout import DateOrder, Decimal, EpisodesEnd, Layout
from lstd.tables._local import LocalRunner
from lstd.tables._model import TableModel
from lstd.tables._partition import BadPair, Partition, SameTime
from lstd.tables._passes import evaluate_log
from lstd.tables._reader import Schema
from lstd.tables._records import ORIGIN, REWARD, ROW_BITS
from lstd.tables._sources import find_sources
from lstd.tables._split import Split, plan
from lstd.tables._sql import session
from lstd.tables._steps import Walk, block_rows
from lstd.tables._successors import (
    Moments,
    Successors,
    endless_states,
    fit_successors,
    sum_moments,
)
from lstd.tables._table import open_table
from lstd.tables._text import listed, shown

# A column further from zero than this many times its spread would lose digits to the intercept.
_FAR = 100


class Runner(Protocol):
    """Where the work is done."""

    n_workers: int
    max_tasks: float  # for reading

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
    _check_settings(gamma, lam, ridge)
    with read(log, **columns) as opened:
        return opened.fit(gamma=gamma, lam=lam, ridge=ridge)


def _check_settings(gamma: float, lam: Any, ridge: Any) -> None:
    """Refuse a mistyped setting before a long read."""
    scalar = np.ndim(ridge) == 0 and ridge != "auto"
    lstd.LSTD(1, gamma=gamma, lam=0 if lam == "auto" else lam, ridge=ridge if scalar else 0)


class Log:
    """What `read` returns. It holds scratch files, or memory on a cluster, until it is closed.

    Attributes:
        states: the labels of the states, or an empty list with `features`.
        n_transitions: the number of rows.
        n_episodes, n_cut: the number of episodes, and of those that the log leaves unfinished.
    """

    def __init__(self, log: Any, layout: Layout, scheduler: Any) -> None:
        self._sources, self._layout = find_sources(log), layout
        with contextlib.ExitStack() as stack:
            self._runner = _start_runner(scheduler)
            stack.callback(self._runner.close)
            schema, surveys = self._look_over()
            try:
                runner = self._runner
                runner.load(plan(surveys, schema, runner.n_workers, runner.max_tasks))
                counts: list[_Count] = self._runner.total(_count)
            except BadPair as pair:
                raise ValueError(self._explain(pair)) from None
            offsets = [0, *itertools.accumulate(count.n_rows for count in counts)]
            self._walk = Walk(schema, self._runner.total(functools.partial(block_rows, offsets)))
            self._cleanup = stack.pop_all()
        self._closed = False
        self._sample = np.concatenate([count.sample for count in counts])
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
        _check_settings(gamma, lam, ridge)
        if gamma == 1 and self.n_cut == self.n_episodes:
            column = self._layout.terminated
            raise ValueError(
                f"gamma is 1 and no row of {self._name} is terminated"
                f"{f' (column {shown(column)})' if column else ''}, so the sum of rewards never "
                "ends. Lower --gamma, or mark the endings with --terminated or --episodes-end"
            )
        # A ridge pulls the intercept toward 0, so it would notice a shift of the columns.
        shift = not self.states and isinstance(ridge, str) and ridge == "minimal"
        walk = dataclasses.replace(self._walk, centre=self._centre() if shift else None)
        moments, successors = self._moments(walk)
        visits = None
        if self.states and moments:
            visits = moments.gram.diagonal()
            if gamma == 1 and (endless := endless_states(moments)):
                raise ValueError(
                    f"{self._name}, column {shown(self._layout.state)}: gamma is 1, and the log "
                    f"never leads from {listed([self.states[i] for i in endless])} to a "
                    "termination. Lower --gamma, or mark where those episodes end"
                )
        evaluation = evaluate_log(self._runner.total, walk, successors, gamma, lam, ridge)
        return TableModel(
            evaluation,
            self._layout.state,
            list(self._layout.features),
            self.states,
            np.empty(0, np.int64) if visits is None else visits.astype(np.int64),
            self.n_episodes,
            self.n_cut,
            np.zeros(walk.schema.k) if walk.centre is None else walk.centre,
        )

    def close(self) -> None:
        self._closed = True
        self._cleanup.close()

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def _name(self) -> str:
        more = len(self._sources) - 1
        return self._sources[0].name + (f" and {more} more" if more else "")

    def _look_over(self) -> tuple[Schema, list[_survey.Survey]]:
        layout, sources = self._layout, self._sources
        size = math.ceil(len(sources) / (4 * self._runner.n_workers))
        groups = [sources[i : i + size] for i in range(0, len(sources), size)]
        job = functools.partial(_survey.survey, layout=layout)
        surveys = list(itertools.chain.from_iterable(self._runner.map(job, groups, "checking")))
        if not any(found.n_rows for found in surveys):
            raise ValueError(f"there are no rows in {self._name}")
        schema = Schema(
            layout,
            _survey.common_states(surveys, layout),
            _survey.common_clock(surveys, layout),
            _survey.common_date_order(surveys, layout),
        )
        return schema, surveys

    def _centre(self) -> Floats | None:
        middle = np.median(self._sample, axis=0)
        spread = np.median(np.abs(self._sample - middle), axis=0)
        centre = np.where(np.abs(middle) > _FAR * np.maximum(spread, 1e-300), middle, 0.0)
        return np.append(0, centre) if centre.any() else None

    def _moments(self, walk: Walk) -> tuple[Moments | None, Successors | None]:
        if self._closed:
            raise ValueError("this log is closed: read it again")
        if not (self.n_cut or self.states):
            return None, None
        moments = self._runner.total(functools.partial(_sum_moments, walk))
        if not self.n_cut:
            return moments, None
        successors = fit_successors(moments, walk.schema)
        if successors.unknown:
            direction, index = successors.unknown
            _, origin = max(self._runner.total(functools.partial(_furthest_cut, walk, direction)))
            column = self._layout.state or self._layout.features[index - 1]
            place, cell = self._cell(origin, column)
            remedy = "merge the state with a similar one" if self.states else "leave the column out"
            raise ValueError(
                f"{place}: the log ends here in mid-episode, and no row with {shown(cell)} has a "
                f"next row to show what follows. Add later rows, {remedy}, or mark the row as "
                "terminated if the episode did end"
            )
        return moments, successors

    def _explain(self, pair: BadPair) -> str:
        layout = self._layout
        if isinstance(pair, SameTime):
            assert layout.time
            (first, time), (second, _) = (self._cell(o, layout.time) for o in sorted(pair.args))
            remedy = (
                "Remove or combine one" if layout.episode else "Name the episodes with --episode"
            )
            return (
                f"{second}: this episode already has a row at the time {shown(time)} "
                f"({first}). {remedy}"
            )
        assert layout.episode
        assert layout.terminated
        ending, _ = self._cell(pair.args[0], layout.terminated)
        after, episode = self._cell(pair.args[1], layout.episode)
        remedy = "" if layout.time else ". If the rows are not in time order, give --time"
        return (
            f"{after}: episode {shown(episode)} has a row after it terminated ({ending}). "
            f"Give what follows a termination its own id{remedy}"
        )

    def _cell(self, origin: int, name: str) -> tuple[str, str]:
        """Where a record's cell came from, and what it said."""
        index, row = divmod(origin, 1 << ROW_BITS)
        with (
            session() as opened,
            open_table(opened, self._sources[index], self._layout.columns) as table,
        ):
            return table.place(row, table[name]), table.cell(row, table[name]).strip()


def _start_runner(scheduler: Any) -> Runner:
    if scheduler is None:
        return LocalRunner()
    from lstd.tables._dask import DaskRunner

    return DaskRunner(scheduler)


class _Count(NamedTuple):
    n_rows: int
    n_episodes: int
    n_terminated: int
    sample: Floats  # some rows' features


def _count(partition: Partition) -> list[_Count]:
    terminated = partition.terminated.view()
    sample = partition.records.view()[:256, REWARD + 1 :].copy().view(np.float64)
    return [_Count(len(partition), len(terminated), int(terminated.sum()), sample)]


def _sum_moments(walk: Walk, partition: Partition) -> Moments:
    return sum_moments(walk.steps(partition), walk.schema)


def _furthest_cut(walk: Walk, direction: Floats, partition: Partition) -> list[tuple[float, int]]:
    """How far a cut row reaches along `direction` at most, and that row's origin."""
    best = (0.0, 0)
    for steps in walk.steps(partition):
        reach = np.abs(steps.x @ direction) * steps.cut
        best = max(best, (float(reach.max()), int(steps.positions[reach.argmax()])))
    return [(best[0], int(partition.records.view()[best[1], ORIGIN]))] if len(partition) else []
