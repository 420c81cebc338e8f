"""`lstd reproduce`: the experiments of the two source papers."""

import argparse
import json
from typing import Any

from lstd.cli._figure import figure_file


def add_parser(subparsers: Any) -> None:
    summary = "rerun the experiments of Osogami (2020) or of Bradtke and Barto (1996)"
    parser = subparsers.add_parser("reproduce", help=summary, description=summary)
    parser.add_argument("paper", choices=["osogami", "bradtke-barto"])
    parser.add_argument(
        "--features",
        choices=["tabular", "binary", "non-binary"],
        help="default: all three for osogami, whose Figure 1 is non-binary; "
        "non-binary for bradtke-barto",
    )
    parser.add_argument(
        "--draws",
        type=int,
        metavar="N",
        help="random processes of each kind (default: 8 for osogami, 5 for bradtke-barto)",
    )
    parser.add_argument(
        "--runs",
        type=int,
        metavar="N",
        help="runs on each process (default: 50 for osogami, 20 for bradtke-barto)",
    )
    parser.add_argument("--seed", type=int, help="default: 0")
    parser.add_argument("--plot", metavar="IMAGE", help="draw the results (needs the plot extra)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from lstd.experiments import bradtke_barto, osogami

    paper: Any = osogami if arguments.paper == "osogami" else bradtke_barto
    options = {
        "features": arguments.features,
        "n_draws": arguments.draws,
        "n_runs": arguments.runs,
        "seed": arguments.seed,
    }
    with figure_file(arguments.plot) as figure:
        result = paper.reproduce(**{k: value for k, value in options.items() if value is not None})
        if figure is not None:
            result.plot(figure)
    print(_strict_json(result.as_dict()) if arguments.json else result)


def _strict_json(content: object) -> str:
    """JSON has no infinity, so it becomes null."""
    return json.dumps(json.loads(json.dumps(content), parse_constant=lambda name: None))
