"""SQL that turns a cell into a number, flag, label or time. A cell that is none gives NULL."""

from typing import Literal, TypeAlias

from lstd.tables._layout import DateOrder, Decimal
from lstd.tables._sql import literal
from lstd.tables._table import Column

# How a time column is held: whole numbers, fractions, or dates in micro- or nanoseconds.
Clock: TypeAlias = Literal["integer", "real", "date", "nanosecond"]

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_WHOLE_TYPES = (*_INTEGERS, *(f"U{name}" for name in _INTEGERS), "HUGEINT")
_REAL_TYPES = ("FLOAT", "DOUBLE", "DECIMAL")
_DATE_TYPES = ("DATE", "TIME", "INTERVAL")  # TIME also starts each kind of TIMESTAMP.
_SPACES = literal(" \t\r\n\u00a0\u202f\u3000")

_GROUP = " '\u2019\u00a0\u202f"  # What may separate thousands, besides the other mark.
_NUMBER = r"[+-]?(\d*|[1-9]\d{{0,2}}([{thousands}]\d{{3}})+)([{mark}]\d*)?([eE][+-]?\d+)?"
_MARKS = {"point": (".", ","), "comma": (",", ".")}


def is_text(column: Column) -> bool:
    """Whether the cells have to be parsed to give a number."""
    is_list = column.type.endswith("]")
    return is_list or not column.type.startswith((*_WHOLE_TYPES, *_REAL_TYPES, "BOOLEAN"))


def text(column: Column) -> str:
    cell = f"{column.sql}::VARCHAR"
    # Plain trim is ten times as quick, and takes every kind of space but these.
    unusual = " OR ".join(f"contains({cell}, '{space}')" for space in "\t\r\n")
    return f"nullif(CASE WHEN {unusual} THEN trim({cell}, {_SPACES}) ELSE trim({cell}) END, '')"


def number(column: Column, decimal: Decimal) -> str:
    if not is_text(column):
        return f"{column.sql}::DOUBLE"
    mark, other = _MARKS[decimal]
    cell = f"replace({text(column)}, '\u2212', '-')"
    shape = literal(_NUMBER.format(thousands=other + _GROUP, mark=mark))
    digits = f"replace(translate({cell}, {literal(other + _GROUP)}, ''), ',', '.')"
    grouped = f"CASE WHEN regexp_full_match({cell}, {shape}) THEN TRY_CAST({digits} AS DOUBLE) END"
    plain = f"{column.sql}::VARCHAR"
    if decimal == "comma":
        plain = f"CASE WHEN NOT contains({plain}, '.') THEN replace({plain}, ',', '.') END"
    return _usually(column, f"TRY_CAST({plain} AS DOUBLE)", grouped)


def flag(column: Column, decimal: Decimal) -> str:
    """1 or 0."""
    as_number = f"CASE {number(column, decimal)} WHEN 1 THEN 1 WHEN 0 THEN 0 END::DOUBLE"
    if not is_text(column):
        return as_number
    padded = f"coalesce({_truth(text(column))}, {as_number})"
    return _usually(column, _truth(f"{column.sql}::VARCHAR"), padded)


def feature(column: Column, decimal: Decimal) -> str:
    value = number(column, decimal)
    return _usually(column, value, _truth(text(column))) if is_text(column) else value


def _truth(cell: str) -> str:
    return f"TRY_CAST({cell} AS BOOLEAN)::DOUBLE"


def _usually(column: Column, quick: str, otherwise: str) -> str:
    """`otherwise` is run only on the cells for which `quick` is NULL."""
    # Without the CASE, DuckDB works out the parts that `otherwise` repeats for every row.
    return f"coalesce({quick}, CASE WHEN {column.sql} IS NOT NULL THEN {otherwise} END)"


def label(column: Column) -> str:
    if column.type.startswith(_REAL_TYPES):  # pandas turns 7 into 7.0 beside a gap.
        return f"nullif(regexp_replace({column.sql}::VARCHAR, '\\.0+$', ''), 'nan')"
    return f"nfc_normalize({text(column)})"


def is_integer(column: Column) -> bool:
    """Whether the column's type is one that 64 signed bits hold."""
    return column.type in (*_INTEGERS, "UINTEGER")


def native_clock(column: Column) -> Clock | None:
    """The kind of time that the column's type implies, if it does."""
    if column.type == "TIMESTAMP_NS":
        return "nanosecond"
    if column.type.startswith(_DATE_TYPES):
        return "date"
    if column.type.startswith(_REAL_TYPES):
        return "real"
    return "integer" if column.type in _WHOLE_TYPES else None


def time(column: Column, clock: Clock, decimal: Decimal, order: DateOrder | None) -> str:
    """A number that sorts as the time does. With no `order`, dates in text are ISO 8601."""
    if clock == "real":
        return number(column, decimal)
    if clock == "nanosecond":
        return f"epoch_ns({column.sql})"
    if clock == "date":
        parsed = date(column, order) if order else iso_date(column)
        return f"epoch_us({column.sql if native_clock(column) else parsed})"
    return f"TRY_CAST({column.sql} AS BIGINT)" if native_clock(column) else integer(column)


def integer(column: Column) -> str:
    cell = text(column)
    return f"CASE WHEN regexp_full_match({cell}, '[+-]?\\d+') THEN TRY_CAST({cell} AS BIGINT) END"


def iso_date(column: Column) -> str:
    def parsed(cell: str) -> str:
        year_first = f"regexp_matches({cell}, '^\\d{{4}}-')"
        return f"CASE WHEN {year_first} THEN TRY_CAST({cell} AS TIMESTAMPTZ) END"

    return _usually(column, parsed(f"{column.sql}::VARCHAR"), parsed(text(column)))


def date(column: Column, order: DateOrder) -> str:
    """A timestamp. `order` applies only where neither a month's name nor a leading year tells."""
    cell = text(column)
    parts = r"'^(.*?)(?:[T ,]+(\d\d?:\d\d.*))?$'"
    words = f"regexp_replace(regexp_extract({cell}, {parts}, 1), '[-./, ]+', ' ', 'g')"
    formats_of_shape = {
        r"\d{4} .*": ["%Y %m %d", "%Y %b %d", "%Y %B %d", "%Y %m"],
        r".*\pL.* \d{4}": ["%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%b %Y", "%B %Y"],
        r"\d+ \pL+ \d\d": ["%d %b %y"],
        r"\d+ \d{4}": ["%m %Y"],
        r"\d+ \d+ \d{4}": {"dmy": ["%d %m %Y"], "mdy": ["%m %d %Y"], "ymd": []}[order],
        r"\d+ \d+ \d\d": [" ".join(f"%{part}" for part in order)],
    }
    day = " ".join(
        f"WHEN regexp_full_match({words}, '{shape}') THEN try_strptime({words}, {formats})"
        for shape, formats in formats_of_shape.items()
        if formats
    )
    hour = f"regexp_replace(regexp_extract({cell}, {parts}, 2), ' ([+-])', '\\1')"
    am_pm = f"try_strptime({hour}, ['%I:%M %p', '%I:%M:%S %p', '%I:%M%p'])::TIME::VARCHAR"
    rewritten = f"rtrim((CASE {day} END)::DATE::VARCHAR || ' ' || coalesce({am_pm}, {hour}))"
    return f"coalesce({iso_date(column)}, TRY_CAST({rewritten} AS TIMESTAMPTZ))"
