"""Every form of input gives the same result, and bad input a clear error and no change."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import lstd
from lstd.features import RBF, Custom, Fourier, OneHot, Polynomial, Tiles
from streams import Sums, gaussian_stream, interleaved, sparse_states, stream_of


@pytest.fixture(params=["LSTD", "TD"])
def new(request):
    extra = {"step_size": 0.001} if request.param == "TD" else {"ridge": 1.0}
    kind = getattr(lstd, request.param)
    return lambda features, lam=0.5: kind(features, gamma=0.9, lam=lam, **extra)


def unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[...] = array
    return raw


def with_duplicates(array):
    half = sparse.csr_array(array / 2)
    parts = np.repeat(half.data, 2), np.repeat(half.indices, 2), 2 * half.indptr
    return sparse.csr_array(parts, shape=array.shape)


DENSE_FORMS = {
    **{
        name: lambda a, name=name: a.astype(name)
        for name in ["f4", "f2", "g", "i8", "i4", "i2", "u1", "u8", ">f8"]
    },
    "objects": lambda a: a.astype(object),
    "lists": lambda a: a.tolist(),
    "column-major": np.asfortranarray,
    "strided": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: a[::-1].copy()[::-1],
    "unaligned": unaligned,
    "unpickled": lambda a: pickle.loads(pickle.dumps(a)),
}
SPARSE_FORMS = {
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo of integers": lambda a: sparse.coo_array(a.astype(int)),
    "duplicates": with_duplicates,
}


def whole_number_stream(n, k):
    rng = np.random.default_rng(0)
    rows = stream_of(rng.integers(3, size=(n + 1, k)).astype(float), rng, ends=0.05)
    return rows._replace(reward=rng.integers(5, size=n).astype(float))


@pytest.mark.parametrize("n", [30, 12_000])
@pytest.mark.parametrize("form", [*DENSE_FORMS, *SPARSE_FORMS])
def test_every_form_of_rows_gives_the_same_values(new, form, n):
    rows = whole_number_stream(n, 7)
    convert = (DENSE_FORMS | SPARSE_FORMS)[form]
    signal = DENSE_FORMS.get(form, np.asarray)
    plain, est = new(7), new(7)
    values = est.track(
        convert(rows.x),
        signal(rows.reward),
        convert(rows.next_x),
        signal(1.0 * rows.terminated),
        signal(1.0 * rows.truncated),
    )
    assert_allclose(values, plain.track(*rows), atol=1e-9)
    assert_allclose(est.predict(convert(rows.x)), rows.x @ plain.weights, atol=1e-9)


@pytest.mark.parametrize("form", DENSE_FORMS)
def test_every_form_of_one_row_gives_a_float(new, form):
    rows, convert, est = whole_number_stream(10, 3), DENSE_FORMS[form], new(3)
    values = [est.track(convert(x), r, convert(y), *flags) for x, r, y, *flags in rows.each()]
    assert {type(value) for value in [*values, est.predict(convert(rows.x[0]))]} == {float}
    assert_allclose(values, new(3).track(*rows), atol=1e-12)


@pytest.mark.parametrize("form", [*DENSE_FORMS, "list of arrays"])
def test_every_form_of_flags_and_ids_serves_a_short_call(new, form):
    rows, convert = whole_number_stream(60, 3), DENSE_FORMS.get(form, list)
    ids = np.arange(60) // 30
    form_of_ids = convert(ids) if np.asarray(convert(ids)).dtype.kind in "iu" else ids
    values = new(3).track(*map(convert, rows), stream=form_of_ids)
    assert_allclose(values, new(3).track(*rows, stream=ids), atol=1e-12)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_outputs", [None, 2, 13])
def test_many_predictions_are_a_product_and_name_a_bad_row(order, n_outputs):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(11, n_outputs) if n_outputs else 11)
    est = lstd.LSTD(11, gamma=0.9, n_outputs=n_outputs, initial_weights=weights)
    x = np.array(rng.normal(size=(4101, 11)), order=order)
    assert_allclose(est.predict(x), x @ weights, atol=1e-12)
    for bad in np.nan, -1e101:
        x[4100, 10] = bad
        with pytest.raises(ValueError, match="x in row 4100 "):
            est.predict(x)


BOX = [0, 0], [1, 1]


@pytest.mark.parametrize("lam", [0.0, 0.5])
@pytest.mark.parametrize("size", [1, 7, 3000])
@pytest.mark.parametrize(
    "features", [Fourier(*BOX, 2), RBF(*BOX, 3), Polynomial(*BOX, 3), Tiles(*BOX, 7, 2)], ids=repr
)
def test_a_built_in_map_is_its_transform_in_calls_of_any_size(new, features, size, lam):
    rng, n = np.random.default_rng(0), max(size, 210)
    rows = stream_of(rng.uniform(-0.1, 1.1, (n + 1, 2)).astype(np.float32), rng, ends=0.05)
    x, next_x = (sparse.csr_array(features.transform(obs)).toarray() for obs in rows[:3:2])
    plain, est = new(features.n_features, lam), new(features, lam)
    expected = plain.track(x, rows.reward, next_x, *rows[3:])
    rows.next_x[rows.terminated] = np.nan
    calls = rows.each() if size == 1 else (rows.rows(t, t + size) for t in range(0, n, size))
    assert_allclose(np.hstack([est.track(*call) for call in calls]), expected, atol=1e-9)
    for at in 0, slice(7), slice(None):
        assert_allclose(est.predict(rows.x[at]), x[at] @ plain.weights, atol=1e-9)


def test_no_rows_change_nothing(new):
    est = new(3)
    assert est.track(np.empty((0, 3)), [], np.empty((0, 3))).shape == (0,)
    assert est.track_weights([], [], []).shape == (0, 3)
    assert est.predict(np.empty((0, 3))).shape == (0,)
    assert est.n_steps == 0


@pytest.mark.parametrize("lam", [0.0, 0.7])
@pytest.mark.parametrize("extra", ["rho", "stream"])
@pytest.mark.parametrize(("k", "active"), [(40, 3), (300, 6), (300, 25), (720, 9)])
def test_sparse_rows_give_the_dense_sums(k, active, lam, extra):
    rng, n = np.random.default_rng(0), 3000
    streams = rng.integers(3 if extra == "stream" else 1, size=n)
    rows = interleaved(sparse_states(n, k, active, rng), streams, rng, ends=0.05)
    rows.next_x[::50] *= 2  # which cuts the trajectory
    options = {extra: streams if extra == "stream" else rng.random(n) + 0.3, "gamma": rng.random(n)}
    settings = {"gamma": 0.9, "lam": lam, "method": "uncorrected", "forgetting": 0.999}
    dense, est = (lstd.LSTD(k, **settings) for _ in range(2))
    dense.update(*rows, **options)
    est.update(
        sparse.csr_array(rows.x), rows.reward, sparse.csr_array(rows.next_x), *rows[3:], **options
    )
    assert_allclose(est.A, dense.A, atol=1e-12)
    assert_allclose(est.b, dense.b, atol=1e-12)
    assert_allclose(est.trace, dense.trace)
    assert est.diagnostics()[3:9] == dense.diagnostics()[3:9]


@pytest.mark.parametrize("ridge", [0.0, 1.0])
@pytest.mark.parametrize("k", [130, 650])
def test_wide_rows_read_one_by_one_may_be_sparse_and_dense_in_turn(k, ridge):
    rng = np.random.default_rng(0)
    states = sparse_states(151, k, 3, rng)
    states[::37] = rng.normal(size=(5, k))
    rows, est = stream_of(states, rng), lstd.LSTD(k, gamma=0.9, ridge=ridge)
    known = gaussian_stream(2 * k, k, ends=0.3)
    est.update(*known)
    for row in rows.each():
        est.track(*row)
    assert est.diagnostics().refactorisations == 1
    assert_allclose(est.weights, est.solve(), atol=1e-8)


@pytest.mark.parametrize("features", [1, OneHot(3), Fourier([0], [2], 1)])
def test_masked_states_are_refused(new, features):
    est, states = new(features), np.ma.array([1, 2], mask=[False, True])
    with pytest.raises(ValueError, match="x has masked entries"):
        est.predict(states)
    with pytest.raises(ValueError, match="next_x has masked entries"):
        est.update([0, 1], [1, 1], states)


def test_ended_streams_free_their_memory(new):
    est, rows = new(3), gaussian_stream(5000, 3, ends=0)
    empty = len(pickle.dumps(est))
    ids = np.arange(5000) // 2 * (2**40 + 1) - 2**50
    est.update(*rows[:3], np.arange(5000) % 2 == 1, stream=ids)
    assert len(pickle.dumps(est)) == empty
    plain = new(3)
    plain.update(*rows[:3], np.arange(5000) % 2 == 1)
    assert_allclose(est.weights, plain.weights)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_long_input_is_not_copied_whole(new, dtype):
    x, reward, est = np.ones((400_000, 8), dtype), np.ones(400_000), new(8)
    tracemalloc.start()
    est.update(x, reward, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 5


@pytest.mark.parametrize("call", ["update", "track"])
@pytest.mark.parametrize(("n", "k"), [(1000, 3), (100_000, 3), (1000, 260)])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("x", 1e200),
        ("x", np.nan),
        ("next_x", -np.inf),
        ("reward", np.nan),
        ("gamma", 1.5),
        ("rho", -1),
        ("terminated", 2),
    ],
)
def test_a_bad_value_is_named_and_nothing_is_learned(new, call, n, k, name, value):
    est, rows = new(k), gaussian_stream(n, k, ends=0)
    est.track(*rows.rows(0, 10))
    weights, before = est.weights, pickle.dumps(est)
    arguments = rows._asdict()
    row = n - 300
    arguments[name] = np.array(arguments.get(name, np.ones(n)), float)
    arguments[name][row] = value
    with pytest.raises(ValueError, match=f"^{name} in row {row} is"):
        getattr(est, call)(**arguments)
    with pytest.raises(ValueError, match=f"^{name} in row 0 is"):
        getattr(est, call)(**{key: part[row] for key, part in arguments.items()})
    assert pickle.dumps(est) == before
    assert_array_equal(est.weights, weights)


@pytest.mark.parametrize("lam", [0.0, 0.5])
def test_a_bad_sparse_value_is_named_and_nothing_is_learned(new, lam):
    est, x = new(4, lam), np.eye(4)
    x[2, 2] = np.inf
    for call in lambda x: est.update(x, np.ones(4), x, True), est.predict:
        for rows in sparse.csr_array(x), x:
            with pytest.raises(ValueError, match=r"^x in row 2 is inf"):
                call(rows)
    assert est.n_steps == 0


@pytest.mark.parametrize("n", [900, 90_000])
def test_a_trace_that_overflows_is_refused_and_nothing_is_learned(new, n):
    est, x = new(1, lam=1), np.ones((n, 1))
    with pytest.raises(ValueError, match=r"rho in row \d+ is 3"):
        est.update(x, np.zeros(n), x, rho=3.0)
    assert est.n_steps == 0


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"x": np.ones((2, 4))}, ValueError),
        ({"x": np.ones((1, 2, 3))}, ValueError),
        ({"x": [[1, 2, 3], [1, 2]]}, ValueError),
        ({"x": [["1", "2", "3"]] * 2}, TypeError),
        ({"x": [[1, None, 3]] * 2}, TypeError),
        ({"x": [[1, 10**400, 3]] * 2}, ValueError),
        ({"x": np.ma.masked_equal(np.eye(2, 3), 1)}, ValueError),
        ({"x": sparse.csr_array(np.ones((2, 3)) * 1j)}, TypeError),
        ({"next_x": np.ones((2, 3)) * 1j}, TypeError),
        ({"next_x": np.ones((3, 3))}, ValueError),
        ({"next_x": None}, TypeError),
        ({"reward": 1.0}, ValueError),
        ({"reward": np.ones((2, 1))}, ValueError),
        ({"reward": ["1", "2"]}, TypeError),
        ({"truncated": "no"}, TypeError),
        ({"truncated": [True] * 3}, ValueError),
        ({"terminated": np.nan}, ValueError),
        ({"gamma": [0.5] * 3}, ValueError),
        ({"stream": [0.5, 1]}, TypeError),
        ({"stream": 2**70}, TypeError),
    ],
)
def test_a_bad_type_or_shape_is_named(new, change, error):
    est = new(3)
    rows = {"x": np.ones((2, 3)), "reward": np.ones(2), "next_x": np.ones((2, 3))}
    with pytest.raises(error, match=f"^{next(iter(change))} "):
        est.update(**rows | change)
    assert est.n_steps == 0


@pytest.mark.parametrize(
    "change",
    [
        {"features": 0},
        {"features": 2.0},
        {"features": np.sin},
        {"gamma": 1.01},
        {"gamma": "0.9"},
        {"gamma": np.nan},
        {"lam": -0.1},
        {"method": "Boyan's"},
        {"ridge": -1},
        {"ridge": "auto"},
        {"ridge": [1, 2]},
        {"ridge": np.inf},
        {"n_outputs": 0},
        {"forgetting": 0},
        {"forgetting": 1.1},
        {"initial_weights": [1, 2]},
        {"initial_weights": [1, 2, np.nan]},
    ],
)
def test_a_bad_setting_is_named(change):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(change))} "):
        lstd.LSTD(**{"features": 3, "gamma": 0.9} | change)


def test_too_many_features_are_refused_with_the_size_needed():
    with pytest.raises(MemoryError, match=r"10,000,000 features would need [\d,.]+ GiB"):
        lstd.LSTD(10**7, gamma=0.9)


MAPS = {
    "tiles": (Tiles([0, 0], [1, 1], 3, 4), lambda rng, n: rng.random((n, 2))),
    "bare numbers": (Tiles([0], [1], 3, 2), lambda rng, n: rng.random(n)),
    "one-hot": (OneHot(5), lambda rng, n: rng.integers(5, size=n)),
    "fourier": (Fourier([0, 0], [1, 1], 2), lambda rng, n: rng.random((n, 2), np.float32)),
    "words": (
        Custom(lambda words: words[:, None] == np.array(["a", "b"]), 2, ()),
        lambda rng, n: rng.choice(["a", "b"], n),
    ),
}


@pytest.mark.parametrize("lam", [0.0, 0.5])
@pytest.mark.parametrize("kind", MAPS)
def test_a_map_gives_what_its_features_give(new, kind, lam):
    (features, draw), rng = MAPS[kind], np.random.default_rng(0)
    rows = stream_of(draw(rng, 301), rng, ends=0.05)
    x, next_x = features.transform(rows.x), features.transform(rows.next_x)
    plain, est = new(features.n_features, lam), new(features, lam)
    expected = plain.track(x, rows.reward, next_x, *rows[3:])
    values = [*est.track(*rows.rows(0, 100))]
    values += [est.track(*row) for row in rows.rows(100, 200).each()]
    values += [*est.track(*rows.rows(200, 300))]
    assert_allclose(values, expected, atol=1e-9)
    assert_allclose(est.predict(rows.x), plain.predict(x), atol=1e-9)
    assert est.predict(rows.x[7]) == pytest.approx(plain.predict(x)[7])


@pytest.mark.parametrize("one_by_one", [False, True])
def test_raw_observations_decide_whether_a_trajectory_continues(one_by_one):
    # All these observations share a tile, but the third row does not start where the second ended.
    rows = [[0.1], [0.2], [0.4]], [1.0, 1.0, 1.0], [[0.2], [0.3], [np.nan]], [False, False, True]
    est = lstd.LSTD(Tiles([0], [1], 1, 1), gamma=1, lam=1)
    for part in zip(*rows, strict=True) if one_by_one else [rows]:
        est.update(*part)
    assert est.b == pytest.approx(1 + 2 + 1)


def test_rounding_in_a_map_does_not_cut_the_trace():
    rng = np.random.default_rng(0)
    noisy = Custom(lambda obs: obs + 1e-15 * rng.normal(size=obs.shape), 3, 3)
    est, rows = lstd.LSTD(noisy, gamma=0.9, lam=0.9), gaussian_stream(50, 3)
    for row in rows.each():
        est.update(*row)
    assert_allclose(est.A, Sums(3, gamma=0.9, lam=0.9).add_all(rows).A, atol=1e-10)


@pytest.mark.parametrize("name", ["x", "next_x"])
def test_an_observation_that_a_map_refuses_is_named_and_nothing_is_learned(new, name):
    est, n = new(OneHot(3), lam=0), 70_000
    rows = {"x": np.zeros(n, int), "reward": np.ones(n), "next_x": np.zeros(n, int)}
    rows[name][66_000] = 3
    with pytest.raises(ValueError, match=f"^{name} in row 66000: observations hold 3, but"):
        est.update(**rows)
    assert est.n_steps == 0
