"""Values, settings, the result object and the passes. Intervals are in test_intervals.py."""

import functools
import itertools
import operator
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.kernel_approximation import Nystroem

import lstd
from lstd import mrp
from lstd.evaluation import evaluate_chunks, sources, tuning
from lstd.evaluation.blocks import block_starts
from lstd.evaluation.plots import plot_points
from lstd.features import RBF, Fourier, Identity, OneHot, Polynomial, Tiles

PROCESS = mrp.random(12, 3, 1.0, termination=0.05, seed=0)
TABLE = mrp.random_features(12, 4, seed=0)
SAMPLE = PROCESS.sample(1500, 0, time_limit=25)
DATA = lstd.Transitions(*SAMPLE)
STATES = np.unique(DATA.obs)


def wandering(n=3000, dimensions=2):
    rng = np.random.default_rng(0)
    path = abs((rng.normal(0, 0.2, (n + 1, dimensions)).cumsum(axis=0) + 1) % 2 - 1)
    return lstd.Transitions(path[:-1], path[:-1, 0] + rng.normal(size=n), path[1:])


def returns_of(data, fit):
    returns = np.zeros(len(data) + 1)
    final = np.where(data.terminated, 0, fit.predict(data.next_obs))
    for t in reversed(range(len(data))):
        returns[t] = data.reward[t] + fit.gamma * (final[t] if data.ends[t] else returns[t + 1])
    return returns[:-1]


@pytest.fixture
def short_chunks(monkeypatch):
    monkeypatch.setattr(sources, "chunk_rows", lambda k: 7)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("lam", "ridge"), [(0, "minimal"), (0.7, 3), (1, [0, 1, 2, 30])])
def test_weights_are_the_streaming_estimators(short_chunks, layout, lam, ridge):
    estimator = lstd.LSTD(4, gamma=0.9, lam=lam, ridge=ridge)
    estimator.update(*SAMPLE.rows(TABLE))
    fit = lstd.evaluate(DATA, lambda obs: layout(TABLE[obs]), gamma=0.9, lam=lam, ridge=ridge)
    np.testing.assert_allclose(fit.weights, estimator.weights, rtol=1e-8)


@pytest.mark.parametrize(
    ("next_x", "terminated", "truncated", "value"),
    [(1, False, True, 10), (1, False, False, 10), (1, True, True, 1), (np.nan, True, False, 1)],
)
def test_endings(next_x, terminated, truncated, value):
    data = lstd.Transitions(np.ones((50, 1)), 1, np.full((50, 1), next_x), terminated, truncated)
    assert lstd.evaluate(data, 1, gamma=0.9).weights == pytest.approx([value])


def test_values_ignore_units_offsets_and_dependent_features():
    year = np.linspace(-5, 5, 12)
    plain = np.column_stack([np.ones(12), year, TABLE])
    awkward = np.column_stack(
        [np.ones(12), year + 2020, TABLE * [1e-4, 1e4, 1, 1], TABLE[:, 2] - TABLE[:, 3], 0 * year]
    )
    first, second = (lstd.evaluate(DATA, t.__getitem__, gamma=0.9) for t in (plain, awkward))
    assert first.lam == second.lam
    np.testing.assert_allclose(second.predict(STATES), first.predict(STATES), atol=1e-6)
    np.testing.assert_allclose(second.interval(STATES), first.interval(STATES), atol=1e-5)


@pytest.mark.parametrize(
    "features",
    [
        Tiles([0, 0], [1, 1], 5, 8),
        RBF([0, 0], [1, 1], 6),
        Polynomial([0, 0], [1, 1], 6),
        Fourier([0, 0], [1, 1], 3),
    ],
    ids=repr,
)
def test_built_in_maps_agree_with_the_streaming_estimator(features):
    data = wandering()
    estimator = lstd.LSTD(features, gamma=0.9, lam=0.5)
    estimator.update(data.obs, data.reward, data.next_obs)
    fit = lstd.evaluate(data, features, gamma=0.9, lam=0.5)
    np.testing.assert_allclose(fit.predict(data.obs), estimator.predict(data.obs), atol=1e-5)


