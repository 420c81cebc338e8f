"""Estimators fed from Gymnasium, live and through `collect`."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import lstd
from lstd.features import OneHot
from lstd.wrappers import LearnValues, VectorLearnValues

every_mode = pytest.mark.parametrize("mode", list(AutoresetMode))


def lake(n=None, mode=None):
    if n is None:
        return gymnasium.make("FrozenLake-v1", max_episode_steps=10)
    options = {"autoreset_mode": mode}
    return gymnasium.make_vec("FrozenLake-v1", n, "sync", options, max_episode_steps=10)


def estimator():
    return lstd.LSTD(OneHot(16), gamma=0.95, lam=0.8)


def learn(data):
    learner = estimator()
    learner.update(data.obs, data.reward, data.next_obs, data.terminated, data.truncated)
    return learner


def assert_same_sums(actual, expected):
    assert expected.b.any()
    np.testing.assert_allclose(actual.A, expected.A, atol=1e-9)
    np.testing.assert_allclose(actual.b, expected.b, atol=1e-9)


def towards_the_goal(obs):
    return np.where(obs < 13, 1, 2)[()]


def test_the_wrapper_learns_what_was_collected():
    env = LearnValues(lake(), estimator())
    assert_same_sums(
        env.estimator, learn(lstd.collect(env, towards_the_goal, n_steps=2000, seed=0))
    )


def test_a_reset_cuts_the_trace():
    env = LearnValues(lake(), estimator())
    env.reset(seed=0)
    env.step(0)
    assert env.estimator.trace.any()
    env.reset()
    assert not env.estimator.trace.any()


@every_mode
def test_vector_sums_are_those_of_single_environments(mode):
    steps = np.zeros(3, int)

    def counted(index):
        def count(reward):
            steps[index] += 1
            return reward

        return lambda: gymnasium.wrappers.TransformReward(lake(), count)

    inner = gymnasium.vector.SyncVectorEnv(map(counted, range(3)), autoreset_mode=mode)
    env = VectorLearnValues(inner, estimator())
    lstd.collect(env, towards_the_goal, n_steps=3000, seed=5)
    data = lstd.collect(lake(3, mode), towards_the_goal, n_steps=steps.sum(), seed=5)
    singles = [
        lstd.collect(lake(), towards_the_goal, n_steps=n, seed=5 + i) for i, n in enumerate(steps)
    ]
    expected = estimator()
    for single in singles:
        expected.merge(learn(single))
    assert_same_sums(env.estimator, expected)
    assert_same_sums(learn(data), expected)


def test_td_learns_through_the_wrapper():
    env = VectorLearnValues(
        lake(2, AutoresetMode.NEXT_STEP), lstd.TD(OneHot(16), gamma=0.95, step_size=0.1)
    )
    lstd.collect(env, towards_the_goal, n_steps=3000, seed=0)
    assert env.estimator.weights[14] > 0.1


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_autoreset_with_a_short_time_limit(mode):
    moves, rewards = np.zeros((16, 16)), np.zeros(16)
    for state, actions in lake().unwrapped.P.items():
        for chance, next_state, reward, terminated in sum(actions.values(), []):  # noqa: RUF017
            rewards[state] += chance / 4 * reward
            moves[state, next_state] += chance / 4 * (not terminated)
    data = lstd.collect(lake(8, mode), n_steps=200_000, seed=0)
    fit = lstd.evaluate(data, OneHot(16), gamma=0.95, lam=0.8)
    assert fit.weights == pytest.approx(
        np.linalg.solve(np.eye(16) - 0.95 * moves, rewards), abs=0.05
    )
