"""Delimited text: finding the header, and handing DuckDB the rows below it.

DuckDB's strict parser refuses mixed line ends and lines of spaces, and its lenient one loses rows
without a word. So unless a file is tidy, the strict one reads a copy that has neither.
"""

import codecs
import csv
import dataclasses
import io
import itertools
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from lstd.tables._sql import arrow
from lstd.tables._text import fold

_DELIMITERS = ",;\t|"
_HEADER_WITHIN_LINES = 100
_BLOCK = 1 << 20
_LINE_OF_SPACES = re.compile(r"\n[ \t]+(?=\n|\Z)")
_PLAIN_CELL = re.compile(rb'[^"\r]*|"[^"\r]*"')
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?")


@dataclasses.dataclass(frozen=True)
class Header:
    names: list[str]
    delimiter: str
    n_lines: int  # down to the end of the header


def open_text(path: pathlib.Path) -> TextIO:
    """The file as text, unpacked if its name ends in `.gz` or `.zst`."""
    return io.TextIOWrapper(arrow.input_stream(str(path)), encoding="utf-8-sig")


def find_header(path: pathlib.Path, name: str, wanted: Sequence[str]) -> Header:
    """The first of the widest lines that hold most of the `wanted` column names."""
    with open_text(path) as file:
        lines = list(itertools.islice(file, _HEADER_WITHIN_LINES))
    if not "".join(lines).strip():
        raise ValueError(f"{name} is empty")
    folded = set(map(fold, wanted))

    def fit(header: Header) -> tuple[int, int]:
        return len(folded.intersection(map(fold, header.names))), len(header.names)

    candidates = [header for mark in _DELIMITERS for header in _candidates(lines, mark)]
    header = max(candidates, key=fit)
    used = [i for i, cell in enumerate(header.names) if fold(cell) in folded]
    for above in candidates:
        alike = above.delimiter == header.delimiter and len(above.names) == len(header.names)
        if alike and above.n_lines < header.n_lines and _is_data([above.names[i] for i in used]):
            raise ValueError(
                f"{name}, row {above.n_lines}: this looks like data, but the header is below it, "
                f"in row {header.n_lines}. Move the header up"
            )
    return header


def _candidates(lines: list[str], delimiter: str) -> Iterator[Header]:
    for start in range(len(lines)):
        reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
        try:
            names = [cell.strip() for cell in next(reader)]
        except csv.Error:  # An opening quote swallowed the lines below.
            continue
        while names and not names[-1]:
            names.pop()
        yield Header(names, delimiter, start + reader.line_num)


def _is_data(cells: list[str]) -> bool:
    return all(cells) and any(map(_NUMBER.fullmatch, cells))


def is_tidy(path: pathlib.Path, header: Header) -> bool:
    """Whether the file has, below a one-line header, just the cells that `copy_rows` would give."""
    if header.n_lines > 1 or path.suffix.lower() not in (".csv", ".tsv"):
        return False
    with path.open("rb") as file:
        first_line = file.readline(_BLOCK)
        windows = first_line.endswith(b"\r\n")
        # Parsers differ on stray quotes, and might not agree on where the header ends.
        cells = first_line.removesuffix(b"\r\n" if windows else b"\n").removeprefix(codecs.BOM_UTF8)
        if not all(map(_PLAIN_CELL.fullmatch, cells.split(header.delimiter.encode()))):
            return False
        while block := file.read(_BLOCK) + file.readline(_BLOCK):
            text = np.frombuffer(block, np.uint8)
            ends = np.flatnonzero(text == ord("\n"))
            starts = text[np.append(0, ends[ends + 1 < len(text)] + 1)]
            if ((starts == ord(" ")) | (starts == ord("\t"))).any():
                return False
            if windows:  # A line end within quotes would keep its carriage return.
                returns = np.flatnonzero(text == ord("\r"))
                if b'"' in block or not np.array_equal(returns + 1, ends):
                    return False
            elif b"\r" in block:
                return False
    return True


def copy_rows(path: pathlib.Path, header: Header, target: pathlib.Path) -> None:
    with open_text(path) as file, target.open("w", encoding="utf-8", newline="\n") as copy:
        _skip(file, header.n_lines)
        while block := file.read(_BLOCK) + file.readline():
            copy.write(_LINE_OF_SPACES.sub("\n", "\n" + block)[1:])


def row_lines(path: pathlib.Path, name: str, header: Header) -> Iterator[int]:
    """The line on which each row that is not empty starts. Raises at a malformed row.

    This is slow, and serves only to word an error.
    """
    width = len(header.names)
    with open_text(path) as file:
        _skip(file, header.n_lines)
        reader = csv.reader(file, delimiter=header.delimiter, skipinitialspace=True)
        line = header.n_lines + 1
        try:
            for cells in reader:
                blank = not header.delimiter.join(cells).strip()
                if not blank and (len(cells) < width or any(cells[width:])):
                    raise ValueError(
                        f"{name}, row {line}: the header has {width} columns, but this row has "
                        f"{len(cells)}. A cell that holds {header.delimiter!r} needs double quotes "
                        "on both sides, and notes or totals below the table have to go"
                    )
                if "".join(cells).strip():
                    yield line
                line = header.n_lines + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"{name}, row {line}: a quote is never closed ({error})") from error


def _skip(file: TextIO, n_lines: int) -> None:
    for _ in range(n_lines):
        file.readline()
