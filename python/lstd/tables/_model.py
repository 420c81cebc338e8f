"""What a fit to a log returns: an evaluation that knows its columns and labels."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstd._archive import Archive
from lstd._types import Floats, Path
from lstd.evaluation import Evaluation
from lstd.evaluation.plots import plot_points
from lstd.tables._export import write_with_columns
from lstd.tables._layout import INTERCEPT, Decimal, Layout
from lstd.tables._reader import read_batches
from lstd.tables._schema import Schema
from lstd.tables._sources import one_source
from lstd.tables._survey import decimal_mark
from lstd.tables._table import Table, open_alone
from lstd.tables._text import printable

_SETTINGS = "state", "features", "states", "n_episodes", "n_cut"


class Estimates(NamedTuple):
    value: Floats
    low: Floats
    high: Floats


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class TableModel:
    """Values of a log's states, or weights of its features, with intervals.

    Attributes:
        evaluation: the underlying fit, with `gamma`, `lam`, `ridge` and `r_squared`.
        state, features: the columns that a table to predict for must have.
        states, visits: each state's label and number of rows. Empty with features.
        n_episodes, n_cut: the episodes in the log, and those it left unfinished.
    """

    evaluation: Evaluation
    state: str | None
    features: list[str]
    states: list[str]
    visits: NDArray[np.int64]
    n_episodes: int
    n_cut: int
    _centre: Floats  # subtracted from (1, features) before the fit

    @property
    def names(self) -> list[str]:
        """The states, or the intercept and the features."""
        return self.states if self.state else [INTERCEPT, *self.features]

    def estimates(self, level: float = 0.95) -> Estimates:
        """The value of each state, or the weight of each feature, in the order of `names`."""
        k = len(self.names)
        if self.state:
            return self._at(np.arange(k), level)
        x = np.eye(k)
        x[0] -= self._centre
        return self._at(x, level)

    def predict(self, table: Any, *, decimal: Decimal | None = None) -> Floats:
        """The value of each row of a file or frame."""
        with self._rows_of(table, decimal) as (_, batches):
            return np.concatenate([np.empty(0), *map(self.evaluation.predict, batches)])

    def interval(
        self, table: Any, level: float = 0.95, *, decimal: Decimal | None = None
    ) -> tuple[Floats, Floats]:
        """`(low, high)` around each row's value."""
        with self._rows_of(table, decimal) as (_, batches):
            _, low, high = np.hstack([np.empty((3, 0)), *self._estimates_for(batches, level)])
        return low, high

    def write_predictions(
        self, table: Any, output: "Path | None", *, decimal: Decimal | None = None
    ) -> None:
        """Write the table with the columns value, low and high added, to a file or as CSV to
        standard output. Rows are streamed, so the table may be larger than memory."""
        with self._rows_of(table, decimal) as (opened, batches):
            added = map(Estimates._asdict, self._estimates_for(batches))
            write_with_columns(opened, Estimates._fields, added, output)

    def to_dict(self) -> dict[str, Any]:
        """What `lstd fit --json` prints. An infinite bound is None."""
        fit = self.evaluation
        entries: dict[str, dict[str, Any]] = {
            name: {
                field: float(number) if math.isfinite(number) else None
                for field, number in zip(Estimates._fields, numbers, strict=True)
            }
            for name, *numbers in zip(self.names, *self.estimates(), strict=True)
        }
        for state, visits in zip(self.states, self.visits.tolist(), strict=True):
            entries[state]["visits"] = visits
        return {
            "n_transitions": fit.n_transitions,
            "n_episodes": self.n_episodes,
            "n_cut": self.n_cut,
            "gamma": fit.gamma,
            "lam": fit.lam,
            "ridge": np.asarray(fit.ridge).tolist(),
            "r_squared": fit.r_squared,
            "values" if self.state else "weights": entries,
        }

    def plot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """Draw `estimates` as points with error bars on Matplotlib axes, and return the axes."""
        ax = plot_points(list(map(printable, self.names)), *self.estimates(level), ax)
        ax.set_xlabel(printable(self.state or "feature"), parse_math=False, usetex=False)
        ax.set_ylabel(f"{'value' if self.state else 'weight'}, with {level:.0%} interval")
        return ax

    def save(self, path: Path) -> None:
        """Write a file for `lstd.load` and `lstd predict`."""
        inner = self.evaluation._to_archive()
        settings = {name: getattr(self, name) for name in _SETTINGS}
        arrays = inner.arrays | {"visits": self.visits, "centre": self._centre}
        Archive("TableModel", settings | {"evaluation": inner.settings}, arrays).write(path)

    @classmethod
    def _from_archive(cls, archive: Archive, features: Any) -> "TableModel":
        inner = Archive("Evaluation", archive.settings["evaluation"], archive.arrays)
        return cls(
            Evaluation._from_archive(inner, None),
            visits=archive.arrays["visits"],
            _centre=archive.arrays["centre"],
            **{name: archive.settings[name] for name in _SETTINGS},
        )

    def __repr__(self) -> str:
        fit = self.evaluation
        header = [printable(self.state), "value"] if self.state else ["feature", "weight"]
        columns = [list(map(printable, self.names))]
        columns += [[f"{number:.6g}" for number in numbers] for numbers in self.estimates()]
        columns += [[f"{n:,}" for n in self.visits]] if self.state else []
        titles = [*header, "low", "high", "visits"]
        columns = [[title, *cells] for title, cells in zip(titles, columns, strict=False)]
        widths = [max(map(len, cells)) for cells in columns]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in zip(*columns, strict=True)
        ]
        ridge = fit.ridge if isinstance(fit.ridge, str | float) else "by feature"
        return "\n".join(
            [
                *lines,
                "",
                f"rows {fit.n_transitions:,}, episodes {self.n_episodes:,}, "
                f"unfinished {self.n_cut:,}",
                f"gamma {fit.gamma:g}, lam {fit.lam:g}, ridge {ridge}, 95% intervals, "
                f"R-squared of returns {fit.r_squared:.3f}",
            ]
        )

    def _at(self, observations: NDArray[Any], level: float = 0.95) -> Estimates:
        fit = self.evaluation
        return Estimates(fit.predict(observations), *fit.interval(observations, level))

    def _estimates_for(
        self, batches: Iterator[NDArray[Any]], level: float = 0.95
    ) -> Iterator[Estimates]:
        if not self.state:
            return (self._at(x, level) for x in batches)
        by_state = np.array(self.estimates(level))
        return (Estimates(*by_state[:, states]) for states in batches)

    @contextlib.contextmanager
    def _rows_of(
        self, table: Any, decimal: Decimal | None
    ) -> Iterator[tuple[Table, Iterator[NDArray[Any]]]]:
        """The table opened, and its rows in batches that `evaluation` takes."""
        layout = Layout(state=self.state, features=tuple(self.features), decimal=decimal)
        with open_alone(one_source(table), layout.columns) as opened:
            batches = read_batches(
                opened, Schema(layout, self.states), decimal_mark(opened, layout)
            )
            yield opened, (self._observations(batch.x) for batch in batches)

    def _observations(self, columns: list[Floats]) -> NDArray[Any]:
        if self.state:
            return columns[0].astype(np.int64)
        x: Floats = np.column_stack([np.ones(len(columns[0])), *columns]) - self._centre
        return x
