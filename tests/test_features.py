import itertools
import json
import pickle

import gymnasium
import numpy as np
import pytest
from scipy.sparse import issparse
from sklearn.preprocessing import KBinsDiscretizer, PolynomialFeatures

from lstd.features import (
    RBF,
    Custom,
    Fourier,
    Identity,
    OneHot,
    Polynomial,
    Tiles,
    as_map,
    from_spec,
)

LOW, HIGH = np.array([-1.0, 0.0, 10.0]), np.array([2.0, 0.5, 30.0])
UNIT = np.random.default_rng(0).random((50, 3))
POINTS = LOW + UNIT * (HIGH - LOW)
ON_A_BOX = {
    "Fourier": lambda low, high: Fourier(low, high, 2),
    "Polynomial": lambda low, high: Polynomial(low, high, 3),
    "RBF": lambda low, high: RBF(low, high, 4),
    "Tiles": lambda low, high: Tiles(low, high, 4, 8),
}


def dense(features):
    return features.toarray() if issparse(features) else features


@pytest.fixture(params=ON_A_BOX)
def make(request):
    return ON_A_BOX[request.param]


def test_fourier_is_its_definition():
    frequencies = np.array(list(itertools.product(range(3), range(1), range(8))))
    expected = np.cos(np.pi * UNIT @ frequencies.T)
    np.testing.assert_allclose(
        Fourier(LOW, HIGH, [2, 0, 7]).transform(POINTS), expected, atol=1e-13
    )


@pytest.mark.parametrize("degree", [0, 1, 4])
def test_polynomial_matches_scikit_learn(degree):
    expected = PolynomialFeatures(degree).fit_transform(2 * UNIT - 1)
    np.testing.assert_allclose(
        Polynomial(LOW, HIGH, degree).transform(POINTS), expected, atol=1e-13
    )


def test_rbf_is_its_definition():
    centers = np.array(list(itertools.product(range(2), range(3), range(5))))
    bumps = np.exp(-0.5 * ((UNIT[:, None] * [1, 2, 4] - centers) ** 2).sum(axis=2))
    expected = bumps / bumps.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(RBF(LOW, HIGH, [2, 3, 5]).transform(POINTS), expected)


def test_tiles_are_sparse_and_resolve_finer_than_one_tile():
    features = Tiles(0, 1, tiles=4, tilings=8).transform(np.linspace(0, 1, 1000))
    assert issparse(features)
    assert (features.sum(axis=1) == 8).all()
    assert len(np.unique(features.toarray(), axis=0)) > 3 * 8


def test_one_hot():
    features = OneHot(4).transform([2, 0, 3])
    assert issparse(features)
    np.testing.assert_array_equal(features.toarray(), np.eye(4)[[2, 0, 3]])


@pytest.mark.parametrize("state", [-1, 4, 0.5, np.nan])
def test_one_hot_names_the_row_of_an_unknown_state(state):
    with pytest.raises(ValueError, match="row 1"):
        OneHot(4).transform([0, state])


def test_shapes(make):
    features = make(LOW, HIGH)
    many = dense(features.transform(POINTS))
    assert many.shape == (50, features.n_features)
    np.testing.assert_allclose(dense(features.transform(POINTS[7])), many[7:8], atol=1e-14)
    assert features.transform(POINTS[:0]).shape == (0, features.n_features)
    with pytest.raises(ValueError, match=r"shape \(50, 2\)"):
        features.transform(POINTS[:, :2])


def test_scalar_observations_may_come_as_a_column(make):
    flat, column = make(0, 1).transform(UNIT[:, 0]), make(0, 1).transform(UNIT[:, :1])
    np.testing.assert_array_equal(dense(flat), dense(column))


def test_observations_are_clipped(make):
    features = make(LOW, HIGH)
    outside = dense(features.transform([LOW - 5, HIGH + 1e30]))
    np.testing.assert_array_equal(outside, dense(features.transform([LOW, HIGH])))


def test_bad_observations(make):
    with pytest.raises(ValueError, match="row 1"):
        make(0, 1).transform([0.5, np.inf])
    with pytest.raises(TypeError, match="real numbers"):
        make(0, 1).transform(["0.5"])


def test_unbounded_dimensions_are_named(make):
    space = gymnasium.make("CartPole-v1").observation_space
    with pytest.raises(ValueError, match=r"dimensions \[1, 3\]"):
        make(space.low, space.high)
    with pytest.raises(ValueError, match=r"dimensions \[1\]"):
        make([0, 0], [1, np.finfo(np.float32).max])
    with pytest.raises(ValueError, match="below high"):
        make([0, 1], [1, 1])


def test_too_many_features_are_refused(make):
    with pytest.raises(ValueError, match="the limit is"):
        make(np.zeros(400), np.ones(400))


def test_specs_and_pickles_rebuild_the_map(make):
    for features, batch in [(make(LOW, HIGH), POINTS), (OneHot(3), [1]), (Identity(3), POINTS)]:
        expected = dense(features.transform(batch))
        spec = json.loads(json.dumps(features.spec()))
        for rebuilt in from_spec(spec), pickle.loads(pickle.dumps(features)):
            assert rebuilt == features
            np.testing.assert_array_equal(dense(rebuilt.transform(batch)), expected)
    assert make(LOW, HIGH) != make(LOW, HIGH + 1)


def test_custom_sees_a_batch_in_its_own_dtype():
    seen = []
    features = Custom(lambda batch: seen.append(batch) or batch.reshape(-1, 4), 4, (2, 2))
    assert features.transform(np.ones((2, 2), np.uint8)).shape == (1, 4)
    assert (seen[0].dtype, seen[0].shape) == (np.uint8, (1, 2, 2))


def test_custom_output_is_checked():
    with pytest.raises(ValueError, match=r"returned shape \(50, 3\)"):
        Custom(lambda batch: batch, 4, 3).transform(POINTS)
    with pytest.raises(ValueError, match="one row of features for each"):
        as_map(lambda batch: batch[:, 0], POINTS)
    with pytest.raises(TypeError, match="features must be"):
        as_map("tiles", POINTS)


def test_a_sparse_transformer_serves_as_it_is():
    bins = KBinsDiscretizer(4, strategy="uniform", subsample=None).fit(POINTS)
    features = as_map(bins, POINTS)
    assert (features.n_features, features.obs_shape) == (12, (3,))
    assert (features.transform(POINTS) != bins.transform(POINTS)).nnz == 0


class Doubled(Tiles):
    def __init__(self):
        super().__init__(0, 1, 2, 2)

    def transform(self, observations):
        return 2 * super().transform(observations)


def test_a_subclass_pickles_as_itself():
    assert pickle.loads(pickle.dumps(Doubled())).transform([0.5]).sum() == 4
