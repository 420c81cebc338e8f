"""`lstd fit`: values from a logged table."""

import argparse
import contextlib
import csv
import json
import sys
from collections.abc import Callable
from typing import Any

import lstd
from lstd._files import atomic_path
from lstd.cli._figure import figure_file
from lstd.cli._tables import add_decimal, refuse_to_overwrite, unwinding_when_killed

_DESCRIPTION = """Estimate values from a log that has one row for each step: the state, and the
reward received on leaving it. The next state is in the episode's next row."""
_PASSED_ON = (
    *("reward", "state", "features", "episode", "time", "terminated", "episodes_end"),
    *("decimal", "date_order", "gamma", "lam", "ridge", "scheduler"),
)


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("fit", help="values from a log", description=_DESCRIPTION)
    parser.set_defaults(run=run)
    parser.add_argument(
        "logs", nargs="+", metavar="LOG", help="CSV, TSV, Parquet or JSON Lines files, or folders"
    )

    columns = parser.add_argument_group("columns")
    columns.add_argument("--reward", required=True, metavar="COL", help="received on leaving")
    kind = columns.add_mutually_exclusive_group(required=True)
    kind.add_argument("--state", metavar="COL", help="labels, each of which gets a value")
    kind.add_argument(
        "--features",
        metavar="COL,COL...",
        type=_names,
        default=(),
        help="numbers, each of which gets a weight; an intercept is added",
    )
    columns.add_argument("--episode", metavar="COL", help="tells episodes apart (default: one run)")
    columns.add_argument("--time", metavar="COL", help="orders the rows (default: as they come)")
    ending = columns.add_mutually_exclusive_group()
    ending.add_argument("--terminated", metavar="COL", help="true where an episode is over")
    ending.add_argument(
        "--episodes-end",
        choices=("terminated", "truncated"),
        help="whether every episode is over at its last row, or goes on unseen",
    )
    add_decimal(columns)
    columns.add_argument(
        "--date-order", choices=("dmy", "mdy", "ymd"), help="for dates that read both ways"
    )

    settings = parser.add_argument_group("settings")
    settings.add_argument("--gamma", required=True, type=float, metavar="G", help="discount a row")
    settings.add_argument(
        "--lam",
        type=_number_or("auto"),
        default="auto",
        metavar="L",
        help="lambda, or auto (default)",
    )
    settings.add_argument(
        "--ridge",
        type=_number_or("minimal", "auto"),
        default="minimal",
        metavar="R",
        help="a number, auto, or minimal (default)",
    )
    settings.add_argument(
        "--scheduler", metavar="local|ADDRESS", help="run on a new or a running Dask cluster"
    )

    output = parser.add_argument_group("output")
    output.add_argument("--output", metavar="MODEL", help="save a model for lstd predict")
    output.add_argument("--plot", metavar="IMAGE", help="draw the values, as PNG, SVG or PDF")
    output.add_argument("--json", action="store_true", help="print JSON in place of a table")


def run(arguments: argparse.Namespace) -> None:
    logs, output, plot = arguments.logs, arguments.output, arguments.plot
    refuse_to_overwrite(logs, [output, plot])
    with unwinding_when_killed(), contextlib.ExitStack() as stack:
        # A bad path is refused before the work, and a failure writes neither file.
        model_path = output and stack.enter_context(atomic_path(output))
        figure = stack.enter_context(figure_file(plot))
        model = lstd.tables.fit(logs, **{name: getattr(arguments, name) for name in _PASSED_ON})
        if model_path:
            model.save(model_path)
        if figure:
            model.plot(figure.subplots())
    text = json.dumps(model.to_dict(), indent=2) if arguments.json else str(model)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def _names(text: str) -> list[str]:
    """Names separated by commas. One that holds a comma is in double quotes, as in CSV."""
    return [name.strip() for row in csv.reader([text], skipinitialspace=True) for name in row]


def _number_or(*words: str) -> Callable[[str], float | str]:
    def number(text: str) -> float | str:
        return text if text in words else float(text)

    return number