@pytest.mark.parametrize("ridge", ["minimal", 50])
@pytest.mark.parametrize("time_limit", [25, None])
def test_the_fit_to_the_returns(short_chunks, ridge, time_limit):
    data = lstd.Transitions(*PROCESS.sample(600, 1, time_limit=time_limit))
    fit = lstd.evaluate(data, TABLE.__getitem__, gamma=0.9, lam=0.3, ridge=ridge)
    returns = returns_of(data, fit)
    missed = np.mean((returns - fit.predict(data.obs)) ** 2)
    assert fit.return_rmse == pytest.approx(np.sqrt(missed))
    assert fit.r_squared == pytest.approx(1 - missed / returns.var())


def test_partitions_add_up_to_the_whole(short_chunks, monkeypatch):
    data = lstd.Transitions(*SAMPLE.rows(TABLE))
    settings = {"gamma": 0.9, "ridge": "auto"}
    whole = lstd.evaluate(data, 4, **settings)
    pieces = sources.source_of(data, Identity(4))(list)
    partitions = [[c for c in pieces if c.block % 2 == part] for part in range(3)]

    def total(job):
        job = pickle.loads(pickle.dumps(job))
        results = (pickle.loads(pickle.dumps(job(iter(part)))) for part in partitions)
        return functools.reduce(operator.add, results)

    monkeypatch.setattr(tuning, "_SUMS_AT_ONCE", 1)  # a pass for each λ, as with many features
    split = evaluate_chunks(total, Identity(4), **settings)
    assert (split.lam, split.ridge, split.n_transitions) == (whole.lam, whole.ridge, 1500)
    assert split.r_squared == pytest.approx(whole.r_squared)
    np.testing.assert_allclose(split.interval(TABLE), whole.interval(TABLE))


@pytest.mark.parametrize(
    "data", [DATA, lstd.Transitions(SAMPLE[0], SAMPLE[1], np.roll(SAMPLE[0], -1))]
)
def test_threads_give_what_one_pass_gives(data, monkeypatch):
    whole = lstd.evaluate(data, OneHot(12), gamma=0.9, ridge="auto")
    monkeypatch.setattr(sources, "_FEWEST_ROWS_OF_A_TASK", 120)
    shared = lstd.evaluate(data, OneHot(12), gamma=0.9, ridge="auto")
    assert repr(shared) == repr(whole)
    np.testing.assert_allclose(shared.interval(STATES), whole.interval(STATES))


def test_features_are_made_in_chunks():
    sizes, n = [], 1_200_000
    data = lstd.Transitions(np.zeros(n, np.int8), 1, np.zeros(n, np.int8))
    ones = lambda obs: sizes.append(len(obs)) or np.ones((len(obs), 1))  # noqa: E731
    assert lstd.evaluate(data, ones, gamma=0.5, lam=0).weights == pytest.approx([2])
    assert max(sizes) <= 30_000


def test_blocks_are_whole_episodes_unless_one_is_long():
    assert DATA.ends[block_starts(DATA.ends)[1:] - 1].all()
    assert np.diff(block_starts(np.arange(3000) == 2999)).tolist() == [100] * 30
    twelve = np.diff(block_starts(np.arange(1, 1201) % 100 == 0))
    assert twelve[twelve > 0].tolist() == [100] * 12


def test_cross_validation_scores_against_held_out_returns():
    """Sums alone must rank weights as the squared errors of explicit returns do."""
    features = lstd.features.as_map(TABLE.__getitem__, DATA.obs)
    sums = tuning.sum_folds(sources.source_of(DATA, features)(list), k=4, gamma=0.9, lams=[1, 0])
    losses = tuning._Judge(sums).losses(sums.A[1], sums.b[1], ["minimal"])[0]
    monte_carlo = lstd.evaluate(DATA, features, gamma=0.9, lam=1)
    returns = returns_of(DATA, monte_carlo)
    for loss, fold in zip(losses, itertools.pairwise(block_starts(DATA.ends)[::3]), strict=True):
        rows = np.arange(*fold)
        rest = lstd.Transitions(*(np.delete(column, rows) for column in SAMPLE))
        fits = lstd.evaluate(rest, features, gamma=0.9, lam=0), monte_carlo
        errors = [np.sum((fit.predict(DATA.obs[rows]) - returns[rows]) ** 2) for fit in fits]
        assert loss == pytest.approx(errors[0] - errors[1])


