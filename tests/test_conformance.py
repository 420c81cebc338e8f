"""What holds for every estimator: copying, saving, and use from threads and processes."""

import _thread
import copy
import doctest
import inspect
import multiprocessing
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lstd
from lstd.features import Fourier, OneHot, Tiles
from streams import gaussian_stream

BOX = [-3] * 3, [3] * 3
ESTIMATORS = {
    "boyan": lambda: lstd.LSTD(3, gamma=0.9, lam=0.8),
    "mixed with a prior": lambda: lstd.LSTD(
        3, gamma=0.9, lam=0.8, method="mixed", ridge=[1, 2, 3], initial_weights=[3, 2, 1]
    ),
    "forgetful": lambda: lstd.LSTD(
        3, gamma=0.9, lam=0.8, method="uncorrected", ridge=5.0, forgetting=0.7
    ),
    "tiles": lambda: lstd.LSTD(Tiles(*BOX, 2, 2), gamma=0.9, lam=0.8, ridge=1.0),
    "td": lambda: lstd.TD(3, gamma=0.9, lam=0.8, step_size=0.01, initial_weights=[3, 2, 1]),
    "episodic td": lambda: lstd.TD(3, gamma=0.9, lam=0.8, step_size=0.01, episodic=True),
    "true online td": lambda: lstd.TD(
        Fourier(*BOX, 1), gamma=0.9, lam=0.8, step_size=0.01, rule="true_online"
    ),
}


@pytest.fixture(params=ESTIMATORS)
def new(request):
    return ESTIMATORS[request.param]


def through_a_file(est, folder):
    est.save(folder / "model")
    return lstd.load(folder / "model")


each_duplicate = pytest.mark.parametrize(
    "duplicate",
    [
        lambda est, _: copy.copy(est),
        lambda est, _: copy.deepcopy(est),
        lambda est, _: pickle.loads(pickle.dumps(est)),
        through_a_file,
    ],
    ids=["copy", "deepcopy", "pickle", "file"],
)


@each_duplicate
def test_a_duplicate_made_mid_episode_goes_on_as_the_original_does(new, duplicate, tmp_path):
    est = new()
    streams = {stream: gaussian_stream(300, 3, seed=stream, ends=0.01) for stream in (0, 5, 9)}
    for stream, rows in streams.items():
        est.update(*rows.rows(0, 150), stream=stream)
    twin = duplicate(est, tmp_path)
    assert (type(twin), repr(twin), twin.n_steps) == (type(est), repr(est), 450)
    assert est.trace.any()
    assert_array_equal(twin.trace, est.trace)
    for stream, rows in streams.items():
        expected = est.track_weights(*rows.rows(150), stream=stream)
        assert_allclose(twin.track_weights(*rows.rows(150), stream=stream), expected, atol=1e-10)
    assert twin.n_steps == est.n_steps == 900


def test_tracking_predicts_before_each_row_and_gives_weights_after_it(new):
    rows, est = gaussian_stream(60, 3), new()
    values, weights = [], []
    for row in rows.each():
        values.append(est.predict(row[0]))
        est.update(*row)
        weights.append(est.weights)
    assert_allclose(new().track(*rows)[5:], values[5:], atol=1e-9)
    assert_allclose(new().track_weights(*rows)[5:], weights[5:], atol=1e-9)


def test_no_array_is_shared_with_the_caller(new):
    rows, est, plain = gaussian_stream(20, 3, ends=0), new(), new()
    buffer = np.empty((2, 3))
    for x, reward, next_x, _, _ in rows.each():
        buffer[:] = x, next_x
        est.update(buffer[0], reward, buffer[1])
        est.weights[:] = est.trace[:] = buffer[:] = 0
    plain.update(*rows)
    assert_allclose(est.weights, plain.weights)


@pytest.mark.parametrize("kind", [lstd.LSTD, lstd.TD])
def test_the_documentation_is_complete_and_its_example_runs(kind):
    public = [member for name, member in inspect.getmembers(kind) if not name.startswith("_")]
    assert all(inspect.getdoc(member) for member in public)
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {kind.__name__: kind}, "", "", 0)
    assert doctest.DocTestRunner().run(example)[:2] == (0, 3)


