"""`Transitions` as chunks, shared among threads where that is safe and worth it."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lstd import _maps
from lstd._progress import progress
from lstd._threads import in_threads
from lstd.evaluation.blocks import block_starts
from lstd.evaluation.chunks import Chunk, Source, chunk_rows, rows_numbered_from
from lstd.experience import Transitions
from lstd.features import Custom, FeatureMap, Identity

# From this many features on, the core shares each product among threads itself.
_WIDE = 128
_FEWEST_ROWS_OF_A_TASK = 60_000


class _Span(NamedTuple):
    block: int
    start: int
    stop: int


def source_of(data: Transitions, features: FeatureMap) -> Source:
    """How the rows are split does not depend on the number of threads, so nor does the result."""
    spans = _spans(data, features)
    # A function of the user's might not be safe to call from several threads.
    safe = _maps.is_built_in(features) and not isinstance(features, Custom)
    tasks = _tasks(spans, data) if safe and features.n_features < _WIDE else [spans]

    def run(job: Callable[[Iterable[Chunk]], Any], task: list[_Span]) -> Any:
        with rows_numbered_from(task[0].start):
            return job(_chunks(data, features, task, task[0].start))

    def total(job: Callable[[Iterable[Chunk]], Any]) -> Any:
        if len(tasks) == 1:
            return job(_chunks(data, features, progress(spans, "evaluating"), 0))
        results = in_threads(functools.partial(run, job), tasks, "evaluating")
        return functools.reduce(operator.add, results)

    return total


def _spans(data: Transitions, features: FeatureMap) -> list[_Span]:
    step = chunk_rows(max(1, _transform(features, data.obs[:1], "obs", [0]).size))
    return [
        _Span(block, start, min(start + step, stop))
        for block, (first, stop) in enumerate(itertools.pairwise(block_starts(data.ends).tolist()))
        for start in range(first, stop, step)
    ]


def _tasks(spans: list[_Span], data: Transitions) -> list[list[_Span]]:
    """Runs of whole blocks that are also whole trajectories."""
    tasks = [[spans[0]]]
    for last, span in itertools.pairwise(spans):
        n_rows = min(span.start - tasks[-1][0].start, len(data) - span.start)
        if (
            span.block > last.block
            and data.ends[last.stop - 1]
            and n_rows >= _FEWEST_ROWS_OF_A_TASK
        ):
            tasks.append([])
        tasks[-1].append(span)
    return tasks


def _chunks(
    data: Transitions, features: FeatureMap, spans: Iterable[_Span], first: int
) -> Iterator[Chunk]:
    """Each observation is mapped once, however many rows it is in. Errors count from `first`."""
    for block, start, stop in spans:
        terminated = data.terminated[start:stop]
        truncated = data.ends[start:stop] & ~terminated
        final_rows = start + np.flatnonzero(truncated)
        x = _transform(features, data.obs[start:stop], "obs", range(start - first, stop - first))
        final_x = _transform(features, data.next_obs[final_rows], "next_obs", final_rows - first)
        yield Chunk(x, data.reward[start:stop], terminated, truncated, final_x, block)


def _transform(features: FeatureMap, obs: NDArray[Any], name: str, rows: Any) -> Any:
    if type(features) is Identity and obs.ndim == 2 and obs.dtype.kind in "biuf":
        return obs  # which Transitions has checked
    return _maps.transform(features, obs, name, rows)