def test_auto_follows_the_features():
    ring = mrp.MRP((np.eye(30) + np.roll(np.eye(30), 1, axis=1)) / 2, np.sin(np.arange(30) / 4.8))
    coarse = np.eye(5)[np.arange(30) // 6].__getitem__
    assert lstd.evaluate(lstd.Transitions(*ring.sample(5000, 0)), coarse, gamma=0.95).lam >= 0.9
    scarce = lstd.Transitions(*mrp.random(100, 10, 0.1, seed=0).sample(1000, 0))
    fit = lstd.evaluate(scarce, OneHot(100), gamma=0.9, ridge="auto")
    assert fit.lam <= 0.6
    assert fit.ridge >= 0.3


def test_auto_does_not_take_a_time_limit_for_an_ending():
    """Returns cut at 3 rows are a fifth of the value, and would call for a huge ridge."""
    process = mrp.MRP(np.full((2, 2), 0.5), [1, 1], noise=0.1)
    data = lstd.Transitions(*process.sample(3000, 0, time_limit=3))
    fit = lstd.evaluate(data, OneHot(2), gamma=0.9, ridge="auto")
    assert fit.weights == pytest.approx([10, 10], abs=0.1)


@pytest.mark.parametrize("x", [0.0, 1.0])
def test_a_single_row(x):
    fit = lstd.evaluate(lstd.Transitions([[x]], 3, [[x]], True), 1, gamma=0.9, ridge="auto")
    assert fit.predict([1]) == pytest.approx(3 * x)
    assert fit.interval([1]) == (-np.inf, np.inf)


def test_shuffled_rows_warn_only_if_a_trace_was_asked_for():
    data = wandering()
    order = np.random.default_rng(0).permutation(len(data))
    shuffled = lstd.Transitions(data.obs[order], data.reward[order], data.next_obs[order])
    expected = lstd.evaluate(data, 2, gamma=0.9, lam=0).weights
    assert lstd.evaluate(shuffled, 2, gamma=0.9).weights == pytest.approx(expected, rel=0.01)
    with pytest.warns(UserWarning, match="time order"):
        lstd.evaluate(shuffled, 2, gamma=0.9, lam=0.9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gamma": 1.5}, "gamma"),
        ({"gamma": 1}, "no row is terminated"),
        ({"lam": "best"}, "lam"),
        ({"ridge": -1}, "ridge"),
        ({"features": Fourier([0] * 3, [1] * 3, 1)}, r"shape \(2,\)"),
        ({"features": Tiles([0, 0], [1, 1], 3000, 1)}, "memory"),
        ({"data": (0, 1, 0)}, "data must be"),
        ({"data": lstd.Transitions([], [], [])}, "no rows"),
    ],
)
def test_bad_arguments(change, message):
    arguments = {"data": wandering(300), "features": Fourier([0, 0], [1, 1], 1), "gamma": 0.9}
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        lstd.evaluate(**arguments | change)


@pytest.mark.parametrize("lam", [0, "auto"])
@pytest.mark.parametrize(("features", "bad"), [(OneHot(3), 7), (1, 1e200)])
@pytest.mark.parametrize("task_rows", [100, 1000])
def test_a_bad_row_is_named(features, bad, lam, task_rows, monkeypatch):
    monkeypatch.setattr(sources, "_FEWEST_ROWS_OF_A_TASK", task_rows)
    obs = np.ones((1000, 1))
    obs[700] = bad
    with pytest.raises(ValueError, match="row 700"):
        lstd.evaluate(lstd.Transitions(obs, 0, obs, True), features, gamma=0.9, lam=lam)


def test_observations_need_not_be_numbers():
    plans = np.array(["free", "paid"] * 50)
    data = lstd.Transitions(plans, plans == "paid", plans, terminated=True)
    table = {"free": [1, 0], "paid": [0, 1], "other": [np.nan, 0]}
    fit = lstd.evaluate(data, lambda batch: [table[plan] for plan in batch], gamma=1)
    assert fit.predict("paid") == pytest.approx(1)
    with pytest.raises(ValueError, match="row 1"):
        fit.predict(["free", "other"])


