"""Every option and call, mixed at random, against a direct solve of the defining sums."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import lstd
from streams import METHODS, Sums


class Scenario:
    """Feeds an estimator and the defining sums the same random rows."""

    def __init__(self, rng, k, density, n_streams, ridge, options):
        self.rng, self.k, self.density, self.n_streams = rng, k, density, n_streams
        self.outputs = () if options["n_outputs"] is None else (options["n_outputs"],)
        self.initial = rng.normal(size=(k, *self.outputs))
        self.ridge = {"none": 0.0, "one": 1.0, "each": rng.uniform(0.5, 2, k)}[ridge]
        self.options = options
        self.est = self.new_estimator()
        self.sums = Sums(k, **options)
        self.at = {}

    def new_estimator(self):
        return lstd.LSTD(self.k, ridge=self.ridge, initial_weights=self.initial, **self.options)

    def state(self):
        return self.rng.normal(size=self.k) * (self.rng.random(self.k) < self.density)

    def draw(self, n):
        rows = []
        for stream in 1000 * self.rng.integers(self.n_streams, size=n):
            x = self.at[stream] if stream in self.at and self.rng.random() > 0.03 else self.state()
            self.at[stream] = self.state()
            flags = self.rng.random(2) < 0.05
            gamma, rho = self.rng.uniform(0.5, 1), self.rng.choice([0, 0.5, 1, 1, 1, 1.5])
            reward = self.rng.normal(size=self.outputs)
            rows.append((x, reward, self.at[stream], *flags, gamma, rho, stream))
        return rows

    def weights(self):
        """The direct solution, or None while it is ill-conditioned."""
        # Under forgetting the ridge fades too, and is renewed before it falls below half.
        mu = self.options["forgetting"]
        cycle = 1 + int(np.log(0.5) / np.log(mu)) if mu < 1 else 1
        ridge = self.ridge * mu ** (self.sums.steps % cycle)
        if np.linalg.cond(self.sums.A + np.eye(self.k) * ridge) > 1e5:
            return None
        return self.sums.solve(ridge, self.initial)

    def check(self, actual, expected):
        if expected is None:
            assert np.isfinite(actual).all()
        else:
            assert_allclose(actual, expected, atol=1e-6 * (1 + np.abs(expected).max()))

    def learn(self, call, n):
        rows = self.draw(n)
        x, reward, next_x, terminated, truncated, gamma, rho, stream = map(
            np.array, zip(*rows, strict=True)
        )
        if self.rng.random() < 0.5:
            x, next_x = csr_array(x), csr_array(next_x)
        result = getattr(self.est, call)(
            x, reward, next_x, terminated, truncated, gamma=gamma, rho=rho, stream=stream
        )
        looks = self.rng.random(n) < 4 / n
        for t, row in enumerate(rows):
            if call == "track" and looks[t]:
                weights = self.weights()
                self.check(result[t], None if weights is None else row[0] @ weights)
            self.sums.add(*row)
            if call == "track_weights" and looks[t]:
                self.check(result[t], self.weights())

    def act(self, action):
        if action in ("update", "track", "track_weights"):
            self.learn(action, self.rng.choice([1, 1, 2, 5, 20, 150]))
        elif action == "end":
            stream = 1000 * self.rng.integers(self.n_streams)
            self.est.end(stream)
            self.sums.open.pop(stream, None)
        elif action == "end_all":
            self.est.end()
            self.sums.open.clear()
        elif action == "pickle":
            self.est = pickle.loads(pickle.dumps(self.est))
        elif action == "copy":
            self.est = copy.copy(self.est)
        elif action == "merge" and self.options["forgetting"] == 1:
            other, sums = self.new_estimator(), Sums(self.k, **self.options)
            for *row, gamma, rho, stream in self.draw(10):
                other.update(*row, gamma=gamma, rho=rho, stream=stream)
                sums.add(*row, gamma, rho, stream)
            self.est.merge(other)
            self.sums.plain_A += sums.plain_A
            self.sums.b += sums.b
            self.sums.steps += 10
        elif action == "sums":
            assert_allclose(self.est.A, self.sums.A, atol=1e-9)
            assert_allclose(self.est.b, self.sums.b, atol=1e-9)
        elif action == "weights":
            self.check(self.est.weights, self.weights())
        elif action == "inverse" and self.options["forgetting"] == 1:
            matrix = self.sums.A + np.eye(self.k) * self.ridge
            singular = self.weights() is None
            self.check(self.est.inverse(), None if singular else np.linalg.inv(matrix))


ACTIONS = ["update", "track", "track_weights", "weights"] * 3
ACTIONS += ["end", "end_all", "pickle", "copy", "merge", "sums", "inverse"]


@pytest.mark.filterwarnings("ignore:most rows")
@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    seed=st.integers(0, 2**32),
    k=st.sampled_from([1, 2, 5, 9, 17, 40, 81]),
    density=st.sampled_from([0.05, 0.4, 1.0]),
    n_streams=st.sampled_from([1, 1, 3, 40]),
    ridge=st.sampled_from(["none", "one", "each"]),
    options=st.fixed_dictionaries(
        {
            "gamma": st.just(0.9),
            "lam": st.sampled_from([0.0, 0.6, 1.0]),
            "method": st.sampled_from(METHODS),
            "forgetting": st.sampled_from([1.0, 1.0, 0.99, 0.8]),
            "n_outputs": st.sampled_from([None, 1, 3]),
        }
    ),
)
def test_any_sequence_of_calls_matches_a_direct_solve(seed, k, density, n_streams, ridge, options):
    rng = np.random.default_rng(seed)
    scenario = Scenario(rng, k, density, n_streams, ridge, options)
    for action in [*rng.choice(ACTIONS, 25), "weights", "sums"]:
        scenario.act(action)
    assert scenario.est.n_steps == scenario.sums.steps
