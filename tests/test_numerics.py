"""The inputs on which the textbook recursion fails, against exact or well-conditioned answers."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import lstd
from lstd.features import RBF, Tiles
from streams import METHODS, Stream, Sums, gaussian_stream, stream_of

each_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.parametrize(
    ("rows", "weights"),
    [
        ([([1], [4]), ([1], [0])], [2]),
        ([([1, 1], [3, 3]), ([1, 0], [0, 0])], [3, 5]),
    ],
)
def test_a_zero_denominator_is_survived(rows, weights):
    est = lstd.LSTD(len(weights), gamma=0.5, ridge=1)
    for x, next_x in rows:
        est.track(x, 1, next_x)
        assert np.isfinite(est.weights).all()
    assert_allclose(est.weights, weights)


@pytest.mark.parametrize("gap", 10.0 ** -np.arange(1, 16))
def test_a_tiny_denominator_leaves_no_error_behind(gap):
    est, sums = lstd.LSTD(1, gamma=0.5, ridge=1), Sums(1, gamma=0.5)
    first = np.ones(1), 1.0, np.array([4 - 4 * gap]), False, False
    est.track(*first)
    sums.add(*first)
    for row in gaussian_stream(20, 1).each():
        assert_allclose(est.track_weights(*row), sums.add(*row).solve(1), rtol=1e-9)


def precise_weights(rows, gamma, lam):
    """Boyan's weights, with the sums and the solution in 50 digits."""
    with mpmath.workdps(50):
        x, next_x = (np.vectorize(mpmath.mpf)(part) for part in (rows.x, rows.next_x))
        traces, z = [], 0
        for t, ends in enumerate(rows.terminated | rows.truncated):
            traces.append(z := z + x[t])
            z = 0 if ends else z * gamma * lam
        Z, D = np.array(traces), x - next_x * (gamma * ~rows.terminated[:, None])
        weights = mpmath.lu_solve(mpmath.matrix(Z.T @ D), mpmath.matrix(Z.T @ rows.reward))
        return np.array(weights.tolist(), float).ravel()


def wander(n, dimensions, rng, step=0.15):
    """A random walk, folded into the unit box."""
    return np.abs((np.cumsum(rng.normal(0, step, (n + 1, dimensions)), axis=0) + 1) % 2 - 1)


HARD = {
    "units": lambda u: np.cos(u[:, :1] * np.arange(5) * np.pi) * [1e-4, 1e4, 1, 1e-3, 1e2],
    "year": lambda u: np.c_[np.ones(len(u)), 2015 + np.floor(10 * u[:, 0]), u[:, 1]],
    "polynomial": lambda u: u[:, :1] ** np.arange(7),
    "radial": lambda u: np.exp(-(((u[:, :1] - np.linspace(0, 1, 8)) / 0.25) ** 2)),
}


@pytest.mark.parametrize("kind", HARD)
def test_ill_conditioned_features_match_a_precise_solution(kind):
    rng = np.random.default_rng(1)
    rows = stream_of(HARD[kind](wander(400, 2, rng)), rng, ends=0.01)
    rows = rows._replace(reward=rows.reward + 1)
    k = rows.x.shape[1]
    tracked = lstd.LSTD(k, gamma=0.95, lam=0.5).track_weights(*rows)
    for n in 25, 60, 400:
        seen = rows.rows(0, n)
        values = seen.x @ precise_weights(seen, 0.95, 0.5)
        est = lstd.LSTD(k, gamma=0.95, lam=0.5)
        est.update(*seen)
        size = np.abs(values).max()
        assert_allclose(est.predict(seen.x), values, atol=1e-6 * size, rtol=0)
        assert_allclose(seen.x @ tracked[n - 1], values, atol=1e-4 * size, rtol=0)


def determined_values(rows, settings):
    """The values of rows.x, solved in an orthonormal basis of the states seen."""
    states = np.vstack([rows.x, rows.next_x])
    squares, basis = np.linalg.eigh(states.T @ states)
    kept = squares > 1e-12 * squares[-1]
    basis = basis[:, kept] / np.sqrt(squares[kept])
    # Not a BLAS product, which may round equal rows differently and so cut the trajectories.
    x, next_x = np.split(np.einsum("tj,jr->tr", states, basis), 2)
    plain = rows._replace(x=x, next_x=next_x)
    return plain.x @ Sums(basis.shape[1], **settings).add_all(plain).solve()


