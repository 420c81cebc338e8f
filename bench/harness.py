"""What every benchmark shares. Import it before NumPy, so that OpenBLAS picks its best kernels."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

for _pin in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_pin, None)

# BLAS threads spin for a while after a call, and would take a core from the next contender.
_SETTLE_SECONDS = 0.12


def race(
    contenders: Mapping[str, Callable[[], Any]], *, rounds: int = 3, seconds: float = 0.1
) -> tuple[dict[str, float], dict[str, Any]]:
    """Each contender's best time in seconds, and its answer.

    They take turns, `rounds` times, so that a slow spell of the machine hits all alike. A turn
    repeats the call for `seconds`. The best time leaves out compilation and cold caches.
    """
    best = dict.fromkeys(contenders, float("inf"))
    answers = {}
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(_SETTLE_SECONDS)
            deadline = time.perf_counter() + seconds
            while True:
                start = time.perf_counter()
                answers[name] = run()
                stop = time.perf_counter()
                best[name] = min(best[name], stop - start)
                if stop > deadline:
                    break
    return best, answers


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
