import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lstd
from lstd import mrp
from lstd._native import core
from lstd.experiments import RelativeError, run_seeds, sweep

PROCESS = mrp.random(7, 3, 0.3, seed=0)
FEATURES = mrp.random_features(7, 3, seed=0)
CASES = {
    "dense": (PROCESS, FEATURES, 0.95),
    "tabular": (PROCESS, np.eye(7), 0.95),
    "binary": (PROCESS, mrp.binary_features(7), 0.9),
    "dependent": (PROCESS, np.hstack([FEATURES] * 3 + [np.zeros((7, 1))]), 0.9),
    "episodic": (mrp.boyan_chain(), mrp.boyan_features(), 1.0),
}


def small_sweep(process=PROCESS, features=FEATURES, **changes):
    options = {"gamma": 0.9, "lams": [0, 0.5], "ridges": [1, 4], "n_steps": 30, "n_runs": 3}
    return sweep(process, features, **{**options, "seed": 0, **changes})


def errors_by_definition(process, features, gamma, weights):
    shares, values = process.stationary(), process.values(gamma)
    root = np.sqrt(shares)
    best = features @ np.linalg.lstsq(root[:, None] * features, root * values, rcond=1e-10)[0]
    return (weights @ features.T - best) ** 2 @ shares / (best**2 @ shares)


@pytest.mark.parametrize(("process", "features", "gamma"), CASES.values(), ids=CASES)
def test_every_cell_equals_the_reference_recursion(process, features, gamma):
    lams, ridges = [0.0, 0.6, 1.0], [0.03, 1.1, 40.0]
    result = small_sweep(process, features, gamma=gamma, lams=lams, ridges=ridges, n_runs=2)
    expected = np.empty((3, 3, 3, 2, 30))
    for m, i, j, run in np.ndindex(expected.shape[:-1]):
        estimator = lstd.reference.LSTD(
            features.shape[1], gamma=gamma, lam=lams[i], method=result.methods[m], ridge=ridges[j]
        )
        weights = []
        for row in zip(*process.sample(30, run_seeds(0, 2)[run]).rows(features), strict=True):
            estimator.update(*row)
            weights.append(estimator.weights)
        expected[m, i, j, run] = errors_by_definition(process, features, gamma, np.array(weights))
    assert_allclose(result.curves, expected.mean(axis=3), rtol=1e-7)
    assert_allclose(result.run_errors, expected.mean(axis=4), rtol=1e-7)
    assert_allclose(result.mse, expected.mean(axis=(3, 4)), rtol=1e-7)


@pytest.mark.parametrize("ridge", [0.0, 1e-13, 1e-9, 1e-6, 1e-4])
@pytest.mark.parametrize("case", ["dense", "dependent", "tabular"])
def test_small_ridges_and_long_runs_stay_accurate(case, ridge):
    process, features, gamma = CASES[case]
    result = small_sweep(
        process, features, gamma=gamma, lams=0.5, ridges=ridge, n_steps=20_000, n_runs=1,
        n_points=20_000,
    )  # fmt: skip
    rows = process.sample(20_000, run_seeds(0, 1)[0]).rows(features)
    for method, curve in zip(result.methods, result.curves[:, 0, 0], strict=True):
        estimator = lstd.LSTD(features.shape[1], gamma=gamma, lam=0.5, method=method, ridge=ridge)
        estimator.update(*rows)
        expected = errors_by_definition(process, features, gamma, estimator.weights)
        assert np.sqrt(curve[-1]) == pytest.approx(np.sqrt(expected), abs=1e-5)


def test_a_singular_boyan_matrix_spoils_only_its_own_step():
    # After 1→4, Boyan's A + ridge is 1 (1 − 0.5 × 4) + 1 = 0.
    process = mrp.MRP([[0, 1], [1, 0]], [1, 1])
    result = small_sweep(process, [[1], [4]], gamma=0.5, lams=0, ridges=1, n_steps=4)
    boyan, uncorrected, _ = result.curves[:, 0, 0]
    assert boyan[0] == np.inf
    assert np.isfinite([*boyan[1:], *uncorrected]).all()


def test_windows_average_the_steps_that_they_cover():
    fine, coarse = (small_sweep(ridges=[0, 1], n_points=n) for n in (30, 4))
    assert_array_equal(coarse.steps, [7, 15, 22, 30])
    assert_allclose(coarse.curves[..., 1], fine.curves[..., 7:15].mean(axis=-1))
    assert_allclose(coarse.mse, fine.mse)


def test_results_do_not_depend_on_threads_or_on_the_rest_of_the_grid():
    grid = {"lams": np.linspace(0, 1, 11), "ridges": [0.5, 1, 2], "n_steps": 400}
    process, features = mrp.random(90, 5, seed=0), np.eye(90)  # several tasks a run
    limit = core.thread_limit()
    try:
        results = []
        for threads in (1, 3):
            lstd.set_num_threads(threads)
            results.append(small_sweep(process, features, **grid))
    finally:
        lstd.set_num_threads(limit)
    assert_array_equal(results[0].curves, results[1].curves)
    grid.update(lams=1.0, ridges=2, methods=["mixed", "boyan"])
    assert_array_equal(
        small_sweep(process, features, **grid).mse[:, 0, 0], results[0].mse[[2, 0], -1, -1]
    )


def test_best_and_summary():
    result = small_sweep()
    best = result.best("mixed")
    alone = small_sweep(lams=best.lam, ridges=best.ridge, methods="mixed")
    assert best.mse == result.mse[2].min() == pytest.approx(alone.mse.item())
    assert f"{best.mse:.4g}" in repr(result).splitlines()[3]


def test_plot_draws_the_errors():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    result = small_sweep(ridges=[4, 0, 1])
    lines = result.plot(figure).axes[1].lines
    assert_array_equal([line.get_ydata() for line in lines], result.mse[1][:, [1, 2, 0]])


def test_relative_error_and_variance():
    metric = RelativeError(PROCESS, FEATURES, 0.9)
    assert metric(np.zeros(3)) == pytest.approx(1)
    weights = np.random.default_rng(0).standard_normal((5, 3))
    assert_allclose(metric(weights), errors_by_definition(PROCESS, FEATURES, 0.9, weights))
    assert_allclose(
        metric(weights.mean(0)) + 0.8 * metric.variance(weights), metric(weights).mean()
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lams": [0, 1.5]}, "lams"),
        ({"lams": []}, "lams"),
        ({"ridges": [-1]}, "ridges"),
        ({"ridges": [np.nan]}, "ridges"),
        ({"ridges": ["minimal"]}, "ridges"),
        ({"methods": ["boyan", "td"]}, "methods"),
        ({"methods": []}, "methods"),
        ({"gamma": 1.0}, "gamma"),
        ({"n_steps": 0}, "n_steps"),
        ({"n_steps": 10**15}, "memory"),
        ({"n_runs": 10**15}, "memory"),
        ({"features": np.eye(3)}, "features"),
        ({"features": np.zeros((7, 2))}, "best fit.*zero"),
        ({"process": mrp.MRP(PROCESS.transitions, np.zeros(7))}, "best fit.*zero"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        small_sweep(**changes)
