"""A first look at each source: its size, its states, and how it writes numbers and dates.

Formats are settled from whole columns, never from a sample, and never by guessing.
"""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Sequence

from lstd._checks import require_memory
from lstd.tables import _cells
from lstd.tables._cells import Clock
from lstd.tables._layout import DATE_ORDERS, DateOrder, Decimal, Layout
from lstd.tables._sources import Source
from lstd.tables._sql import literal, session
from lstd.tables._table import Column, Table, open_table
from lstd.tables._text import fold, shown

# One to three digits, a mark and three digits: 1,234 is a thousand to some and one to others.
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"

# How many k × k matrices a fit holds at its peak, with four threads and λ to choose.
_MATRICES = 64
_FAR_TOO_MANY_STATES = 200_000


@dataclasses.dataclass(frozen=True)
class Survey:
    source: Source
    n_rows: int
    can_seek: bool
    decimal: Decimal
    labels: list[str]
    clock: Clock | None
    # How many dates each order can read, and the first date that two orders read differently.
    # Both are empty if no date needs an order.
    readable: dict[DateOrder, int]
    two_readings: dict[frozenset[DateOrder], str]


def survey(sources: Sequence[Source], layout: Layout) -> list[Survey]:
    surveys = []
    with session() as opened:
        for source in sources:
            with open_table(opened, source, layout.columns) as table:
                surveys.append(_survey(source, table, layout))
    return surveys


def _survey(source: Source, table: Table, layout: Layout) -> Survey:
    for name in layout.columns:
        table[name]  # Raises if it is missing.
    n_rows, decimal = count_and_decimal(table, layout)
    labels = []
    if layout.state:
        column = table[layout.state]
        query = f"SELECT DISTINCT {_cells.label(column)} AS label FROM {_distinct(table, column)}"
        found = table.session.rows(f"{query} WHERE label IS NOT NULL LIMIT {_FAR_TOO_MANY_STATES}")
        labels = [label for (label,) in found]
    found_survey = Survey(source, n_rows, table.can_seek, decimal, labels, None, {}, {})
    if not (layout.time and n_rows):
        return found_survey
    return _with_times(found_survey, table, table[layout.time])


def _distinct(table: Table, column: Column) -> str:
    return f"(SELECT DISTINCT {column.sql} FROM {table.scan})"


def count_and_decimal(table: Table, layout: Layout) -> tuple[int, Decimal]:
    """The number of rows, and the decimal mark that the numbers in them use."""
    columns = [c for name in layout.numbers if _cells.is_text(c := table[name])]
    # Where semicolons separate cells, a point may well separate thousands.
    marks = ",." if table.delimiter == ";" else ","
    doubts = [f"contains({c.sql}::VARCHAR, '{mark}')" for c in columns for mark in marks]
    doubt = f"bool_or({' OR '.join(doubts) or 'false'})"
    [(n_rows, in_doubt)] = table.session.rows(table.select(["count(*)", doubt]))
    if layout.decimal or not in_doubt:
        return n_rows, layout.decimal or "point"

    def votes(mark: Decimal, other: Decimal) -> str:
        return " + ".join(
            f"count_if({_cells.number(c, mark)} IS NOT NULL AND {_cells.number(c, other)} IS NULL)"
            for c in columns
        )

    def unclear(column: Column) -> str:
        return f"regexp_full_match({_cells.text(column)}, '{_EITHER_WAY}')"

    counts = [votes("point", "comma"), votes("comma", "point")]
    [(point, comma, *unclear_in)] = table.session.rows(
        table.select([*counts, *(f"bool_or({unclear(c)})" for c in columns)])
    )
    if not (point or comma) and any(unclear_in):
        column = columns[unclear_in.index(True)]
        row = table.first_row(unclear(column))
        raise ValueError(
            f"{table.place(row, column)}: {shown(table.cell(row, column))} could have a decimal "
            "mark or a separator of thousands. Say which with --decimal point or --decimal comma"
        )
    return n_rows, "comma" if comma > point else "point"


def _with_times(found: Survey, table: Table, column: Column) -> Survey:
    if clock := _cells.native_clock(column):
        return dataclasses.replace(found, clock=clock)
    distinct = _distinct(table, column)
    # The usual cases first: just planning the query below takes longer than reading a small file.
    usual: dict[Clock, str] = {"date": _cells.iso_date(column), "integer": _cells.integer(column)}
    tests = ", ".join(f"count({sql}) = count(*)" for sql in usual.values())
    for clock in itertools.compress(
        usual, table.session.rows(f"SELECT {tests} FROM {distinct}")[0]
    ):
        return dataclasses.replace(found, clock=clock)
    readings = [f"{_cells.date(column, order)} AS {order}" for order in DATE_ORDERS]
    readings += [f"{_cells.integer(column)} AS whole", f"{_cells.text(column)} AS cell"]
    readings += [f"{_cells.number(column, found.decimal)} AS number"]
    pairs = [(a, b) for i, a in enumerate(DATE_ORDERS) for b in DATE_ORDERS[:i]]
    totals = [f"count({name})" for name in ("whole", "number", *DATE_ORDERS)]
    totals += [f"min(cell) FILTER ({a} <> {b})" for a, b in pairs]
    [(n_whole, n_numbers, *rest)] = table.session.rows(
        f"SELECT {', '.join(totals)} FROM (SELECT {', '.join(readings)} FROM {distinct})"
    )
    n_dates, examples = rest[: len(DATE_ORDERS)], rest[len(DATE_ORDERS) :]
    # The majority decides, so that the odd cell out is the one reported.
    if n_numbers >= max(*n_dates, 1):
        return dataclasses.replace(found, clock="integer" if n_whole == n_numbers else "real")
    return dataclasses.replace(
        found,
        clock="date",
        readable=dict(zip(DATE_ORDERS, n_dates, strict=True)),
        two_readings={frozenset(p): cell for p, cell in zip(pairs, examples, strict=True) if cell},
    )


def common_clock(surveys: Sequence[Survey], layout: Layout) -> Clock | None:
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


def common_date_order(surveys: Sequence[Survey], layout: Layout) -> DateOrder:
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


def common_states(surveys: Sequence[Survey], layout: Layout) -> list[str]:
    """Every state's label, numbers first and in their own order."""
    if not layout.state:
        return []
    source_of: dict[str, Source] = {}
    for found in surveys:
        for label in found.labels:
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
    with session() as opened, open_table(opened, source, layout.columns) as table:
        column = table[name]
        return table.place(table.first_row(f"{_cells.label(column)} = {literal(cell)}"), column)