DEPENDENT = {
    "multiples": lambda u: (u[:, :1] - 0.3) * [1, -1, -2, 0.2],
    "repeated": lambda u: np.c_[u, np.ones(len(u)), u[:, 0], 1 - u[:, 1]],
    "unseen": lambda u: np.c_[u, np.zeros((len(u), 2)), np.ones(len(u))],
    "tiles": lambda u: Tiles([0, 0], [1, 1], 4, 4).transform(u).toarray(),
    "small one-hot": lambda u: 1e-4 * np.eye(6)[(6 * u[:, 0]).astype(int)],
}


@each_method
@pytest.mark.parametrize("ridge", ["minimal", 1e-18])
@pytest.mark.parametrize("kind", DEPENDENT)
def test_dependent_features_give_the_values_of_an_independent_subset(kind, method, ridge):
    rng = np.random.default_rng(2)
    n = 20_000 if kind == "multiples" else 2000
    rows = stream_of(DEPENDENT[kind](wander(n, 2, rng)), rng)
    settings = {"gamma": 0.9, "lam": 0.5, "method": method}
    k = rows.x.shape[1]
    tracked = lstd.LSTD(k, ridge=ridge, **settings).track_weights(*rows)
    for seen in rows.rows(0, 700), rows:
        values = determined_values(seen, settings)
        size = np.abs(values).max()
        est = lstd.LSTD(k, ridge=ridge, **settings)
        est.update(csr_array(seen.x), seen.reward, csr_array(seen.next_x))
        assert_allclose(est.predict(seen.x), values, atol=1e-8 * size, rtol=0)
        assert_allclose(seen.x @ tracked[len(values) - 1], values, atol=1e-7 * size, rtol=0)


@pytest.mark.parametrize("ridge", 10.0 ** np.arange(-13, -4))
def test_dependent_features_with_a_small_ridge_are_right_row_by_row(ridge):
    table = np.tile(lstd.mrp.random_features(7, 3, seed=0), 3)
    rows = lstd.mrp.random(7, 3, 0.3, seed=0).sample(20_000, 0).rows(table)
    tracked = lstd.LSTD(9, gamma=0.9, lam=0.5, ridge=ridge).track_weights(*rows)
    for n in 100, 1000, 20_000:
        plain = lstd.LSTD(3, gamma=0.9, lam=0.5, ridge=ridge / 3)
        plain.update(rows[0][:n, :3], rows[1][:n], rows[2][:n, :3])
        assert_allclose(table @ tracked[n - 1], plain.predict(table[:, :3]), atol=1e-4)


@pytest.mark.parametrize("scale", [1e-100, 1e-30, 1e30, 1e99])
def test_extreme_units_change_nothing(scale):
    rows = gaussian_stream(200, 5)
    scaled = rows._replace(x=rows.x * scale, next_x=rows.next_x * scale)
    expected = lstd.LSTD(5, gamma=0.9, lam=0.9).track(*rows)
    assert_allclose(lstd.LSTD(5, gamma=0.9, lam=0.9).track(*scaled)[5:], expected[5:], atol=1e-8)


def test_what_the_data_leave_open_stays_near_the_initial_weights():
    # State 1 is reached but never left, 2 is never reached, and feature 3 repeats feature 0.
    est = lstd.LSTD(4, gamma=0.5, initial_weights=[0, 6, 7, 0])
    est.update([1, 0, 0, 1], 1.0, [0, 1, 0, 0])
    assert_allclose(est.weights, [2, 6, 7, 2])


def test_a_matrix_with_an_empty_diagonal_is_solved():
    # A is a cyclic permutation, so no subset of the features can be solved for alone.
    x = np.eye(3)
    rows = x, [1.0, 2.0, 3.0], x - x[[1, 2, 0]], False, True
    fitted = lstd.LSTD(3, gamma=1)
    fitted.update(*rows)
    tracked = lstd.LSTD(3, gamma=1)
    tracked.track(*rows)
    for est in fitted, tracked:
        assert_allclose(est.weights, [3, 1, 2])
        assert_allclose(est.inverse() @ est.A, np.eye(3), atol=1e-12)


