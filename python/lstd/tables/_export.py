"""Writing a table back out with columns of numbers added."""

import contextlib
import pathlib
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence

from lstd._files import atomic_path
from lstd._types import Floats, Path
from lstd.tables._sources import Format, format_of
from lstd.tables._sql import arrow, duckdb, identifier, literal, to_batch
from lstd.tables._table import Column, Table

_OPTIONS: dict[Format, str] = {
    "csv": "FORMAT csv, HEADER",
    "tsv": "FORMAT csv, HEADER, DELIMITER '\t'",
    "parquet": "FORMAT parquet",
    "jsonl": "FORMAT json",
}
# A spreadsheet runs a cell that starts so as a formula, unless it is just a number.
_FORMULA = literal(r"^\s*[=+\-@]")
_NUMBER = literal(r"\s*[+-]?[\d.,]+([eE][+-]?\d+)?\s*")


def write_with_columns(
    table: Table,
    names: Sequence[str],
    batches: Iterable[Mapping[str, Floats]],
    output: "Path | None",
) -> None:
    """`batches` has the new columns' values, for every row in order."""
    form = format_of(pathlib.Path(output)) if output else "csv"
    if not form:
        raise ValueError(f"cannot write {output}: end its name in .csv, .tsv, .parquet or .jsonl")
    scratch, db = table.session.scratch, table.session.db
    schema = arrow.schema([(name, arrow.float64()) for name in names])
    with contextlib.ExitStack() as stack:
        target = stack.enter_context(atomic_path(output)) if output else scratch / "out.csv"
        # Every row is checked before the first is written.
        with arrow.ipc.new_stream(str(scratch / "added.arrow"), schema) as added:
            for batch in batches:
                added.write(to_batch(dict(batch)))
        file = stack.enter_context(arrow.OSFile(str(scratch / "added.arrow")))
        db.register("added", arrow.ipc.open_stream(file))
        query = f"SELECT {_selection(table, names, form)} FROM {table.scan} POSITIONAL JOIN added"
        try:
            db.execute(f"COPY ({query}) TO {literal(target)} ({_OPTIONS[form]})")
        except duckdb.IOException as error:
            raise ValueError(f"cannot write {output or 'the table'}: {error}") from error
    if not output:
        sys.stdout.flush()
        with target.open("rb") as written:
            shutil.copyfileobj(written, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def _selection(table: Table, names: Sequence[str], form: Format) -> str:
    spreadsheet = form in ("csv", "tsv")
    cells = [_as_text(c) if spreadsheet else c.sql for c in table.columns]
    titles = [name or f"column{i}" for i, name in enumerate(table.names)]
    if spreadsheet:
        titles = ["'" + t if t.lstrip().startswith(tuple("=+-@")) else t for t in titles]
    prefix = ""
    while {prefix + name for name in names} & {title.casefold() for title in titles}:
        prefix += "predicted_"
    # JSON has no infinity.
    cells += [f"CASE WHEN isfinite({n}) THEN {n} END" if form == "jsonl" else n for n in names]
    titles += [prefix + name for name in names]
    return ", ".join(f"{c} AS {identifier(t)}" for c, t in zip(cells, titles, strict=True))


def _as_text(column: Column) -> str:
    if not (column.type == "VARCHAR" or column.type.startswith(("ENUM", "BLOB"))):
        return column.sql
    cell = f"{column.sql}::VARCHAR"
    is_formula = f"regexp_matches({cell}, {_FORMULA}) AND NOT regexp_full_match({cell}, {_NUMBER})"
    return f"CASE WHEN {is_formula} THEN '''' || {cell} ELSE {cell} END"
