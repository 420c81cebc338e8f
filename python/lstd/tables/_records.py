"""A table's rows as checked records of fixed width, a batch at a time."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from lstd.tables import _cells
from lstd.tables._cells import Clock
from lstd.tables._layout import DateOrder, Decimal, Layout
from lstd.tables._sql import to_numpy
from lstd.tables._table import Column, Table
from lstd.tables._text import listed, shown

Records: TypeAlias = NDArray[np.void]

# A record's origin is its source's index, followed by this many bits for its row there.
ROW_BITS = 40

_LARGEST = 1e100  # as in the estimators
_NO_INTEGER = np.iinfo(np.int64).min
# Multiplying by this odd number, 2⁶⁴ over the golden ratio, spreads ids evenly and merges none.
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
_DATES = {"dmy": "15.01.2025", "mdy": "01/15/2025", "ymd": "25/01/15"}


@dataclasses.dataclass(frozen=True)
class Schema:
    """What holds for every source of a log."""

    layout: Layout
    states: list[str]
    clock: Clock | None = None
    date_order: DateOrder = "dmy"

    @property
    def k(self) -> int:
        return len(self.states) if self.layout.state else 1 + len(self.layout.features)

    @property
    def dtype(self) -> np.dtype[np.void]:
        """`x` is a state's index, or 1 and the features. Rows sort by the first three fields."""
        return np.dtype(
            [
                ("episode", np.uint64),
                ("episode_check", np.int64),
                ("time", np.float64 if self.clock == "real" else np.int64),
                ("origin", np.int64),
                ("terminated", np.float64),
                ("reward", np.float64),
                ("x", np.int64) if self.layout.state else ("x", np.float64, (self.k,)),
            ]
        )


@dataclasses.dataclass(frozen=True)
class _Field:
    column: Column
    sql: str
    expected: str
    is_integer: bool = False

    @property
    def without_nulls(self) -> str:
        if self.is_integer:
            return f"coalesce({self.sql}, {_NO_INTEGER})::BIGINT"
        return f"coalesce({self.sql}, 'nan'::DOUBLE)"


def read_records(
    table: Table,
    schema: Schema,
    decimal: Decimal,
    batch_rows: int,
    source_index: int = 0,
    rows: range | None = None,
) -> Iterator[Records]:
    """The records of all rows, or of some if the table can seek. Raises at the first bad cell."""
    layout = schema.layout
    fields = _fields(table, schema, decimal)
    selected = [f"{field.without_nulls} AS {name}" for name, field in fields.items()]
    if layout.episode:
        selected.append(f"({_cells.episode_key(table[layout.episode])[1]})::BIGINT AS checksum")
    if layout.state:
        selected.append(f"{_cells.label(table[layout.state])} AS state")
    query = table.select(selected)
    if rows:
        query += f" WHERE file_row_number >= {rows.start} AND file_row_number < {rows.stop}"
    start = rows.start if rows else 0
    index_of = {label: i for i, label in enumerate(schema.states)}

    batches = table.session.batches(query, batch_rows)
    for batch in batches:
        values = {name: to_numpy(batch[name]) for name in fields}
        faults = [_first_fault(fields[name], values[name]) for name in fields]
        records = np.empty(len(batch), schema.dtype)
        if layout.state:
            records["x"] = _state_indices(batch["state"], index_of)
            known = f"one of the states {listed(schema.states)}"
            faults.append(_first(records["x"] < 0, _Field(table[layout.state], "", known)))
        else:
            features = [values[f"x{i}"] for i in range(len(layout.features))]
            np.stack([np.ones(len(batch)), *features], axis=1, out=records["x"])
        if any(faults):
            row, field = min(filter(None, faults), key=lambda fault: fault[0])
            batches.close()  # A session runs one query at a time.
            raise _bad_cell(table, start + row, field)
        records["origin"] = np.arange(len(batch)) + (start + (source_index << ROW_BITS))
        records["episode"] = values["episode"].view(np.uint64) * _SPREAD if layout.episode else 0
        records["episode_check"] = to_numpy(batch["checksum"]) if layout.episode else 0
        records["time"] = values.get("moment", records["origin"])
        records["terminated"] = values.get("terminated", 0)
        records["reward"] = values.get("reward", 0)
        start += len(batch)
        yield records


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
    if layout.episode:
        column = table[layout.episode]
        fields["episode"] = _Field(column, _cells.episode_key(column)[0], "an episode's id", True)
    if layout.time and schema.clock:
        column = table[layout.time]
        sql = _cells.time(column, schema.clock, decimal, schema.date_order)
        a_date = f"a date such as 2025-01-15, {_DATES[schema.date_order]} or 15 Jan 2025 09:30"
        expected = "a number, as in other rows" if schema.clock in ("integer", "real") else a_date
        fields["moment"] = _Field(column, sql, expected, schema.clock != "real")
    return fields


def _state_indices(labels: Any, index_of: dict[str, int]) -> NDArray[np.int64]:
    """-1 where the label is missing or unknown."""
    encoded = labels.dictionary_encode(null_encoding="encode")
    found = [index_of.get(label, -1) for label in encoded.dictionary.to_pylist()]
    return np.array(found, np.int64)[to_numpy(encoded.indices)]


def _first_fault(field: _Field, values: NDArray[Any]) -> tuple[int, _Field] | None:
    if field.is_integer:
        return _first(values == _NO_INTEGER, field)
    return _first(~(np.abs(values) <= _LARGEST), field)


def _first(is_bad: NDArray[np.bool_], field: _Field) -> tuple[int, _Field] | None:
    return (int(is_bad.argmax()), field) if is_bad.any() else None


def _bad_cell(table: Table, row: int, field: _Field) -> ValueError:
    cell = (table.cell(row, field.column) or "").strip()
    found = f"found {shown(cell)}" if cell else "the cell is empty"
    return ValueError(f"{table.place(row, field.column)}: expected {field.expected}, but {found}")
