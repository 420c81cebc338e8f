"""`lstd predict`: a saved model's values for the rows of a table."""

import argparse
import contextlib
from typing import Any

import lstd
from lstd.cli._tables import add_decimal, refuse_to_overwrite, unwinding_when_killed

_DESCRIPTION = "Copy a table, adding each row's value and the low and high ends of its interval."


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser("predict", help="apply a model", description=_DESCRIPTION)
    parser.set_defaults(run=run)
    parser.add_argument("model", metavar="MODEL", help="saved by lstd fit --output")
    parser.add_argument("table", metavar="TABLE", help="has the model's state or feature columns")
    parser.add_argument(
        "--output",
        metavar="TABLE",
        help="a .csv, .tsv, .parquet or .jsonl file (default: print CSV)",
    )
    add_decimal(parser)


def run(arguments: argparse.Namespace) -> None:
    refuse_to_overwrite([arguments.model, arguments.table], [arguments.output])
    model = lstd.load(arguments.model)
    if not isinstance(model, lstd.tables.TableModel):
        raise ValueError(
            f"{arguments.model} holds an lstd.{type(model).__name__}, which knows no column "
            "names: save a model with lstd fit --output"
        )
    with unwinding_when_killed(), contextlib.suppress(BrokenPipeError):  # as under `| head`
        model.write_predictions(arguments.table, arguments.output, decimal=arguments.decimal)
