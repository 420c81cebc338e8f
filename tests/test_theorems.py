"""Osogami's (2020) Theorem 2 and Proposition 1, on the real estimator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lstd
from lstd import mrp

METHODS = ["boyan", "uncorrected", "mixed"]


@pytest.mark.parametrize("termination", [0.0, 0.05], ids=["ergodic", "absorbing"])
@pytest.mark.parametrize("lam", [0.0, 0.7, 1.0])
def test_theorem_2_all_methods_tend_to_the_fixed_point(termination, lam):
    process = mrp.random(6, 2, 0.1, termination=termination, seed=3)
    features = mrp.random_features(6, 2, seed=0)
    rows = process.sample(500_000, seed=0).rows(features)
    limits = {other: process.fixed_point(features, 0.9, other) for other in (0.0, 0.7, 1.0)}
    limit = limits.pop(lam)
    # Close enough to tell this λ's fixed point from the others'.
    tolerance = min(np.linalg.norm(other - limit) for other in limits.values()) / 5
    for method in METHODS:
        estimator = lstd.LSTD(2, gamma=0.9, lam=lam, method=method, ridge=1.0)
        estimator.update(*rows)
        assert np.linalg.norm(estimator.weights - limit) < tolerance


@pytest.mark.parametrize("method", METHODS)
def test_theorem_2_the_mean_sums_tend_to_the_stated_matrices(method):
    gamma, lam, n_steps = 0.9, 0.6, 500_000
    process, features = mrp.random(6, 3, 0.1, seed=0), mrp.random_features(6, 3, seed=0)
    P, eye = process.transitions, np.eye(6)
    weighted, decay = features.T * process.stationary(), np.linalg.inv(eye - lam * gamma * P)
    A = weighted @ (eye - gamma * P) @ decay @ features
    b = weighted @ decay @ process.expected_rewards
    estimator = lstd.LSTD(3, gamma=gamma, lam=lam, method=method)
    estimator.update(*process.sample(n_steps, seed=0).rows(features))
    assert_allclose(estimator.A / n_steps, A, atol=0.003)
    assert_allclose(estimator.b / n_steps, b, atol=0.005)
    assert_allclose(process.fixed_point(features, gamma, lam), np.linalg.solve(A, b))


def stateless_moments(method, gamma, lam, n_steps):
    """The exact mean and variance of the estimate, for i.i.d. rewards of mean 1 and variance 1.

    The estimate is Σ c_t r_t, and an output that pays 1 in row t alone learns c_t.
    """
    estimator = lstd.LSTD(1, gamma=gamma, lam=lam, method=method, ridge=0.0, n_outputs=n_steps)
    ones = np.ones((n_steps, 1))
    estimator.update(ones, np.eye(n_steps), ones)
    return estimator.weights.sum(), np.square(estimator.weights).sum()


@pytest.mark.parametrize("gamma", [0.5, 0.8])
@pytest.mark.parametrize("lam", [0.0, 0.5, 1.0])
def test_proposition_1_bias_and_variance_ratio(gamma, lam):
    value, remainders = 1 / (1 - gamma), []
    for n_steps in (3, 100, 1000):
        boyan_mean, boyan_variance = stateless_moments("boyan", gamma, lam, n_steps)
        mean, variance = stateless_moments("uncorrected", gamma, lam, n_steps)
        assert boyan_mean == pytest.approx(value, rel=1e-10)
        assert boyan_variance > variance
        bias = -gamma / ((1 - gamma) ** 2 * n_steps)  # eq. 18
        excess = 2 * gamma / ((1 - gamma) * n_steps)  # eq. 19
        remainders.append([(mean - value) / bias - 1, (boyan_variance / variance - 1) / excess - 1])
    assert np.abs(remainders[2]).max() < 0.01
    assert (np.abs(remainders[2]) < np.abs(remainders[1]) / 5 + 1e-9).all()


@pytest.mark.parametrize("lam", [0.0, 0.5, 1.0])
def test_uncorrected_matrix_is_positive_semidefinite_on_any_trajectory(lam):
    rng = np.random.default_rng(0)
    lowest = dict.fromkeys(["boyan", "uncorrected"], 0.0)
    for _ in range(50):
        x = rng.standard_normal((6, 3)) * rng.lognormal(size=(6, 1))
        for method in lowest:
            estimator = lstd.LSTD(3, gamma=1.0, lam=lam, method=method)
            estimator.update(x[:-1], np.zeros(5), x[1:])
            A = estimator.A
            lowest[method] = min(lowest[method], np.linalg.eigvalsh(A + A.T)[0])
    assert lowest["uncorrected"] > -1e-10
    assert lowest["boyan"] < -1
