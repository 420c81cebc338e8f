"""LSTD against the reference, the paper's forward views and identities between the methods."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lstd
from lstd import reference
from streams import METHODS, Sums, gaussian_stream, random_pieces

each_method = pytest.mark.parametrize("method", METHODS)


# The sizes reach every kernel: unrolled, looped and batched, with and without a partial register.
@each_method
@pytest.mark.parametrize("k", [1, 3, 8, 13, 24, 32, 45, 73, 130, 331])
def test_core_matches_reference_under_any_split(method, k):
    rows = gaussian_stream(300, k, seed=k, cuts=0.03)
    settings = {"gamma": 0.9, "lam": 0.7, "method": method, "ridge": 2.0}
    plain = reference.LSTD(k, **settings)
    values, weights = [], []
    for row in rows.each():
        values.append(plain.predict(row[0]))
        plain.update(*row)
        weights.append(plain.weights)
    values, weights = np.array(values), np.array(weights)
    close = {"rtol": 1e-6, "atol": 1e-7}

    assert_allclose(lstd.LSTD(k, **settings).track(*rows), values, **close)
    assert_allclose(lstd.LSTD(k, **settings).track_weights(*rows), weights, **close)
    est = lstd.LSTD(k, **settings)
    assert_allclose([est.track(*row) for row in rows.each()], values, **close)

    est, rng = lstd.LSTD(k, **settings), np.random.default_rng(k)
    for start, stop in random_pieces(300, rng):
        if rng.random() < 0.3:
            assert_allclose(est.track(*rows.rows(start, stop)), values[start:stop], **close)
        else:
            est.update(*rows.rows(start, stop))
        if rng.random() < 0.5:
            assert_allclose(est.weights, weights[stop - 1], **close)
    assert est.n_steps == 300
    assert_allclose(est.inverse(), plain.A_inverse, **close)
    assert_allclose(est.b, plain.b, **close)
    assert_allclose(est.trace, plain.trace, **close)


def forward_view(rows, gamma, lam):
    """Osogami's equations 7, 17 and 8: Uncorrected A, Boyan's A, and b."""
    phi = np.vstack([rows.x, rows.next_x[-1:]])
    T = len(rows.x)
    uncorrected = boyan = b = 0
    for t in range(T):
        decays = (lam * gamma) ** np.arange(T - t)
        ahead = (1 - lam) * gamma * decays[:-1] @ phi[t + 1 : T]
        uncorrected = uncorrected + np.outer(phi[t], phi[t] - ahead)
        boyan = boyan + np.outer(phi[t], phi[t] - ahead - gamma * decays[-1] * phi[T])
        b = b + phi[t] * (decays @ rows.reward[t:])
    return uncorrected, boyan, b


@each_method
@pytest.mark.parametrize("lam", [0.0, 0.6, 1.0])
def test_core_and_reference_match_the_forward_views(method, lam):
    rows = gaussian_stream(40, 5, ends=0)
    uncorrected, boyan, b = forward_view(rows, 0.9, lam)
    share = {"boyan": 0, "uncorrected": 1, "mixed": lam}[method]
    A = share * uncorrected + (1 - share) * boyan
    settings = {"gamma": 0.9, "lam": lam, "method": method, "ridge": 0.5}
    est, plain = lstd.LSTD(5, **settings), reference.LSTD(5, **settings)
    est.update(*rows)
    for row in rows.each():
        plain.update(*row)
    assert_allclose(est.A, A, atol=1e-12)
    for learner in est, plain:
        assert_allclose(learner.b, b)
        assert_allclose(learner.weights, np.linalg.solve(A + 0.5 * np.eye(5), b))


@pytest.mark.parametrize("method", ["uncorrected", "mixed"])
@pytest.mark.parametrize("gamma", [0.9, 1.0])
def test_lambda_one_is_least_squares_monte_carlo_at_every_step(method, gamma):
    rows = gaussian_stream(60, 4, ends=0)
    # With an intercept and gamma = 1, Boyan's matrix is singular all along.
    rows.x[:, 0] = rows.next_x[:, 0] = 1
    weights = lstd.LSTD(4, gamma=gamma, lam=1, method=method).track_weights(*rows)
    for T in range(4, 61):
        returns = [gamma ** np.arange(T - t) @ rows.reward[t:T] for t in range(T)]
        assert_allclose(weights[T - 1], np.linalg.lstsq(rows.x[:T], returns, None)[0], atol=1e-8)


@pytest.mark.parametrize("method", ["boyan", "mixed"])
def test_lambda_zero_is_bradtke_and_bartos_lstd(method):
    rows = gaussian_stream(50, 4, ends=0)
    weights = lstd.LSTD(4, gamma=0.8, method=method).track_weights(*rows)
    for T in range(4, 51):
        x, reward, next_x, _, _ = rows.rows(0, T)
        expected = np.linalg.solve(x.T @ (x - 0.8 * next_x), x.T @ reward)
        assert_allclose(weights[T - 1], expected, atol=1e-9)


@each_method
def test_solve_gives_what_another_estimator_would(method):
    rows = gaussian_stream(50, 6, ends=0)
    ridge, initial = np.arange(1.0, 7.0), np.linspace(-1, 1, 6)
    est = lstd.LSTD(6, gamma=0.9, lam=0.5, ridge=3.0, initial_weights=initial)
    assert_allclose(est.weights, initial)
    est.update(*rows)
    sums = Sums(6, gamma=0.9, lam=0.5, method=method).add_all(rows)
    assert_allclose(est.solve(method, ridge), sums.solve(ridge, initial))
    assert_allclose(est.solve(method, "minimal"), sums.solve())
    assert_allclose(est.solve(method), sums.solve(3.0, initial))
    assert_allclose(est.solve(), est.weights)


@each_method
def test_every_way_of_cutting_a_trajectory_equals_truncation(method):
    first, second = gaussian_stream(20, 3, seed=1, ends=0), gaussian_stream(20, 3, seed=2, ends=0)
    flagged, ended, jumped = (lstd.LSTD(3, gamma=0.9, lam=0.8, method=method) for _ in range(3))
    flagged.track(*first[:4], np.arange(20) == 19)
    ended.track(*first)
    ended.end()
    assert not ended.trace.any()
    assert_allclose(ended.weights, flagged.weights)
    jumped.track(*first)
    for est in flagged, ended, jumped:
        est.track(*second)
        assert_allclose(est.A, flagged.A)
        assert_allclose(est.weights, flagged.weights)
    assert flagged.diagnostics()[4:9] == (1, 0, 1, 0, 0)
    assert ended.diagnostics()[4:9] == (1, 0, 0, 1, 0)
    assert jumped.diagnostics()[4:9] == (1, 0, 0, 0, 1)


def test_shuffled_rows_warn_once_and_give_lambda_zero():
    rows = gaussian_stream(200, 3, ends=0)
    backwards = [part[::-1] for part in rows]
    est, one_step = lstd.LSTD(3, gamma=0.9, lam=0.8), lstd.LSTD(3, gamma=0.9)
    with pytest.warns(UserWarning, match="traces were cut") as caught:
        est.update(*backwards)
    assert caught[0].filename == __file__
    est.update(*backwards)
    one_step.update(*backwards)
    assert_allclose(est.weights, one_step.weights)


@each_method
@pytest.mark.parametrize(
    ("next_x", "terminated", "truncated", "value"),
    [(1.0, False, True, 10), (1.0, True, True, 1), (np.nan, True, False, 1)],
)
def test_time_limits_bootstrap_and_terminations_do_not(
    method, next_x, terminated, truncated, value
):
    est = lstd.LSTD(1, gamma=0.9, lam=0.5, method=method)
    est.update(np.ones((5, 1)), np.ones(5), np.full((5, 1), next_x), terminated, truncated)
    assert est.predict([1.0]) == pytest.approx(value)
    assert est.track([1.0], 1.0, [next_x], terminated, truncated) == pytest.approx(value)
    assert est.predict([1.0]) == pytest.approx(value)


def test_a_trace_does_not_outlive_its_episode():
    est, states = lstd.LSTD(3, gamma=0.9, lam=1), np.eye(3)
    for _ in range(2):
        est.update(states, [0, 0, 1], states[[1, 2, 0]], [False, False, True])
    assert_allclose(est.b, 2 * np.array([0.81, 0.9, 1]))


def test_the_random_walk_tends_to_its_values():
    est = lstd.LSTD(lstd.features.OneHot(5), gamma=1, lam=0.5)
    est.update(*lstd.mrp.random_walk().sample(200_000, seed=0))
    assert_allclose(est.weights, np.arange(1, 6) / 6, atol=0.01)


def test_off_policy_values_converge_on_bairds_counterexample():
    # The behaviour goes to one of six upper states 6 times in 7; the target always to the lower.
    table = np.zeros((7, 8))
    table[:6, :6], table[:6, 7], table[6, 6:] = 2 * np.eye(6), 1, (1, 2)
    states = np.random.default_rng(0).integers(7, size=20_001)
    lower = states[1:] == 6
    rows = table[states[:-1]], 1.0 * lower, table[states[1:]]
    initial = [1, 1, 1, 1, 1, 1, 10, 1]

    est = lstd.LSTD(8, gamma=0.99, initial_weights=initial)
    est.update(*rows, rho=7.0 * lower)
    assert_allclose(est.predict(table), 100)  # a reward of 1 for ever
    with pytest.raises(ValueError, match="diverged"):
        lstd.TD(8, gamma=0.99, step_size=0.1, initial_weights=initial).update(
            *rows, rho=7.0 * lower
        )


def test_merged_shards_equal_one_fit():
    rows = gaussian_stream(900, 5)
    rows.truncated[[299, 599]] = True
    whole, first, second, third = (
        lstd.LSTD(5, gamma=0.9, lam=0.8, method="mixed", ridge=2.0) for _ in range(4)
    )
    rows.terminated[-1] = rows.truncated[-1] = False
    whole.update(*rows)
    rows.truncated[299] = False  # left open in its shard, which merging truncates
    first.update(*rows.rows(0, 300))
    second.track(*rows.rows(300, 600))
    third.track(*rows.rows(600, 900))
    third.merge(first)
    third.merge(second)
    assert third.n_steps == 900
    assert_allclose(third.weights, whole.weights)
    assert_allclose(third.trace, whole.trace)


def test_merging_with_itself_doubles_the_sums():
    est = lstd.LSTD(3, gamma=0.9)
    est.update(*gaussian_stream(20_000, 3))
    A = est.A
    est.merge(est)
    assert_allclose(est.A, 2 * A)


@pytest.mark.parametrize(
    "change",
    [
        {"features": 4},
        {"features": lstd.features.OneHot(3)},
        {"gamma": 0.8},
        {"lam": 0.5},
        {"method": "mixed"},
        {"ridge": 1.0},
        {"n_outputs": 2},
        {"forgetting": 0.9},
        {"initial_weights": [0, 0, 1]},
    ],
)
def test_merging_needs_equal_settings(change):
    settings = {"features": 3, "gamma": 0.9}
    with pytest.raises(ValueError, match=next(iter(change)).removeprefix("n_")):
        lstd.LSTD(**settings).merge(lstd.LSTD(**settings | change))


def test_diagnostics_name_unseen_features_and_conditioning():
    est = lstd.LSTD(4, gamma=0)
    x = np.array([[1e-4, 1, 0, 0], [1e-4, -1, 0, 0]])
    est.update(x, [1, 2], x, True)
    report = est.diagnostics()
    assert (report.n_steps, report.rank, report.unseen, report.terminated) == (2, 2, (2, 3), 2)
    assert report.condition == pytest.approx(1)
    assert est.diagnostics().refactorisations == 1