@each_method
def test_an_undiscounted_cold_start_stays_right_with_few_refactorisations(method):
    # Until the first episode ends, A is singular whenever the walk returns to a known state.
    k, rng = 90, np.random.default_rng(0)
    states = np.eye(k)[np.cumsum(rng.choice([-1, 1, 1, 2], 601)) % k]
    rows = Stream(states[:-1], rng.random(600), states[1:], np.arange(600) == 599, np.zeros(600))
    settings = {"gamma": 1.0, "lam": 0.5, "method": method}
    est = lstd.LSTD(k, **settings)
    assert np.isfinite(est.track(*rows)).all()
    assert_allclose(est.weights, Sums(k, **settings).add_all(rows).solve(), rtol=1e-7)
    assert est.diagnostics().refactorisations < 10


@pytest.mark.parametrize("ridge", ["minimal", 1e-14])
@pytest.mark.parametrize(
    "features", [Tiles([0, 0], [1, 1], 6, 4), RBF([0, 0], [1, 1], 12)], ids=["tiles", "radial"]
)
def test_a_cold_start_refactorises_rarely(features, ridge):
    rng = np.random.default_rng(0)
    est = lstd.LSTD(features, gamma=0.9, lam=0.5, ridge=ridge)
    assert np.isfinite(est.track(*stream_of(wander(1000, 2, rng), rng))).all()
    assert est.diagnostics().refactorisations < 15


@each_method
@pytest.mark.parametrize("call", ["update", "track"])
@pytest.mark.parametrize("ridge", ["minimal", 1e-9])
@pytest.mark.parametrize("quiet", ["zeros", "one silent", "dependent"])
def test_forgetting_does_not_wind_up(quiet, ridge, call, method):
    before, during, after = (gaussian_stream(n, 4, seed=n) for n in (50, 10_000, 30))
    mixing = {
        "zeros": np.zeros((4, 4)),
        "one silent": np.diag([1, 1, 1, 0]),
        "dependent": np.eye(4)[:, [0, 1, 2, 2]],
    }[quiet]
    during = during._replace(x=during.x @ mixing, next_x=during.next_x @ mixing)
    settings = {"gamma": 0.9, "lam": 0.5, "method": method, "forgetting": 0.9}
    est, sums = lstd.LSTD(4, ridge=ridge, **settings), Sums(4, **settings)
    for rows in before, during:
        getattr(est, call)(*rows)
        sums.add_all(rows)
        assert np.isfinite(est.weights).all()
    if quiet != "zeros":
        recent = during.rows(-600)
        expected = determined_values(recent, settings)
        assert_allclose(est.predict(recent.x), expected, atol=1e-5)
    weights = est.track_weights(*after)
    for t, row in enumerate(after.each()):
        sums.add(*row)
        if t >= 5:
            assert_allclose(weights[t], sums.solve(), rtol=1e-4, atol=1e-6)


def test_the_ridge_stays_in_force_under_forgetting():
    est = lstd.LSTD(1, gamma=0, ridge=100, forgetting=0.99)
    weights = est.track_weights(np.ones((3000, 1)), np.ones(3000), np.ones((3000, 1)))[2000:]
    # A = b = 100, and the ridge is between 50 and 100.
    assert 0.5 - 1e-6 < weights.min() < weights.max() < 100 / 150 + 1e-6
    assert est.solve() == pytest.approx(0.5)


@pytest.mark.parametrize("call", ["update", "track"])
def test_ten_million_rows_do_not_drift(call):
    rng = np.random.default_rng(0)
    rows = stream_of(HARD["year"](wander(100_000, 2, rng)), rng)
    rows.truncated[-1] = True
    once, often = lstd.LSTD(3, gamma=0.95, lam=0.5), lstd.LSTD(3, gamma=0.95, lam=0.5)
    once.update(*rows)
    for _ in range(100):
        getattr(often, call)(*rows)
    assert_allclose(often.A, 100 * once.A, rtol=1e-13)
    values = once.predict(rows.x)
    assert_allclose(often.predict(rows.x), values, atol=1e-6 * np.abs(values).max(), rtol=0)
