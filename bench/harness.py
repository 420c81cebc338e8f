"""What every benchmark shares. Import it before NumPy, so that OpenBLAS picks its best kernels."""

import os
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

for _pin in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_pin, None)


def _wait_for_idle_threads() -> None:
    """BLAS threads spin for a while after a call, and would take a core from the next contender."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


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
            _wait_for_idle_threads()
            deadline = time.perf_counter() + seconds
            while True:
                start = time.perf_counter()
                answers[name] = run()
                stop = time.perf_counter()
                best[name] = min(best[name], stop - start)
                if stop > deadline:
                    break
    return best, answers


def with_threads(count: int, work: Callable[[], Any]) -> Callable[[], Any]:
    """`work`, with lstd limited to `count` threads."""
    from lstd import _native

    def limited() -> Any:
        limit = _native.core.thread_limit()
        _native.set_num_threads(count)
        answer = work()
        _native.set_num_threads(limit)
        return answer

    return limited


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def verdict(ratio: float, goal: float, *, at_most: bool = False) -> str:
    """A ratio as a table cell, marked if it misses its goal."""
    missed = ratio > goal if at_most else ratio < goal
    return f"**{ratio:.2f}× (missed)**" if missed else f"{ratio:.2f}×"


def nanoseconds(seconds: float, rows: int) -> str:
    each = 1e9 * seconds / rows
    return f"{each:,.1f}" if each < 100 else f"{each:,.0f}"
