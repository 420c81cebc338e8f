"""Long calls are split among threads, which changes nothing but the time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import lstd
from lstd import _native
from streams import METHODS, gaussian_stream, interleaved, sparse_states


@pytest.fixture(autouse=True)
def restore_the_limit():
    limit = _native.core.thread_limit()
    yield
    lstd.set_num_threads(limit)


def check_alike(k, call, rows, extras=None, **settings):
    """Learns the same under three limits, between rows that open and continue a trajectory."""
    extras, results = extras or {}, []
    for threads in 1, 2, 5:
        lstd.set_num_threads(threads)
        est = lstd.LSTD(k, **{"gamma": 0.9, "lam": 0.8, "method": "mixed", "ridge": 9.0} | settings)
        est.track(np.ones((1, k)), rows[1][:1], rows[0][:1])
        tracked = getattr(est, call)(*rows, **extras)
        report = est.diagnostics()
        counts = report.n_steps, report.open, report.terminated, report.truncated, report.cut
        numbers = [est.trace, est.A, est.b, est.weights, 0 if tracked is None else tracked]
        est.update(rows[2][-1:], rows[1][-1:], rows[0][:1])
        results.append((counts, [*numbers, est.trace]))
    for counts, numbers in results[1:]:
        assert counts == results[0][0]
        for actual, expected in zip(numbers, results[0][1], strict=True):
            assert_allclose(actual, expected, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("call", ["update", "track"])
@pytest.mark.parametrize(("k", "n"), [(4, 50_000), (50, 5000), (200, 2000), (700, 1500)])
def test_any_width(call, k, n):
    check_alike(k, call, gaussian_stream(n, k, ends=0.002, cuts=0.002))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("call", ["update", "track", "track_weights"])
@pytest.mark.parametrize(
    "settings",
    [{"lam": 0.0}, {"lam": 0.999, "gamma": 0.999}, {"forgetting": 0.999}, {"n_outputs": 3}],
    ids=lambda settings: str(*list(settings.items())[:1]),
)
def test_any_settings(call, method, settings):
    rows = gaussian_stream(9000, 20, ends=0)
    if "n_outputs" in settings:
        rows = rows._replace(reward=np.outer(rows.reward, [1, 2, -1]))
    check_alike(20, call, rows, method=method, **settings)


@pytest.mark.parametrize("call", ["update", "track"])
@pytest.mark.parametrize("extra", ["gamma", "rho", "stream"])
def test_any_extras(call, extra):
    rng, n = np.random.default_rng(0), 9000
    rows = gaussian_stream(n, 20, ends=0)
    values = rng.uniform(0.99, 1, n) if extra == "gamma" else rng.uniform(1.15, 1.25, n)
    if extra == "stream":
        values = rng.integers(1, 6, size=n)
        values[[5, n - 5]] = 77  # long silent, but still open
        rows = interleaved(rng.normal(size=(n, 20)), values, rng, ends=0.001)
    # The estimator's own discount would let a trace fade much sooner than these do.
    check_alike(20, call, rows, {extra: values}, gamma=0.1 if extra == "gamma" else 0.9, lam=0.9)


@pytest.mark.parametrize("silent_from", [5, 3000])
def test_streams_whose_traces_fade_within_a_part(silent_from):
    rng, n = np.random.default_rng(0), 20_000
    streams = rng.choice([0, 1, 4097], size=n)
    streams[[silent_from, n - 5]] = 77  # long silent, but still open
    rows = interleaved(rng.normal(size=(n, 20)), streams, rng, ends=0.001)
    check_alike(20, "update", rows, {"stream": streams}, lam=0.5)


def test_a_faded_trace_counts_if_importance_ratios_grow_it_again():
    rows, rho = gaussian_stream(9000, 20, ends=0), np.ones(9000)
    rows.x[4001:, 0] = rows.next_x[4000:, 0] = 0
    rho[4700:4800] = 13  # 0.72 ** 800 * 13 ** 100 is about 0.002
    sums = []
    for threads in 1, 2:
        lstd.set_num_threads(threads)
        est = lstd.LSTD(20, gamma=0.9, lam=0.8)
        est.update(*rows, rho=rho)
        sums.append(est.A[0])
    assert_allclose(*sums, rtol=1e-10)


@pytest.mark.parametrize("call", ["update", "track"])
@pytest.mark.parametrize("lam", [0.0, 0.8])
@pytest.mark.parametrize("n_streams", [1, 3])
def test_sparse_rows(call, lam, n_streams):
    rng, n = np.random.default_rng(0), 25_000
    streams = rng.integers(n_streams, size=n)
    x, reward, next_x, *flags = interleaved(sparse_states(n, 70, 9, rng), streams, rng, ends=0.002)
    rows = csr_array(x), reward, csr_array(next_x), *flags
    check_alike(70, call, rows, {"stream": streams} if n_streams > 1 else {}, lam=lam)


@pytest.mark.parametrize("call", ["update", "track"])
def test_rows_that_need_converting(call):
    x, reward, next_x, *flags = gaussian_stream(9001, 21, ends=0.002)
    x, next_x = x.astype(np.float32), np.asfortranarray(next_x, np.float32)
    check_alike(21, call, (x, reward, next_x, *flags))


@pytest.mark.parametrize("call", ["update", "track"])
@pytest.mark.parametrize("bad_rows", [[3], [4490], [8999], [8000, 2000]])
def test_the_first_bad_row_is_named_and_nothing_is_learned(call, bad_rows):
    lstd.set_num_threads(2)
    rows, est = gaussian_stream(9000, 20, ends=0), lstd.LSTD(20, gamma=0.9, lam=0.8)
    est.update(*rows.rows(0, 50))
    before = est.A
    rows.x[bad_rows, 7] = np.nan
    with pytest.raises(ValueError, match=f"x in row {min(bad_rows)} "):
        getattr(est, call)(*rows)
    assert est.n_steps == 50
    assert_array_equal(est.A, before)


@pytest.mark.parametrize("call", ["update", "track"])
def test_the_same_call_gives_the_same_bits(call):
    lstd.set_num_threads(3)
    rows, weights = gaussian_stream(9000, 20), []
    for _ in range(5):
        est = lstd.LSTD(20, gamma=0.9, lam=0.8)
        getattr(est, call)(*rows)
        weights.append(est.weights.tobytes())
    assert len(set(weights)) == 1