@pytest.mark.parametrize("call", ["update", "track", "track_weights"])
def test_learning_methods_take_arguments_as_their_signature_says(new, call):
    est, plain, x = new(), new(), np.array([1.0, 2.0, 0.5])
    method = getattr(est, call)
    assert list(inspect.signature(method).parameters)[:4] == ["x", "reward", "next_x", "terminated"]
    method(next_x=-x, x=x, rho=0.5, **{"reward".upper().lower(): 2.0}, truncated=True)
    pickle.loads(pickle.dumps(getattr(type(est), call)))(plain, x, 2.0, -x, False, True, rho=0.5)
    assert est.weights.any()
    assert_array_equal(est.weights, plain.weights)

    refused = [
        ((x, 1), {}),
        ((x, 1, x), {"x": x}),
        ((x, 1, x), {"lam": 1}),
        ((x, 1, x, 0, 0, 1), {}),
    ]
    if isinstance(est, lstd.LSTD):
        refused.append(((x, 1, x), {"step_size": 0.1}))
    for arguments, keywords in refused:
        with pytest.raises(TypeError, match=rf"{call}\(\)"):
            method(*arguments, **keywords)
    assert est.n_steps == 1


@pytest.mark.parametrize(("kind", "settings"), [(lstd.LSTD, {}), (lstd.TD, {"step_size": 0.1})])
def test_a_subclass_can_wrap_a_learning_method(kind, settings):
    class Doubled(kind):
        def update(self, x, reward, next_x):
            super().update(x, 2 * reward, next_x)

    est, plain = Doubled(1, gamma=0.5, **settings), kind(1, gamma=0.5, **settings)
    est.update([1.0], 1.0, [1.0])
    plain.update([1.0], 2.0, [1.0])
    assert est.weights == plain.weights > 0


def test_threads_sharing_an_estimator_lose_no_rows():
    shared, alone = (lstd.LSTD(40, gamma=0.9, lam=0.8) for _ in range(2))

    def work(est, stream):
        rows = gaussian_stream(6000, 40, seed=stream)
        est.update(*rows.rows(0, 5000), stream=stream)
        est.track(*rows.rows(5000, 5500), stream=stream)
        for row in rows.rows(5500).each():
            est.track(*row, stream=stream)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, [shared] * 3, range(3)))
    for stream in range(3):
        work(alone, stream)
    assert shared.n_steps == 18_000
    assert_allclose(shared.weights, alone.weights, atol=1e-10)


@pytest.mark.parametrize("call", ["update", "track"])
def test_ctrl_c_stops_a_long_call_and_keeps_the_rows_so_far(call):
    # The timer can fire only if the call lets go of the GIL. To the end, it would take minutes.
    est, n = lstd.LSTD(200, gamma=0.5), 10**8
    x, reward = np.broadcast_to(np.ones(200), (n, 200)), np.broadcast_to(1.0, n)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(est, call)(x, reward, x)
    assert 0 < est.n_steps < n
    assert_array_equal(est.b, est.n_steps)
    assert est.predict(x[0]) == pytest.approx(2)


def fit_wide_rows(seed):
    est = lstd.LSTD(200, gamma=0.9)
    est.update(*gaussian_stream(3000, 200, seed))
    return est


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_can_use_threads_after_their_parent_has():
    expected = fit_wide_rows(0).weights
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.apply_async(fit_wide_rows, [0]).get(60).weights, expected)


def log_of(data):
    return {"state": data.obs, "reward": data.reward}


# Each kind of fitted result, and how to ask it for numbers.
RESULTS = {
    "evaluate": (
        lambda data: lstd.evaluate(data, OneHot(3), gamma=0.9),
        lambda fit, data: [fit.predict(data.obs), *fit.interval(data.obs)],
    ),
    "lspi": (
        lambda data: lstd.lspi(data, OneHot(3), n_actions=2, gamma=0.9),
        lambda fit, data: fit.q(data.obs),
    ),
    "tables": (
        lambda data: lstd.tables.fit(log_of(data), state="state", reward="reward", gamma=0.9),
        lambda fit, data: [fit.predict(log_of(data)), *fit.interval(log_of(data))],
    ),
}


@each_duplicate
@pytest.mark.parametrize("kind", RESULTS)
def test_a_duplicate_of_a_fitted_result_answers_alike(kind, duplicate, tmp_path):
    if kind == "tables":  # the newest Python is tested without this extra
        pytest.importorskip("duckdb")
        pytest.importorskip("pyarrow")
    rng, (fit, ask) = np.random.default_rng(0), RESULTS[kind]
    states, actions = rng.integers(3, size=301), rng.integers(2, size=300)
    data = lstd.Transitions(states[:-1], rng.random(300), states[1:], action=actions)
    result = fit(data)
    twin = duplicate(result, tmp_path)
    assert (type(twin), repr(twin)) == (type(result), repr(result))
    assert_array_equal(ask(twin, data), ask(result, data))
