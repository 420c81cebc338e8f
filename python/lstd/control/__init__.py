"""Action values and policy iteration, for discrete actions."""

from lstd.control._lspi import lspi
from lstd.control._lstdq import lstdq
from lstd.control._results import ActionValues, Iteration, Policy, PolicyIteration
from lstd.control._score import Score, score

__all__ = [
    "ActionValues",
    "Iteration",
    "Policy",
    "PolicyIteration",
    "Score",
    "lspi",
    "lstdq",
    "score",
]
