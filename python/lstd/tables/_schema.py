"""What holds for all the sources of a log, settled from their surveys."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence

from lstd._checks import require_memory
from lstd.tables import _cells
from lstd.tables._cells import Clock
from lstd.tables._layout import DATE_ORDERS, DateOrder, Layout
from lstd.tables._sources import Source
from lstd.tables._sql import literal
from lstd.tables._survey import Survey
from lstd.tables._table import open_alone
from lstd.tables._text import fold, shown

_FEW_STATES = 16
# How many k × k matrices a fit holds at its peak, with four threads and λ to choose.
_MATRICES = 64


@dataclasses.dataclass(frozen=True)
class Schema:
    layout: Layout
    states: list[str]
    clock: Clock | None = None
    date_order: DateOrder | None = None  # None where all dates are ISO 8601

    @property
    def k(self) -> int:
        return len(self.states) if self.layout.state else 1 + len(self.layout.features)

    @property
    def is_sparse(self) -> bool:
        """Whether feature vectors are. With few states, dense ones are quicker."""
        return len(self.states) > _FEW_STATES


def common_schema(surveys: Sequence[Survey], layout: Layout) -> Schema:
    return Schema(
        layout,
        _common_states(surveys, layout),
        _common_clock(surveys, layout),
        _common_date_order(surveys, layout),
    )


def _common_clock(surveys: Sequence[Survey], layout: Layout) -> Clock | None:
    """The one kind of time that holds those of all the sources."""
    kinds = {s.clock: s.source.name for s in surveys if s.clock}
    dates = [name for kind, name in kinds.items() if kind in ("date", "nanosecond")]
    numbers = [name for kind, name in kinds.items() if kind in ("integer", "real")]
    if dates and numbers:
        raise ValueError(
            f"column {shown(layout.time)} holds numbers in {numbers[0]} but not in {dates[0]}, "
            "so their rows cannot be put in order"
        )
    if len(kinds) > 1:
        return "date" if dates else "real"
    return next(iter(kinds), None)


def _common_date_order(surveys: Sequence[Survey], layout: Layout) -> DateOrder:
    """The order that reads the most dates. One file of a daily export can settle it for all."""
    if layout.date_order or not layout.time:
        return layout.date_order or "dmy"
    readable = collections.Counter(dict.fromkeys(DATE_ORDERS, 0))
    for found in surveys:
        readable.update(found.readable)
    best = [order for order, n in readable.items() if n == max(readable.values())]
    for found in surveys:
        for orders, cell in found.two_readings.items():
            if orders.issubset(best):
                options = " or ".join(f"--date-order {order}" for order in best)
                raise ValueError(
                    f"{_place_of(found.source, layout, layout.time, cell)}: {shown(cell)} can be "
                    f"read as more than one date, and no other row settles it. Give {options}"
                )
    return best[0]


def _common_states(surveys: Sequence[Survey], layout: Layout) -> list[str]:
    """Every state's label, numbers first and in their own order."""
    if not layout.state:
        return []
    source_of: dict[str, Source] = {}
    for found in surveys:
        for label in found.visits:
            source_of.setdefault(label, found.source)
        require_memory(
            8 * _MATRICES * len(source_of) ** 2,
            f"{found.source.name}, column {shown(layout.state)}: too many states. Group them, or "
            f"use --features for measurements. Even the first {len(source_of):,}",
        )
    states = sorted(source_of, key=_natural_order)
    for twins in _twins(states):
        first, second = (
            f"{shown(label)} ({_place_of(source_of[label], layout, layout.state, label)})"
            for label in twins
        )
        raise ValueError(
            f"the states {first} and {second} differ only by case, spacing or the like. "
            "Spell them alike if they are one state, or rename one if not"
        )
    return states


def _natural_order(label: str) -> tuple[float, str]:
    return int(label) if label.removeprefix("-").isdecimal() else float("inf"), label


def _twins(labels: Iterable[str]) -> Iterable[tuple[str, str]]:
    seen: dict[str, str] = {}
    for label in labels:
        stem = fold(label).strip('"').removesuffix(".0").removesuffix(".")
        if seen.setdefault(stem, label) != label:
            yield seen[stem], label


def _place_of(source: Source, layout: Layout, name: str, cell: str) -> str:
    with open_alone(source, layout.columns) as table:
        column = table[name]
        return table.place(table.first_row(f"{_cells.label(column)} = {literal(cell)}"), column)
