"""The files and data frames that a log is made of."""

import dataclasses
import glob
import os
import pathlib
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from lstd.tables._sql import arrow

Format: TypeAlias = Literal["csv", "tsv", "parquet", "jsonl"]

_FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_PACKED = (".gz", ".zst")


@dataclasses.dataclass(frozen=True)
class File:
    name: str  # as the user wrote it
    path: pathlib.Path  # absolute, so that a worker finds it


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    data: Any


Source: TypeAlias = File | Frame


def format_of(path: pathlib.Path) -> Format | None:
    suffix = path.suffix.lower()
    return format_of(path.with_suffix("")) if suffix in _PACKED else _FORMAT_OF_SUFFIX.get(suffix)


def find_sources(log: Any) -> list[Source]:
    """The sources in a path, folder, pattern or frame, or in a list of those."""
    several = isinstance(log, list | tuple)
    sources: list[Source] = []
    for i, item in enumerate(log if several else [log]):
        if isinstance(item, str | os.PathLike):
            sources += [File(str(path), path.absolute()) for path in files_named(os.fspath(item))]
        else:
            sources.append(Frame(f"frame {i}" if several else "the frame", _as_frame(item)))
    if not sources:
        raise ValueError("the list of logs is empty")
    seen = set()
    for source in sources:
        if isinstance(source, File):
            if (target := source.path.resolve()) in seen:
                raise ValueError(f"{source.name} is given twice")
            seen.add(target)
    return sources


def name_of(sources: Sequence[Source]) -> str:
    more = len(sources) - 1
    return sources[0].name + (f" and {more} more" if more else "")


def one_source(table: Any) -> Source:
    sources = find_sources(table)
    if len(sources) > 1:
        raise ValueError(f"predictions are for one table at a time, and this is {len(sources)}")
    return sources[0]


def files_named(name: str) -> list[pathlib.Path]:
    """The files that a path, folder or pattern stands for."""
    path = pathlib.Path(name)
    if path.is_file():
        return [path]
    if path.is_dir():
        # Spark and editors leave their own files beside the data, under such names.
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if file.is_file() and not any(p[0] in "._" for p in file.relative_to(path).parts)
        ]
        if not inside:
            raise FileNotFoundError(f"the folder {name} has no files")
        return inside
    if path.exists():
        raise OSError(f"{name} is not a regular file. It is read more than once, so save it first")
    matches = sorted(glob.glob(name))
    if not matches:
        raise FileNotFoundError(f"there is no file {name}")
    return [file for match in matches for file in files_named(match)]


def _as_frame(item: Any) -> Any:
    """Something that DuckDB can scan more than once."""
    if hasattr(item, "reset_index") and hasattr(item, "columns"):
        return _plain_pandas(item)
    if isinstance(item, dict) or hasattr(item, "__arrow_c_stream__"):
        return arrow.table(item)
    raise TypeError(
        "a table is a path, a pandas, Polars or Arrow frame, or a dict of columns, "
        f"not {type(item).__name__}"
    )


def _plain_pandas(frame: Any) -> Any:
    """With its named index as columns, and only types that DuckDB knows and need not guess."""
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame.copy(deep=False)
    for i, dtype in enumerate(frame.dtypes):
        if dtype.name.startswith("period"):
            frame.isetitem(i, frame.iloc[:, i].dt.to_timestamp())
        elif dtype.name.startswith(("object", "category", "interval")):
            frame.isetitem(i, frame.iloc[:, i].astype("string"))
    return frame
