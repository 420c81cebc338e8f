"""The `lstd` command.

Each subcommand is a module with `add_parser(subparsers)`, which sets `run` as a default. Heavy
imports go inside `run`, so that `--help` answers at once.
"""

import argparse
import sys
from collections.abc import Sequence
from types import ModuleType

import lstd
from lstd.cli import demo, fit, predict, reproduce

_COMMANDS: list[ModuleType] = [fit, predict, demo, reproduce]


class _PrintCMakeDir(argparse.Action):
    # The "version" action would wrap a long path.
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(lstd.get_cmake_dir())
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="lstd", description=lstd.__doc__)
    parser.add_argument("--version", action="version", version=lstd.__version__)
    parser.add_argument(
        "--cmake-dir",
        action=_PrintCMakeDir,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show the folder of the CMake package",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.add_parser(subparsers)
    arguments = parser.parse_args(argv)
    try:
        arguments.run(arguments)
    except (ValueError, OSError, ImportError, MemoryError) as error:
        print(f"lstd: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
