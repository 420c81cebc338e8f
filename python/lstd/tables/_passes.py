"""The passes of `lstd.evaluation` over a log, with what cut rows add to them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from lstd._types import Floats
from lstd.evaluation import Evaluation, evaluate_chunks
from lstd.evaluation.blocks import N_BLOCKS
from lstd.evaluation.chunks import Chunk, Source
from lstd.evaluation.passes import Additive, Scores, score_rows
from lstd.evaluation.solution import solve
from lstd.evaluation.tuning import choose, needs_tuning
from lstd.features import FeatureMap, Identity, OneHot
from lstd.tables._faults import EndlessStates, UnknownSuccessor
from lstd.tables._partition import Partition
from lstd.tables._records import ORIGIN
from lstd.tables._steps import Steps, Walk
from lstd.tables._successors import (
    Moments,
    Successors,
    endless_states,
    fit_successors,
    sum_moments,
)

# Runs a job on every partition, and adds up the results.
Total = Callable[[Callable[[Partition], Any]], Any]


def evaluate_complete(total: Total, walk: Walk, gamma: float, lam: Any, ridge: Any) -> Evaluation:
    """For a log in which every episode terminates."""
    source = _chunk_source(total, walk, None)
    return evaluate_chunks(source, _features(walk), gamma=gamma, lam=lam, ridge=ridge)


def evaluate_cut(total: Total, walk: Walk, gamma: float, lam: Any, ridge: Any) -> Evaluation:
    """For a log with cut rows, in the terms of `_successors`."""
    M = _first_pass(total, walk, gamma, 0.0)[1].M if needs_tuning(lam, ridge) else None
    source = _chunk_source(total, walk, M)
    lam, ridge = choose(source, walk.schema.k, gamma=gamma, lam=lam, ridge=ridge)

    moments, successors = _first_pass(total, walk, gamma, lam)
    sums = dataclasses.replace(moments.sums, A=moments.sums.A - gamma * moments.C @ successors.M)
    solution = solve(sums, gamma=gamma, ridge=ridge)

    weights, plain_weights = solution.weights, solution.plain_weights
    score = functools.partial(
        score_rows, weights=weights, plain_weights=plain_weights, gamma=gamma, lam=lam
    )
    scored = total(functools.partial(_second_pass, score, walk, successors.M, plain_weights))
    from_M = gamma * moments.C @ (successors.G_inverse @ scored.surprises.T)
    scores = dataclasses.replace(scored.scores, blocks=scored.scores.blocks + from_M.T)
    return Evaluation.from_passes(
        _features(walk), sums, solution, scores, gamma=gamma, lam=lam, ridge=ridge
    )


def _features(walk: Walk) -> FeatureMap:
    return OneHot(walk.schema.k) if walk.schema.states else Identity(walk.schema.k)


def _chunk_source(total: Total, walk: Walk, M: Any) -> Source:
    return lambda job: total(functools.partial(_over_chunks, job, walk, M))


def _over_chunks(
    job: Callable[[Iterable[Chunk]], Any], walk: Walk, M: Any, partition: Partition
) -> Any:
    return job(_chunk(steps, M) for steps in walk.steps(partition))


def _chunk(steps: Steps, M: Any) -> Chunk:
    cut_x = steps.x[np.flatnonzero(steps.cut)]
    expected = cut_x if M is None else cut_x @ M
    return Chunk(steps.x, steps.reward, steps.terminated, steps.cut, expected, steps.block)


def _first_pass(total: Total, walk: Walk, gamma: float, lam: float) -> tuple[Moments, Successors]:
    """Raises a `Fault` if the log leaves a value undefined."""
    moments = total(functools.partial(_sum_moments, walk, gamma, lam))
    successors = fit_successors(moments, walk.schema)
    if successors.unknown:
        direction, index = successors.unknown
        _, origin = max(total(functools.partial(_furthest_cut, walk, direction)))
        raise UnknownSuccessor(origin, index)
    if gamma == 1 and walk.schema.states and (endless := endless_states(moments)):
        raise EndlessStates(*endless)
    return moments, successors


def _sum_moments(walk: Walk, gamma: float, lam: float, partition: Partition) -> Moments:
    return sum_moments(walk.steps(partition), walk.schema, gamma, lam)


def _furthest_cut(walk: Walk, direction: Floats, partition: Partition) -> list[tuple[float, int]]:
    """How far a cut row reaches along `direction` at most, and that row's origin."""
    best = (0.0, 0)
    for steps in walk.steps(partition):
        reach = np.abs(steps.x @ direction) * steps.cut
        best = max(best, (float(reach.max()), int(steps.positions[reach.argmax()])))
    return [(best[0], int(partition.records.view()[best[1], ORIGIN]))] if len(partition) else []


@dataclasses.dataclass(frozen=True)
class _Scored(Additive):
    scores: Scores
    surprises: Floats  # Σ x (next_x - Mᵀx)ᵀw over each block's known rows


def _second_pass(
    score: Callable[[Iterable[Chunk]], Scores],
    walk: Walk,
    M: Any,
    weights: Floats,
    partition: Partition,
) -> _Scored:
    expected_weights, surprises = M @ weights, np.zeros((N_BLOCKS, len(weights)))

    def chunks() -> Iterator[Chunk]:
        for steps in walk.steps(partition):
            surprise = steps.next_x @ weights - steps.x @ expected_weights
            surprises[steps.block] += (surprise * steps.known) @ steps.x
            yield _chunk(steps, M)

    return _Scored(score(chunks()), surprises)