def test_one_observation_or_many():
    fit = lstd.evaluate(DATA, OneHot(12), gamma=0.9)
    assert fit.predict(0) == fit.predict([0])[0] == fit.weights[0]
    assert fit.interval(0) == pytest.approx(tuple(b[0] for b in fit.interval(np.zeros(5000))))
    assert fit.predict([]).shape == fit.interval([])[0].shape == (0,)
    with pytest.raises(ValueError, match="level"):
        fit.interval(0, level=95)


@pytest.mark.parametrize("ridge", ["minimal", 2.0, np.arange(9)])
def test_saving(tmp_path, ridge):
    data = wandering()
    fit = lstd.evaluate(data, Fourier([0, 0], [1, 1], 2), gamma=0.9, ridge=ridge)
    fit.save(tmp_path / "fit.npz")
    for restored in lstd.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fit)):
        assert repr(restored) == repr(fit)
        np.testing.assert_array_equal(restored.ridge, fit.ridge)
        np.testing.assert_allclose(restored.interval(data.obs[:9]), fit.interval(data.obs[:9]))


def test_a_transformer_is_given_again_on_loading(tmp_path):
    data = wandering()
    kernel = Nystroem(gamma=5, n_components=10, random_state=0).fit(data.obs)
    fit = lstd.evaluate(data, kernel, gamma=0.9)
    fit.save(tmp_path / "fit.npz")
    assert lstd.load(tmp_path / "fit.npz", features=kernel).predict([0, 1]) == fit.predict([0, 1])
    with pytest.raises(ValueError, match="features="):
        lstd.load(tmp_path / "fit.npz")


def test_the_summary():
    fit = lstd.evaluate(DATA, OneHot(25), gamma=0.9, lam=0.5)
    for part in "1,500 transitions", "lam 0.5", f"{fit.weights[0]:.5g}", "5 more states":
        assert part in str(fit)


def test_plots():
    def axes():
        return Figure().subplots()

    fit = lstd.evaluate(DATA, OneHot(12), gamma=0.9)
    assert fit.weights[0] in fit.plot(axes()).lines[0].get_ydata()

    fit = lstd.evaluate(DATA, TABLE.__getitem__, gamma=0.9)
    grid, values = fit.plot(axes()).lines[0].get_data()
    np.testing.assert_allclose(values, fit.predict(grid))

    fit = lstd.evaluate(wandering(dimensions=3), Fourier([0] * 3, [1] * 3, 1), gamma=0.9)
    middle = fit._extent[1]
    heat = fit.plot(axes(), dims=(2, 0)).collections[0].get_array().reshape(60, 60)
    assert heat[-1, 0] == pytest.approx(fit.predict([1, middle[1], 0]))
    band = fit.plot(axes(), dims=1, level=0.5).collections[0].get_paths()[0].vertices
    edge = band[band[:, 0] == 0, 1]
    assert (edge.min(), edge.max()) == pytest.approx(fit.interval([middle[0], 0, middle[2]], 0.5))
    with pytest.raises(ValueError, match="dims"):
        fit.plot(axes(), dims=(0, 3))


def test_labels_stay_text(tmp_path):
    ax = plot_points([r"$\nonsense$", "b"], [1, 2], [0, -np.inf], [2, np.inf], Figure().subplots())
    ax.figure.savefig(tmp_path / "points.png")
    assert ax.get_xticklabels()[0].get_text() == r"$\nonsense$"


@pytest.mark.parametrize("entry", [1j, "1"])
def test_given_features_must_be_real_numbers(entry):
    obs = np.full((9, 1), entry)
    with pytest.raises(TypeError, match="real numbers"):
        lstd.evaluate(lstd.Transitions(obs, 1, obs), 1, gamma=0.9)


def test_a_subclass_of_identity_is_applied():
    class Doubled(Identity):
        def transform(self, observations):
            return 2 * super().transform(observations)

    data = lstd.Transitions(np.ones((9, 1)), 1, np.ones((9, 1)))
    assert lstd.evaluate(data, Doubled(1), gamma=0.9).predict([1]) == pytest.approx(10)
