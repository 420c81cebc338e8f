import numpy as np
import pytest
from scipy import stats

import lstd
from lstd import mrp
from lstd.features import OneHot, Tiles

INFINITE = (-np.inf, np.inf)


def one_row_episodes(states, rewards):
    return lstd.Transitions(states, rewards, states, terminated=True)


@pytest.mark.parametrize("visits", [2, 3, 10, 30])
@pytest.mark.parametrize("level", [0.8, 0.95])
def test_a_mean_gets_students_interval(visits, level):
    rewards = np.linspace(0, 1, visits)
    fit = lstd.evaluate(one_row_episodes([0] * visits, rewards), OneHot(1), gamma=1)
    expected = stats.t.interval(level, visits - 1, rewards.mean(), stats.sem(rewards))
    assert fit.interval(0, level) == pytest.approx(expected)


@pytest.mark.parametrize("k", [3, 300])
@pytest.mark.parametrize("mixed", [False, True])
def test_values_that_rest_on_fewer_than_two_blocks(k, mixed):
    """State 0 is common, state 1 is seen in one episode, and state 2 never."""
    states = np.array([1, 1, 1] + [0] * 600)
    rewards = np.random.default_rng(0).normal(size=603)
    data = lstd.Transitions(states, rewards, np.append(states[1:], 0), np.arange(603) % 10 == 9)
    table = np.eye(3, k)
    if mixed:
        table[:, 0] = 1
    low, high = lstd.evaluate(data, table.__getitem__, gamma=0.9, lam=0).interval([0, 1, 2])
    assert 0 < high[0] - low[0] < 2
    assert (low[1], high[1]) == (low[2], high[2]) == INFINITE


def test_rarity_is_seen_through_dense_features():
    table = np.random.default_rng(0).normal(size=(4, 4))
    states = [0, 1] * 100 + [2]
    data = one_row_episodes(states, np.random.default_rng(1).normal(size=201))
    dense, tabular = (lstd.evaluate(data, f, gamma=1) for f in (table.__getitem__, OneHot(4)))
    np.testing.assert_allclose(dense.interval([0, 1, 2, 3]), tabular.interval([0, 1, 2, 3]))
    assert dense.interval(2) == dense.interval(3) == INFINITE


def test_a_value_bootstrapped_from_an_unknown_one():
    data = lstd.Transitions([0] * 60, np.arange(60) % 2, [1] * 60, truncated=True)
    assert lstd.evaluate(data, OneHot(2), gamma=0.9).interval(0) == INFINITE


def test_an_undiscounted_loop_leaves_other_values_alone():
    states = np.arange(120) % 2
    data = lstd.Transitions(states, 1, states, terminated=states == 0, truncated=True)
    fit = lstd.evaluate(data, OneHot(2), gamma=1)
    assert fit.interval(0) == pytest.approx((1, 1))
    assert fit.interval(1) == INFINITE
    assert np.isfinite(fit.weights).all()


def test_tiles_away_from_the_data():
    rng = np.random.default_rng(0)
    data = one_row_episodes(rng.uniform(0, 0.5, 3000), rng.normal(size=3000))
    fit = lstd.evaluate(data, Tiles(0, 1, 8, 4), gamma=1)
    assert np.isfinite(fit.interval(np.linspace(0, 0.49, 50))).all()
    assert fit.interval(0.56) == fit.interval(0.9) == INFINITE


def test_a_few_visits_that_agree_by_chance_are_not_certain():
    rewards = np.random.default_rng(0).integers(2, size=300)
    states = np.arange(300) % 100 == 0
    rewards[states] = 0
    assert lstd.evaluate(one_row_episodes(states, rewards), OneHot(2), gamma=1).interval(1)[1] > 0.1


@pytest.mark.parametrize("scale", [1e-60, 100, 1e60])
def test_intervals_scale_with_the_rewards(scale):
    sample = mrp.random_walk().sample(500, 0)
    plain, scaled = (
        lstd.evaluate(lstd.Transitions(*s), OneHot(5), gamma=1).interval(range(5))
        for s in (sample, sample._replace(reward=scale * sample.reward))
    )
    np.testing.assert_allclose(scaled, scale * np.array(plain))


def test_a_ridge_stretches_the_interval_and_does_not_move_it():
    data = one_row_episodes([0] * 300, np.random.default_rng(0).normal(5, 1, 300))
    plain, ridged = (lstd.evaluate(data, OneHot(1), gamma=1, ridge=r) for r in ("minimal", 300))
    assert ridged.interval(0) == pytest.approx((plain.predict(0) / 2, plain.interval(0)[1]))


@pytest.mark.parametrize("termination", [0, 0.1])
def test_coverage_with_inexact_features(termination):
    process = mrp.random(20, 4, 1.0, termination=termination, seed=0)
    table = mrp.random_features(20, 4, seed=0)
    target = table @ process.fixed_point(table, 0.9, 0.6)
    covered = []
    for seed in range(120):
        data = lstd.Transitions(*process.sample(2000, seed).rows(table))
        low, high = lstd.evaluate(data, 4, gamma=0.9, lam=0.6).interval(table)
        covered.append((low <= target) & (target <= high))
    assert 0.92 <= np.mean(covered) <= 0.98
