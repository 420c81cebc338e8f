"""TD against its reference and its forward views."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

import lstd
from lstd import reference
from streams import gaussian_stream, random_pieces


@pytest.mark.parametrize("rule", ["accumulating", "normalized", "true_online"])
@pytest.mark.parametrize("episodic", [False, True])
@pytest.mark.parametrize("lam", [0.0, 0.8])
@pytest.mark.parametrize("k", [1, 5, 16, 29, 70])
def test_core_matches_reference_dense_and_sparse(rule, episodic, lam, k):
    rows, rng = gaussian_stream(200, k, seed=k, cuts=0.05), np.random.default_rng(k)
    steps = rng.random(200) * 0.02 / k
    settings = {"gamma": 0.9, "lam": lam, "step_size": 0.01 / k, "rule": rule, "episodic": episodic}
    plain, td = reference.TD(k, **settings), lstd.TD(k, **settings)
    for start, stop in random_pieces(200, rng, longest=12):
        piece, scheduled = rows.rows(start, stop), rng.random() < 0.5
        values, weights = [], []
        for t, row in enumerate(piece.each(), start):
            values.append(plain.predict(row[0]))
            plain.update(*row, step_size=steps[t] if scheduled else None)
            weights.append(plain.weights)
        if rng.random() < 0.5:
            piece = piece._replace(x=csr_array(piece.x), next_x=csr_array(piece.next_x))
        call, expected = (td.track, values) if rng.random() < 0.5 else (td.track_weights, weights)
        actual = call(*piece, step_size=steps[start:stop] if scheduled else None)
        assert_allclose(actual, expected, rtol=1e-9, atol=1e-12)
        assert_allclose(td.trace, plain.trace, rtol=1e-9, atol=1e-12)
    td.end()
    plain.end()
    assert_allclose(td.weights, plain.weights, rtol=1e-9, atol=1e-12)


def test_true_online_td_equals_the_online_lambda_return_algorithm():
    rows, gamma, lam, alpha = gaussian_stream(15, 3, ends=0), 0.9, 0.7, 0.1
    finals = [np.zeros(3)]  # the weights at the end of each horizon
    for horizon in range(1, 16):
        targets, later = [], finals[-1] @ rows.next_x[horizon - 1]
        for t in reversed(range(horizon)):
            later = rows.reward[t] + gamma * ((1 - lam) * finals[t] @ rows.next_x[t] + lam * later)
            targets.insert(0, later)
        w = np.zeros(3)
        for x, target in zip(rows.x, targets, strict=False):
            w = w + alpha * (target - w @ x) * x
        finals.append(w)
    td = lstd.TD(3, gamma=gamma, lam=lam, step_size=alpha, rule="true_online")
    assert_allclose(td.track_weights(*rows), finals[1:])


def test_an_episodic_step_is_the_residual_of_the_least_squares_equations():
    rows, start = gaussian_stream(40, 4, ends=0), np.arange(4.0)
    options = {"rho": np.linspace(0.5, 1.2, 20).repeat(2), "stream": np.arange(40) // 15}
    td = lstd.TD(4, gamma=0.9, lam=0.7, step_size=0.01, episodic=True, initial_weights=start)
    est = lstd.LSTD(4, gamma=0.9, lam=0.7)
    td.update(*rows, **options)
    est.update(*rows, **options)
    assert_allclose(td.weights, start)
    td.end()
    assert_allclose(td.weights, start + 0.01 * (est.b - est.A @ start))


def test_steps_by_visits_average_the_rewards_of_each_state():
    rng = np.random.default_rng(0)
    states, rewards = rng.integers(3, size=100), rng.random(100)
    visits = np.eye(3)[states].cumsum(axis=0)[np.arange(100), states]
    td = lstd.TD(lstd.features.OneHot(3), gamma=1, step_size=1)
    td.update(states, rewards, None, True, step_size=1 / visits)
    assert_allclose(td.weights, [rewards[states == state].mean() for state in range(3)])


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("n", [200, 100_000])
def test_divergence_suggests_a_smaller_step_and_learns_nothing(form, n):
    td, x = lstd.TD(2, gamma=0, step_size=2), form(np.ones((n, 2)))
    with pytest.raises(ValueError, match=r"step_size in row \d+ .* smaller step"):
        td.update(x, np.ones(n), x)
    assert td.n_steps == 0
    assert not td.weights.any()


def test_large_initial_weights_are_not_taken_for_divergence():
    td = lstd.TD(1, gamma=0, step_size=0.5, initial_weights=[1e30])
    td.update(np.ones((200, 1)), np.ones(200), np.ones((200, 1)))
    assert td.weights == pytest.approx(1)


@pytest.mark.parametrize("change", [{"step_size": 0}, {"rule": "dutch"}, {"episodic": "no"}])
def test_a_bad_setting_is_named(change):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(change))} "):
        lstd.TD(3, **{"gamma": 0.9, "step_size": 0.1} | change)


@pytest.mark.parametrize("episodic", [False, True])
def test_a_refused_call_leaves_every_stream_as_it_was(episodic):
    est = lstd.TD(3, gamma=0.9, lam=0.8, step_size=0.01, episodic=episodic)
    rows = {stream: gaussian_stream(30, 3, seed=stream, ends=0) for stream in (4, 0, 9)}
    for stream, its in rows.items():
        est.update(*its.rows(0, 10), stream=stream)
    twin = copy.copy(est)
    # Streams end, so that new ones take their places, before the bad row.
    refused = gaussian_stream(40, 3, ends=0.3)
    refused.truncated[:2], refused.reward[-1] = True, np.nan
    with pytest.raises(ValueError, match="reward in row 39"):
        est.update(*refused, stream=np.r_[9, 4, 100:138])
    assert_array_equal(est.trace, twin.trace)
    for each in est, twin:
        for stream, its in rows.items():
            each.update(*its.rows(10), stream=stream)
        each.end()
    assert_array_equal(est.weights, twin.weights)
    assert est.n_steps == twin.n_steps
