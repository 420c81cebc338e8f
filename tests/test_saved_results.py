"""Every release opens the results that earlier ones saved, and gives the same numbers."""

import pathlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lstd
from lstd.features import RBF, Fourier, Identity, OneHot, Polynomial, Tiles

SAVED = pathlib.Path(__file__).parent / "saved"

T = np.arange(600)
STATE, ACTION, TERMINATED = T * T % 37 % 5, T * T % 13 % 2, T % 9 == 8
POINT = np.c_[STATE / 4, T * 3 % 7 / 6]
REWARD = T * 7 % 11 + STATE * (2 * ACTION - 1)
LOG = {"id": T // 6, "s": np.array(list("abcde"))[STATE], "u": POINT[:, 0], "year": 2000 + T % 7}
LOG |= {"r": REWARD, "done": T % 12 == 11}


def rows(obs):
    return lstd.Transitions(obs, REWARD, np.roll(obs, -1, axis=0), TERMINATED, action=ACTION)


def control(features):
    return lstd.lspi(rows(POINT), features, n_actions=2, gamma=0.9)


def table_model(**columns):
    return lstd.tables.fit(
        LOG, **columns, reward="r", episode="id", terminated="done", gamma=0.9, lam=0.5
    )


# The files in tests/saved hold these results. Never write them again.
EVALUATIONS = {
    "evaluation-states-1.npz": (STATE, OneHot(5), "minimal"),
    "evaluation-given-1.npz": (POINT, Identity(2), [1, 2]),
    "evaluation-tiles-1.npz": (POINT, Tiles([0, 0], 1, [1, 2], 2), 0.5),
}
CONTROL = {
    "policy-1.npz": lambda: control(RBF([0, 0], 1, [2, 3])).policy,
    "policy-iteration-1.npz": lambda: control(Fourier([0, 0], 1, [2, 1])),
    "action-values-1.npz": lambda: lstd.lstdq(
        rows(POINT), Polynomial([0, 0], 1, 2), lambda obs: obs[:, 0] > 0.5, n_actions=2, gamma=0.9
    ),
}
TABLE_MODELS = {
    "table-states-1.npz": {"state": "s"},
    "table-features-1.npz": {"features": ["u", "year"]},
}
# The value, or the first action's, in row 1. These also hold the maps' features to their order.
SECOND_VALUE = {
    "evaluation-states-1.npz": 23.3448063,
    "evaluation-given-1.npz": 9.94242639,
    "evaluation-tiles-1.npz": 23.1662909,
    "policy-1.npz": 28.2047973,
    "policy-iteration-1.npz": 31.5550251,
    "action-values-1.npz": 23.7991868,
    "table-states-1.npz": 26.5231488,
    "table-features-1.npz": 26.2618567,
}


@pytest.mark.parametrize("name", EVALUATIONS)
def test_evaluation(name):
    obs, features, ridge = EVALUATIONS[name]
    fresh = lstd.evaluate(rows(obs), features, gamma=0.9, lam=0.5, ridge=ridge)
    loaded = lstd.load(SAVED / name)
    assert loaded.predict(obs[1]) == pytest.approx(SECOND_VALUE[name])
    assert repr(loaded) == repr(fresh)
    assert_allclose(loaded.predict(obs), fresh.predict(obs))
    assert_allclose(loaded.interval(obs), fresh.interval(obs))


@pytest.mark.parametrize("name", CONTROL)
def test_control(name):
    loaded, fresh = lstd.load(SAVED / name), CONTROL[name]()
    assert loaded.q(POINT[1])[0] == pytest.approx(SECOND_VALUE[name])
    assert repr(loaded) == repr(fresh)
    assert_allclose(loaded.q(POINT), fresh.q(POINT))


def test_history_of_policy_iteration():
    name = "policy-iteration-1.npz"
    for loaded, fresh in zip(lstd.load(SAVED / name).history, CONTROL[name]().history, strict=True):
        assert loaded.changed == fresh.changed
        assert_array_equal(loaded.policy(POINT), fresh.policy(POINT))


@pytest.mark.parametrize("name", TABLE_MODELS)
def test_table_model(name):
    loaded, fresh = lstd.load(SAVED / name), table_model(**TABLE_MODELS[name])
    assert loaded.predict(LOG)[1] == pytest.approx(SECOND_VALUE[name])
    assert (loaded.names, loaded.n_episodes, loaded.n_cut) == (fresh.names, 100, 50)
    assert_array_equal(loaded.visits, fresh.visits)
    assert_allclose(loaded.estimates(), fresh.estimates())
    assert_allclose(loaded.interval(LOG), fresh.interval(LOG))
