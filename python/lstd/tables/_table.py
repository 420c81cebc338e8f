"""One source opened in DuckDB, and errors that point into it.

SQL sees the columns as c0, c1, ..., so no column name is ever part of a query.
"""

import collections
import contextlib
import dataclasses
import glob
import itertools
import json
import pathlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from lstd.tables import _delimited
from lstd.tables._parquet import ParquetFile
from lstd.tables._sources import File, Frame, Source, format_of
from lstd.tables._sql import Session, arrow, duckdb, identifier, literal, session, side_by_side
from lstd.tables._text import fold, listed, shown

_BATCH_ROWS = 1 << 15
_JSON_TYPES_KEPT = ("BOOLEAN", "BIGINT", "UBIGINT", "HUGEINT", "DOUBLE")


@dataclasses.dataclass(frozen=True)
class Column:
    name: str
    sql: str
    type: str


@dataclasses.dataclass
class Table:
    session: Session
    name: str
    names: list[str]
    scan: str  # what follows FROM
    delimiter: str | None = None
    # Where each row is in a text file.
    lines: Callable[[], Iterator[int]] | None = None
    parquet: ParquetFile | None = None

    def __post_init__(self) -> None:
        types = self.session.db.sql(f"FROM {self.scan}").types
        self.columns = [Column(name, f"c{i}", str(types[i])) for i, name in enumerate(self.names)]

    @property
    def can_seek(self) -> bool:
        """Only Parquet can start in the middle, and not if a column hides DuckDB's row numbers."""
        return bool(self.parquet) and "file_row_number" not in map(str.lower, self.names)

    def __getitem__(self, name: str) -> Column:
        """The column of that name or, failing that, of that name in another case or spacing."""
        found = [c for c in self.columns if c.name == name]
        found = found or [c for c in self.columns if fold(c.name) == fold(name)]
        if not found:
            raise ValueError(f"{self.name} has no column {shown(name)}, only {listed(self.names)}")
        if len(found) > 1:
            raise ValueError(f"{self.name} has {len(found)} columns named {shown(name)}")
        return found[0]

    def select(self, expressions: Sequence[str]) -> str:
        return f"SELECT {', '.join(expressions)} FROM {self.scan}"

    def batches(
        self, expressions: dict[str, str], floats: dict[str, str], rows: range | None
    ) -> Generator[dict[str, Any], None, None]:
        """Arrow columns by key: of SQL `expressions`, and of the Parquet `floats` that are named.

        They cover all rows, or `rows` if the table can seek.
        """
        query = self.select([f"{sql} AS {identifier(key)}" for key, sql in expressions.items()])
        if rows:
            query += f" WHERE file_row_number >= {rows.start} AND file_row_number < {rows.stop}"
        streams = [self.session.batches(query, _BATCH_ROWS)] if expressions else []
        if self.parquet and floats:
            streams.append(self.parquet.batches(list(set(floats.values())), rows, _BATCH_ROWS))
        with contextlib.ExitStack() as stack:
            for stream in streams:
                stack.callback(stream.close)
            for parts in side_by_side(streams):
                computed = {key: parts[0][key] for key in expressions}
                yield computed | {key: parts[-1][name] for key, name in floats.items()}

    def cell(self, row: int, column: Column) -> Any:
        query = f"{self.select([column.sql + '::VARCHAR'])} LIMIT 1 OFFSET {row}"
        return self.session.rows(query)[0][0]

    def first_row(self, condition: str) -> int:
        numbered = self.select([f"{condition} AS hit", "row_number() OVER () - 1 AS n"])
        return int(self.session.rows(f"SELECT min(n) FROM ({numbered}) WHERE hit")[0][0])

    def place(self, row: int, column: Column | None = None) -> str:
        """Where a row is, numbered as the user's editor or data frame would."""
        if self.lines:
            where = f"{self.name}, row {next(itertools.islice(self.lines(), row, None))}"
        else:
            where = f"{self.name}, row {row} (counting from 0)"
        return f"{where}, column {shown(column.name)}" if column else where


@contextlib.contextmanager
def open_table(session: Session, source: Source, wanted: Sequence[str]) -> Iterator[Table]:
    """Open `source`, whose header has the `wanted` columns. Read errors come to name it."""
    table = None
    try:
        if isinstance(source, Frame):
            table = _open_frame(session, source)
        else:
            opener = _OPENERS.get(format_of(source.path), _open_delimited)
            table = opener(session, source, wanted)
        yield table
    except UnicodeDecodeError as error:
        raise _not_utf8(source, error) from error
    except (duckdb.Error, arrow.ArrowException, OSError) as error:
        if table and isinstance(error, OSError):  # the caller's, in writing
            raise
        if table and table.lines:
            try:
                collections.deque(table.lines(), maxlen=0)  # Raises a better message, if it can.
            except UnicodeDecodeError as cause:
                raise _not_utf8(source, cause) from cause
        reason = str(error).strip().split("\n\nPossible")[0].split("\nPossible")[0]
        raise ValueError(f"cannot read {source.name}: {reason}") from error


