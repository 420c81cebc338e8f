"""A first look at each source: its size, its states, and how it writes numbers and dates.

Formats are settled from whole columns, never from a sample, and never by guessing.
"""

import dataclasses
import itertools
from collections.abc import Sequence

from lstd.tables import _cells
from lstd.tables._cells import Clock
from lstd.tables._layout import DATE_ORDERS, DateOrder, Decimal, Layout
from lstd.tables._sources import Source
from lstd.tables._sql import session
from lstd.tables._table import Column, Table, open_table
from lstd.tables._text import shown

# One to three digits, a mark and three digits: 1,234 is a thousand to some and one to others.
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"

_FAR_TOO_MANY_STATES = 200_000


@dataclasses.dataclass(frozen=True)
class Survey:
    source: Source
    n_rows: int
    can_seek: bool
    decimal: Decimal
    visits: dict[str, int]  # the number of rows with each state label
    clock: Clock | None
    # How many dates each order can read, and the first date that two orders read differently.
    # Both are empty if no date needs an order.
    readable: dict[DateOrder, int]
    two_readings: dict[frozenset[DateOrder], str]


def survey(sources: Sequence[Source], layout: Layout, threads: int) -> list[Survey]:
    surveys = []
    with session(threads) as opened:
        for source in sources:
            with open_table(opened, source, layout.columns) as table:
                surveys.append(_survey(source, table, layout))
    return surveys


def _survey(source: Source, table: Table, layout: Layout) -> Survey:
    for name in layout.columns:
        table[name]  # Raises if it is missing.
    state, time = (table[name] if name else None for name in (layout.state, layout.time))
    clock = time and _cells.native_clock(time)
    # Text is slow to scan, so one scan gathers all that the queries below ask about.
    keys = dict.fromkeys(column.sql for column in (state, None if clock else time) if column)
    digest = table.select([*keys, "count(*) AS n", f"{_doubt(table, layout)} AS doubt"])
    table.session.db.execute(f"CREATE OR REPLACE TEMP TABLE digest AS {digest} GROUP BY ALL")
    [(n_rows, in_doubt)] = table.session.rows("SELECT sum(n), bool_or(doubt) FROM digest")
    decimal = layout.decimal or (_decimal_by_vote(table, layout) if in_doubt else "point")
    visits = _visits(table, state) if state else {}
    found = Survey(source, n_rows or 0, table.can_seek, decimal, visits, None, {}, {})
    if not (time and n_rows):
        return found
    return dataclasses.replace(found, clock=clock) if clock else _with_times(found, table, time)


def _visits(table: Table, column: Column) -> dict[str, int]:
    cells = f"SELECT {column.sql}, sum(n) AS n FROM digest GROUP BY ALL"
    labels = f"SELECT {_cells.label(column)} AS label, sum(n) FROM ({cells})"
    query = f"{labels} WHERE label IS NOT NULL GROUP BY ALL LIMIT {_FAR_TOO_MANY_STATES}"
    return dict(table.session.rows(query))


def decimal_mark(table: Table, layout: Layout) -> Decimal:
    """The one that the table's numbers use, for a table that needs no other survey."""
    if layout.decimal:
        return layout.decimal
    [(in_doubt, _)] = table.session.rows(table.select([_doubt(table, layout), "count(*)"]))
    return _decimal_by_vote(table, layout) if in_doubt else "point"


def _numbers_in_text(table: Table, layout: Layout) -> list[Column]:
    return [column for name in layout.numbers if _cells.is_text(column := table[name])]


def _doubt(table: Table, layout: Layout) -> str:
    """An aggregate: whether any number may have something other than a decimal point."""
    # Where semicolons separate cells, a point may well separate thousands.
    marks = ",." if table.delimiter == ";" else ","
    columns = _numbers_in_text(table, layout)
    doubts = [f"contains({c.sql}::VARCHAR, '{mark}')" for c in columns for mark in marks]
    return f"bool_or({' OR '.join(doubts)})" if doubts else "false"


def _decimal_by_vote(table: Table, layout: Layout) -> Decimal:
    columns = _numbers_in_text(table, layout)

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
    return "comma" if comma > point else "point"


def _with_times(found: Survey, table: Table, column: Column) -> Survey:
    """`found`, with the kind of time that a column of text holds."""
    distinct = f"(SELECT DISTINCT {column.sql} FROM digest)"
    # The usual cases first: just planning the query below takes longer than reading a small file.
    usual: dict[Clock, str] = {"date": _cells.iso_date(column), "integer": _cells.integer(column)}
    tests = ", ".join(f"count({sql}) = count(*)" for sql in usual.values())
    [passed] = table.session.rows(f"SELECT {tests} FROM {distinct}")
    for clock in itertools.compress(usual, passed):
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
