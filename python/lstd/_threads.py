"""Spreading work that releases the GIL over the cores."""

import collections
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from lstd._native import core
from lstd._progress import progress

Task = TypeVar("Task")
Result = TypeVar("Result")


def in_threads(
    work: Callable[[Task], Result], tasks: Sequence[Task], label: str
) -> Iterator[Result]:
    """`map(work, tasks)`, in order. Few tasks wait at a time, so an interrupt ends it promptly."""
    n_threads = core.thread_limit()
    with ThreadPoolExecutor(n_threads) as pool:
        waiting: collections.deque[Future[Result]] = collections.deque()
        for task in progress(tasks, label):
            waiting.append(pool.submit(work, task))
            if len(waiting) > 2 * n_threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
