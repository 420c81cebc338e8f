"""The compiled passes of `evaluate`, against their definitions row by row."""

import numpy as np
import pytest
from scipy import sparse

import lstd
from lstd import mrp
from lstd.evaluation import chunks, passes, sources
from lstd.evaluation.blocks import block_starts
from lstd.evaluation.traces import Traces
from lstd.features import as_map

GAMMA = 0.9


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("lam", [0, 0.05, 0.8, 1])
@pytest.mark.parametrize(
    ("k", "chunk_rows", "termination"), [(1, 1, 0.1), (13, 7, 0.1), (70, 500, 0), (261, 500, 0.01)]
)
def test_passes_are_their_definitions(monkeypatch, layout, lam, k, chunk_rows, termination):
    monkeypatch.setattr(sources, "chunk_rows", lambda k: chunk_rows)
    rng = np.random.default_rng(0)
    table = rng.normal(size=(40, k)) * (rng.random((40, k)) < 2 / (k + 1.5))
    sample = mrp.random(40, 3, 1.0, termination=termination, seed=0).sample(900, 0, time_limit=85)
    data, w = lstd.Transitions(*sample), rng.normal(size=k)
    x = table[data.obs]
    d = x - GAMMA * ~data.terminated[:, None] * table[data.next_obs]
    z, errors = x.copy(), data.reward - d @ w
    for t in np.flatnonzero(~data.ends):
        z[t + 1] += GAMMA * lam * z[t]
    in_block = np.searchsorted(block_starts(data.ends), range(900), "right") - 1 == np.c_[:30]

    pieces = sources.source_of(data, as_map(lambda obs: layout(table[obs]), data.obs))(list)
    sums = passes.sum_rows(pieces, k=k, gamma=GAMMA, lam=lam)
    scores = passes.score_rows(pieces, weights=w, plain_weights=w, gamma=GAMMA, lam=lam)
    traces = Traces(k, GAMMA * lam)
    diagonals = sums.block_grams if k > 256 else sums.block_grams.diagonal(axis1=1, axis2=2)
    for actual, expected in [
        (sums.A, z.T @ d),
        (sums.b, z.T @ data.reward),
        (sums.gram, x.T @ x),
        (diagonals, in_block @ x**2),
        (scores.blocks, (in_block * errors) @ z),
        (scores.largest_error, abs(errors).max()),
        (np.vstack([traces.at(c, np.arange(len(c.reward))) for c in pieces]), z),
    ]:
        np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_an_open_partition_is_refused():
    chunk = chunks.Chunk(np.ones((1, 1)), np.ones(1), [False], [False], np.empty((0, 1)), 0)
    with pytest.raises(ValueError, match="last row"):
        passes.sum_rows([chunk], k=1, gamma=GAMMA, lam=0)
