"""The passes of `lstd.evaluation` over a log, with what cut rows add to them."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from lstd._types import Floats
from lstd.evaluation import Evaluation
from lstd.evaluation.blocks import N_BLOCKS
from lstd.evaluation.chunks import Chunk
from lstd.evaluation.passes import Scores, score_rows, sum_rows
from lstd.evaluation.solution import solve
from lstd.evaluation.traces import Traces
from lstd.evaluation.tuning import choose
from lstd.features import Identity, OneHot
from lstd.tables._partition import Partition
from lstd.tables._steps import Steps, Walk
from lstd.tables._successors import Successors

Total = Callable[[Callable[[Partition], Any]], Any]


def evaluate_log(
    total: Total, walk: Walk, successors: Successors | None, gamma: float, lam: Any, ridge: Any
) -> Evaluation:
    """`successors` is None if no row is cut."""
    k = walk.schema.k
    M = successors.M if successors else None

    def over_chunks(job: Callable[[Iterable[Chunk]], Any]) -> Any:
        return total(functools.partial(_run, job, walk, M))

    lam, ridge = choose(over_chunks, k, gamma=gamma, lam=lam, ridge=ridge)
    sums = over_chunks(functools.partial(sum_rows, k=k, gamma=gamma, lam=lam))
    solution = solve(sums, gamma=gamma, ridge=ridge)
    score = functools.partial(
        score_rows,
        weights=solution.weights,
        plain_weights=solution.plain_weights,
        gamma=gamma,
        lam=lam,
    )
    if successors:
        job = functools.partial(
            _score_with_cuts, score, walk, M, solution.plain_weights, gamma * lam
        )
        scored = total(job)
        from_M = gamma * scored.C @ (successors.G_inverse @ scored.surprises.T)
        scores = dataclasses.replace(scored.scores, blocks=scored.scores.blocks + from_M.T)
    else:
        scores = over_chunks(score)
    features = OneHot(k) if walk.schema.states else Identity(k)
    return Evaluation.from_passes(
        features, sums, solution, scores, gamma=gamma, lam=lam, ridge=ridge
    )


def _chunk(steps: Steps, M: Any) -> Chunk:
    cut_x = steps.x[np.flatnonzero(steps.cut)]
    expected = cut_x if M is None else cut_x @ M
    return Chunk(steps.x, steps.reward, steps.terminated, steps.cut, expected, steps.block)


def _run(job: Callable[[Iterable[Chunk]], Any], walk: Walk, M: Any, partition: Partition) -> Any:
    return job(_chunk(steps, M) for steps in walk.steps(partition))


@dataclasses.dataclass(frozen=True)
class _ScoresWithCuts:
    """In the terms of `_successors`."""

    scores: Scores
    C: Floats
    surprises: Floats  # Σ x (next_x - Mᵀx)ᵀw over each block's known rows

    def __add__(self, other: "_ScoresWithCuts") -> "_ScoresWithCuts":
        return _ScoresWithCuts(
            self.scores + other.scores, self.C + other.C, self.surprises + other.surprises
        )


def _score_with_cuts(
    score: Callable[[Iterable[Chunk]], Scores],
    walk: Walk,
    M: Any,
    weights: Floats,
    decay: float,
    partition: Partition,
) -> _ScoresWithCuts:
    k, expected_weights = len(weights), M @ weights
    C, surprises, traces = np.zeros((k, k)), np.zeros((N_BLOCKS, k)), Traces(k, decay)

    def chunks() -> Iterator[Chunk]:
        for steps in walk.steps(partition):
            chunk, cut = _chunk(steps, M), np.flatnonzero(steps.cut)
            C[:] += traces.at(chunk, cut).T @ steps.x[cut]
            surprise = steps.next_x @ weights - steps.x @ expected_weights
            surprises[steps.block] += (surprise * steps.known) @ steps.x
            yield chunk

    return _ScoresWithCuts(score(chunks()), C, surprises)
