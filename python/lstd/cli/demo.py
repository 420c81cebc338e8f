"""`lstd demo`: watch the three methods learn the values of a Markov reward process."""

import argparse
import time
from typing import Any

import lstd

_N_STATES, _BRANCHING, _NOISE = 16, 8, 1.0
_GAMMA, _LAM, _RIDGE = 0.9, 0.7, 0.1
_CHECKPOINTS = [first * 10**power for power in range(1, 7) for first in (1, 3)]
_CHUNK_ROWS = 8192
_STATES_SHOWN = 4


def add_parser(subparsers: Any) -> None:
    summary = "watch the three methods learn the values of a random Markov reward process"
    parser = subparsers.add_parser("demo", help=summary, description=summary)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from lstd._types import METHODS
    from lstd.mrp import random

    process = random(_N_STATES, _BRANCHING, _NOISE, seed=0)
    features, exact = np.eye(_N_STATES), process.values(_GAMMA)
    estimators = [
        lstd.LSTD(_N_STATES, gamma=_GAMMA, lam=_LAM, method=method, ridge=_RIDGE)
        for method in METHODS
    ]
    lstd.show_config()
    print(
        f"\nLearning the values of a random Markov reward process with {_N_STATES} states\n"
        f"(gamma {_GAMMA}, lambda {_LAM}, ridge {_RIDGE}), with a fresh prediction at every row.\n"
        "\nRoot-mean-square error against the exact values:"
    )
    _print_row("rows", *METHODS)
    sample = process.sample(_CHECKPOINTS[-1], seed=0)
    seconds = [0.0] * len(estimators)
    for start, stop in zip([0, *_CHECKPOINTS], _CHECKPOINTS, strict=False):
        for chunk in sample.chunks(_CHUNK_ROWS, start, stop):
            rows = chunk.rows(features)
            for i, estimator in enumerate(estimators):
                began = time.perf_counter()
                estimator.track(*rows)
                seconds[i] += time.perf_counter() - began
        values = np.array([estimator.predict(features) for estimator in estimators])
        errors = np.sqrt(np.mean((values - exact) ** 2, axis=1))
        _print_row(f"{stop:,}", *(f"{error:.4f}" for error in errors))
    _print_row("rows/s", *(f"{_CHECKPOINTS[-1] / spent:,.0f}" for spent in seconds))

    print("\nThe first values:")
    _print_row("state", *METHODS, "exact")
    for state in range(_STATES_SHOWN):
        _print_row(str(state), *(f"{value:.4f}" for value in (*values[:, state], exact[state])))


def _print_row(*cells: str) -> None:
    print("".join(f"{cell:>13}" for cell in cells), flush=True)
