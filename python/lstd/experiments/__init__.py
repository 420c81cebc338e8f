"""Studies on Markov reward processes: a general sweep, and the two papers' experiments."""

from lstd.experiments import bradtke_barto, osogami
from lstd.experiments._metric import RelativeError
from lstd.experiments._sweep import Sweep, run_seeds, sweep

__all__ = ["RelativeError", "Sweep", "bradtke_barto", "osogami", "run_seeds", "sweep"]
