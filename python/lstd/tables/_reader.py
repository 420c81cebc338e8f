"""A table's rows as checked columns of numbers, a batch at a time."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lstd._checks import LARGEST_INPUT
from lstd._native import core
from lstd._types import Floats
from lstd.tables import _cells
from lstd.tables._layout import Decimal
from lstd.tables._schema import Schema
from lstd.tables._sql import to_bytes, to_numpy
from lstd.tables._table import Column, Table
from lstd.tables._text import listed, shown

_NO_INTEGER = np.iinfo(np.int64).min
_AN_ID = "an episode's id"
_DATES = {"dmy": "15.01.2025", "mdy": "01/15/2025", "ymd": "25/01/15"}


@dataclasses.dataclass(frozen=True)
class Batch:
    """Consecutive rows. A column that the layout does not name is None."""

    start: int
    x: list[Floats]  # the features, or the state's index
    reward: Floats | None
    terminated: Floats | None
    episode: NDArray[Any] | None  # 64-bit integers, and more bits for ids that are text
    episode_check: NDArray[Any] | None
    time: NDArray[Any] | None


@dataclasses.dataclass(frozen=True)
class _Field:
    column: Column
    sql: str
    expected: str
    dtype: type = np.float64

    @property
    def is_plain(self) -> bool:
        """Whether it is just the column's number."""
        return not _cells.is_text(self.column) and self.sql == _cells.number(self.column, "point")

    @property
    def without_nulls(self) -> str:
        if self.dtype is np.int64:
            return f"coalesce({self.sql}, {_NO_INTEGER})::BIGINT"
        return f"coalesce({self.sql}, 'nan'::DOUBLE)"


def read_batches(
    table: Table, schema: Schema, decimal: Decimal, rows: range | None = None
) -> Iterator[Batch]:
    """All rows, or some if the table can seek. Raises at the first bad cell."""
    layout = schema.layout
    fields = _fields(table, schema, decimal)
    floats = table.parquet.floats if table.parquet else set()
    unparsed = {
        key: f.column.name for key, f in fields.items() if f.is_plain and f.column.name in floats
    }
    selected = {key: field.without_nulls for key, field in fields.items() if key not in unparsed}
    if layout.state:
        selected["state"] = _cells.label(table[layout.state])
    ids = table[layout.episode] if layout.episode and "episode" not in fields else None
    if ids:
        selected["id"] = f"coalesce({_cells.label(ids)}, '')"
    start = rows.start if rows else 0
    index_of = {label: i for i, label in enumerate(schema.states)}

    batches = table.batches(selected, unparsed, rows)
    for batch in batches:
        values = {key: to_numpy(batch[key], field.dtype) for key, field in fields.items()}
        faults = _first_faults(fields, values)
        x = [values[f"x{i}"] for i in range(len(layout.features))]
        if layout.state:
            x = [_state_indices(batch["state"], index_of)]
            # When fitting, every label is a state, and only an empty cell is at fault.
            known = "a state" if layout.reward else f"one of the states {listed(schema.states)}"
            faults.append(_first(x[0] < 0, _Field(table[layout.state], "", known)))
        if ids:
            offsets, text = to_bytes(batch["id"])
            values["episode"], values["episode_check"] = core.episode_keys(offsets, text)
            faults.append(_first(np.diff(offsets) == 0, _Field(ids, "", _AN_ID)))
        if any(faults):
            row, field = min(filter(None, faults), key=lambda fault: fault[0])
            batches.close()  # A session runs one query at a time.
            raise _bad_cell(table, start + row, field)
        others = "reward", "terminated", "episode", "episode_check", "time"
        yield Batch(start, x, *map(values.get, others))
        start += len(x[0])


def _fields(table: Table, schema: Schema, decimal: Decimal) -> dict[str, _Field]:
    layout, fields = schema.layout, {}
    a_number = f"a number up to 1e100, with a decimal {decimal}"

    def add(key: str, name: str, sql: Callable[[Column, Decimal], str], expected: str) -> None:
        fields[key] = _Field(table[name], sql(table[name], decimal), expected)

    if layout.reward:
        add("reward", layout.reward, _cells.number, a_number)
    for i, name in enumerate(layout.features):
        add(f"x{i}", name, _cells.feature, a_number)
    if layout.terminated:
        add("terminated", layout.terminated, _cells.flag, "true or false, yes or no, 1 or 0")
    if layout.episode and _cells.is_integer(column := table[layout.episode]):
        fields["episode"] = _Field(column, column.sql, _AN_ID, np.int64)
    if layout.time and schema.clock:
        column = table[layout.time]
        sql = _cells.time(column, schema.clock, decimal, schema.date_order)
        a_date = (
            f"a date such as 2025-01-15, {_DATES[schema.date_order or 'dmy']} or 15 Jan 2025 09:30"
        )
        expected = "a number, as in other rows" if schema.clock in ("integer", "real") else a_date
        fields["time"] = _Field(
            column, sql, expected, np.float64 if schema.clock == "real" else np.int64
        )
    return fields


def _state_indices(labels: Any, index_of: dict[str, int]) -> Floats:
    """-1 where the label is missing or unknown."""
    encoded = labels.dictionary_encode(null_encoding="encode")
    found = [index_of.get(label, -1) for label in encoded.dictionary.to_pylist()]
    return np.array(found, np.float64).take(to_numpy(encoded.indices, np.intp))


def _first_faults(
    fields: dict[str, _Field], values: dict[str, NDArray[Any]]
) -> list[tuple[int, _Field] | None]:
    reals = [key for key, field in fields.items() if field.dtype is np.float64]
    # One call usually clears them all, where NumPy's many would keep threads queuing for the GIL.
    suspects = [] if core.all_within([values[key] for key in reals], LARGEST_INPUT) else reals
    faults = [_first(~(np.abs(values[key]) <= LARGEST_INPUT), fields[key]) for key in suspects]
    integers = [key for key in fields if key not in reals]
    return faults + [_first(values[key] == _NO_INTEGER, fields[key]) for key in integers]


def _first(is_bad: NDArray[np.bool_], field: _Field) -> tuple[int, _Field] | None:
    return (int(is_bad.argmax()), field) if is_bad.any() else None


def _bad_cell(table: Table, row: int, field: _Field) -> ValueError:
    cell = (table.cell(row, field.column) or "").strip()
    found = f"found {shown(cell)}" if cell else "the cell is empty"
    return ValueError(f"{table.place(row, field.column)}: expected {field.expected}, but {found}")