def _not_utf8(source: Source, error: UnicodeDecodeError) -> ValueError:
    return ValueError(
        f"{source.name} is not UTF-8 text ({error.reason}). Save it as CSV in UTF-8; "
        "a Parquet file's name must end in .parquet"
    )


@contextlib.contextmanager
def open_alone(source: Source, wanted: Sequence[str]) -> Iterator[Table]:
    """`open_table`, in a session of its own."""
    with session() as opened, open_table(opened, source, wanted) as table:
        yield table


def _open_frame(session: Session, frame: Frame) -> Table:
    data = frame.data
    names = data.column_names if isinstance(data, arrow.Table) else list(map(str, data.columns))
    if isinstance(data, arrow.Table):
        data = data.rename_columns([f"c{i}" for i in range(len(names))])
    session.db.register("frame", data)
    return Table(session, frame.name, names, _aliased("frame", names))


def _open_parquet(session: Session, file: File, wanted: Sequence[str]) -> Table:
    parquet = ParquetFile(file.path)
    names = parquet.names  # DuckDB would rename columns that differ only by case.
    scan = f"read_parquet({_path(file.path)}, hive_partitioning=false)"
    # A log partitioned by a column has it in the folder names only, as in date=2025-01-15/.
    folders = dict(part.split("=", 1) for part in file.path.parent.parts if "=" in part)
    missing = set(map(fold, wanted)) - set(map(fold, names))
    extra = {name: value for name, value in folders.items() if fold(name) in missing}
    cells = [f"#{i + 1}" for i in range(len(names))] + [_folder_value(v) for v in extra.values()]
    scan = f"(SELECT {', '.join(cells)}, file_row_number FROM {scan})"
    names = [*names, *extra]
    return Table(session, file.name, names, _aliased(scan, names), parquet=parquet)


def _folder_value(text: str) -> str:
    return f"nullif(url_decode({literal(text)}), '__HIVE_DEFAULT_PARTITION__')"


def _open_jsonl(session: Session, file: File, wanted: Sequence[str]) -> Table:
    path = f"{_path(file.path)}, hive_partitioning=false"
    # Unlike read_json's own detection, this sees every line and guesses no date format.
    query = f"SELECT json_group_structure(json) FROM read_ndjson_objects({path})"
    problem = f"cannot read {file.name} as JSON Lines, which has one object on each line"
    try:
        structure = json.loads(session.rows(query)[0][0] or "null")
    except duckdb.InvalidInputException as error:
        raise ValueError(f"{problem}: {str(error).strip()}") from error
    if not (structure and isinstance(structure, dict)):
        raise ValueError(problem)
    types = {key: t if t in _JSON_TYPES_KEPT else "VARCHAR" for key, t in structure.items()}
    scan = f"read_json({path}, format='newline_delimited', records=true, columns={_struct(types)})"

    def lines() -> Iterator[int]:
        with _delimited.open_text(file.path) as text:
            yield from (number for number, line in enumerate(text, 1) if line.strip())

    return Table(session, file.name, list(types), _aliased(scan, list(types)), lines=lines)


def _open_delimited(session: Session, file: File, wanted: Sequence[str]) -> Table:
    header = _delimited.find_header(file.path, file.name, wanted)
    rows, skip = file.path, header.n_lines
    if not _delimited.is_tidy(file.path, header):
        rows, skip = session.scratch / "rows.csv", 0
        _delimited.copy_rows(file.path, header, rows)
    types = {f"c{i}": "VARCHAR" for i in range(len(header.names))}
    filled = " OR ".join(f"regexp_matches({column}, '[^\\s\\pZ]')" for column in types)
    scan = (
        f"(FROM read_csv({_path(rows)}, hive_partitioning=false, auto_detect=false, header=false, "
        f"delim={literal(header.delimiter)}, quote='\"', escape='\"', skip={skip}, "
        f"columns={_struct(types)}) WHERE {filled})"
    )

    def lines() -> Iterator[int]:
        return _delimited.row_lines(file.path, file.name, header)

    return Table(session, file.name, header.names, scan, header.delimiter, lines)


_OPENERS: dict[str | None, Callable[[Session, File, Sequence[str]], Table]] = {
    "parquet": _open_parquet,
    "jsonl": _open_jsonl,
}


def _path(path: pathlib.Path) -> str:
    return literal(glob.escape(str(path)))


def _struct(types: dict[str, str]) -> str:
    return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in types.items()) + "}"


def _aliased(scan: str, names: Sequence[str]) -> str:
    return f"{scan} AS t({', '.join(f'c{i}' for i in range(len(names)))})"
