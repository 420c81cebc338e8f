"""LSTD-Q and policy iteration, against exact action values and the textbook algorithm."""

import pickle

import gymnasium
import numpy as np
import pytest
from scipy import sparse

import lstd
from lstd.features import Fourier, OneHot, Polynomial

STATES, ACTIONS, GAMMA = 5, 3, 0.8
SETTINGS = {"n_actions": ACTIONS, "gamma": GAMMA}
EVERY_STATE = np.arange(STATES)


def dense_one_hot(states):
    return np.eye(STATES)[states]


TABLES = pytest.mark.parametrize("table", [OneHot(STATES), dense_one_hot], ids=["sparse", "dense"])

_rng = np.random.default_rng(0)
MOVES = _rng.dirichlet(np.full(STATES, 0.4), (STATES, ACTIONS))
REWARDS = _rng.normal(size=(STATES, ACTIONS))
DETERMINISTIC = _rng.integers(ACTIONS, size=STATES)
STOCHASTIC = 0.1 + 0.7 * np.eye(ACTIONS)[REWARDS.argmax(axis=1)]


def exact_q(probabilities):
    size = STATES * ACTIONS
    moves = (MOVES[..., None] * probabilities).reshape(size, size)
    return np.linalg.solve(np.eye(size) - GAMMA * moves, REWARDS.ravel()).reshape(REWARDS.shape)


@pytest.fixture(scope="module")
def run():
    """One long run of a policy that is unlike every target."""
    rng, n = np.random.default_rng(1), 60_000
    action = rng.choice(ACTIONS, n, p=[0.5, 0.3, 0.2])
    states, cumulative = [0], MOVES.cumsum(axis=2)
    for a, uniform in zip(action, rng.random(n), strict=True):
        states.append(cumulative[states[-1], a].searchsorted(uniform))
    obs = np.array(states)
    return lstd.Transitions(obs[:-1], REWARDS[obs[:-1], action], obs[1:], action=action)


def vectors(k=6, n=400, m=ACTIONS, seed=0):
    """Ready-made feature vectors, in trajectories that end in every way."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n + 1, k))
    next_x, terminated, jumps = x[1:].copy(), rng.random(n) < 0.1, rng.random(n) < 0.1
    next_x[jumps], next_x[terminated] = rng.normal(size=(jumps.sum(), k)), np.nan
    flags = terminated, rng.random(n) < 0.1
    return lstd.Transitions(x[:-1], rng.normal(size=n), next_x, *flags, rng.integers(m, size=n))


def changed(data, **columns):
    names = "obs", "reward", "next_obs", "terminated", "truncated", "action"
    return lstd.Transitions(**{name: getattr(data, name) for name in names} | columns)


def textbook(data, next_action, m, lam, ridge):
    """LSTD-Q(λ), one row at a time."""
    size = m * data.obs.shape[1]
    A, b, z = ridge * np.eye(size), np.zeros(size), np.zeros(size)
    for t in range(len(data)):
        x = np.kron(np.eye(m)[data.action[t]], data.obs[t])
        next_x = 0 if data.terminated[t] else np.kron(np.eye(m)[next_action[t]], data.next_obs[t])
        goes_on = t > 0 and not data.ends[t - 1] and next_action[t - 1] == data.action[t]
        z = GAMMA * lam * goes_on * z + x
        A += np.outer(z, x - GAMMA * next_x)
        b += z * data.reward[t]
    return np.linalg.solve(A, b).reshape(m, -1)


@TABLES
@pytest.mark.parametrize("lam", [0, 0.6, 1])
@pytest.mark.parametrize("target", [DETERMINISTIC, STOCHASTIC], ids=["deterministic", "stochastic"])
def test_lstdq_finds_the_exact_action_values(run, table, lam, target):
    exact = exact_q(target if target.ndim == 2 else np.eye(ACTIONS)[target])
    fit = lstd.lstdq(run, table, lambda obs: target[obs], lam=lam, **SETTINGS)
    np.testing.assert_allclose(fit.q(EVERY_STATE), exact, atol=0.05)
    assert abs(exact - exact_q(np.array([0.5, 0.3, 0.2]))).max() > 0.2


def test_the_seed_matters_only_with_a_trace(run):
    def weights(lam, seed):
        policy = STOCHASTIC.__getitem__
        return lstd.lstdq(run, OneHot(STATES), policy, lam=lam, seed=seed, **SETTINGS).weights

    assert (weights(0, 1) == weights(0, 2)).all()
    assert (weights(0.5, 1) == weights(0.5, 1)).all()
    assert (weights(0.5, 1) != weights(0.5, 2)).all()


@pytest.mark.parametrize("lam", [0, 0.7])
@pytest.mark.parametrize(("k", "m"), [(1, 2), (6, 3), (16, 2), (21, 5), (45, 2)])
def test_every_iteration_is_the_textbook_one(k, m, lam):
    data = vectors(k, m=m)
    result = lstd.lspi(data, k, n_actions=m, gamma=GAMMA, lam=lam, ridge=0.5, max_iterations=4)
    next_action = np.roll(data.action, -1)
    for iteration in result.history:
        weights = textbook(data, next_action, m, lam, 0.5)
        np.testing.assert_allclose(iteration.policy.weights, weights, atol=1e-9)
        best = (data.next_obs @ weights.T).argmax(axis=1)
        assert iteration.changed == (best != next_action)[~data.terminated].sum()
        next_action = best


@pytest.mark.parametrize("lam", [0, 0.7])
def test_a_converged_policy_has_its_own_values(run, lam):
    settings = SETTINGS | {"lam": lam, "ridge": [1, 2, 3]}
    features = Polynomial(0, STATES - 1, 2)
    result = lstd.lspi(run, features, **settings)
    assert result.converged
    again = lstd.lstdq(run, features, result.policy, **settings)
    np.testing.assert_allclose(again.weights, result.weights, atol=1e-9)


@TABLES
@pytest.mark.parametrize("options", [{}, {"lam": 0.5}, {"ridge": "minimal"}, {"damping": 0.5}])
def test_lspi_finds_the_optimal_policy(run, table, options):
    optimal = np.zeros_like(REWARDS)
    for _ in range(200):
        optimal = REWARDS + GAMMA * MOVES @ optimal.max(axis=1)
    result = lstd.lspi(run, table, **SETTINGS, **options)
    assert (result.status, result.converged, result.notes) == ("converged", True, ())
    assert (result.policy(EVERY_STATE) == optimal.argmax(axis=1)).all()
    np.testing.assert_allclose(result.q(EVERY_STATE), optimal, atol=0.05)


def test_sums_large_enough_for_threads_agree_with_a_fresh_pass():
    data = vectors(70, n=6000)
    *_, before, last = lstd.lspi(data, 70, max_iterations=3, **SETTINGS).history
    fresh = lstd.lstdq(data, 70, before.policy, ridge=1, **SETTINGS)
    np.testing.assert_allclose(last.policy.weights, fresh.weights, atol=1e-10)


def test_methods_differ_only_on_an_open_run():
    def value(method, truncated):
        data = lstd.Transitions([0, 0], [1, 3], [0, 0], truncated=[0, truncated], action=[0, 0])
        settings = {"n_actions": 1, "gamma": 0.5, "lam": 1, "method": method}
        return lstd.lstdq(data, OneHot(1), np.zeros_like, **settings).q(0)[0]

    assert value("uncorrected", False) == pytest.approx(np.mean([1 + 0.5 * 3, 3]))
    assert value("uncorrected", True) == pytest.approx(value("boyan", False))


def test_minimal_ridge_is_free_of_units_and_repeated_columns():
    data = vectors(4, n=2000)
    mix = np.column_stack([np.diag([1e-4, 1, 1e4, 1]), [0, 2, 0, -1]])
    plain = lstd.lspi(data, 4, ridge="minimal", **SETTINGS)
    mixed = lstd.lspi(data, lambda x: x @ mix, ridge="minimal", **SETTINGS)
    np.testing.assert_allclose(mixed.q(data.obs), plain.q(data.obs), atol=1e-8)


def test_ties_count_as_converged():
    rng = np.random.default_rng(0)
    x = rng.random((301, 7))
    obs, next_obs, reward = (np.tile(a.T, ACTIONS).T for a in (x[:-1], x[1:], rng.random(300)))
    order = rng.permutation(len(obs))  # so that the equal sums are rounded differently
    action = np.repeat(np.arange(ACTIONS), 300)
    data = lstd.Transitions(obs[order], reward[order], next_obs[order], action=action[order])
    result = lstd.lspi(data, 7, **SETTINGS)
    assert result.converged
    assert len(result.history) <= 3


def test_a_cycle_is_reported_and_the_steadiest_iteration_kept():
    cycles = 0
    for data in (vectors(n=20, seed=seed) for seed in range(40)):
        result = lstd.lspi(data, 6, n_actions=ACTIONS, gamma=0.99)
        live = data.next_obs[~data.terminated]
        *earlier, last = (step.policy(live).tolist() for step in result.history)
        if result.converged:
            continue
        assert (result.status == "cycle") == (last in earlier) == ("cycle" in repr(result))
        (kept,) = (step for step in result.history if step.policy is result.policy)
        assert 0 < kept.changed == min(step.changed for step in result.history)
        cycles += result.status == "cycle"
    assert cycles


def test_damping_mixes_the_weights_once_the_changes_stop_falling():
    data = vectors(20, n=60)
    history = lstd.lspi(data, 20, damping=0.7, **SETTINGS).history
    first = np.flatnonzero(np.diff([step.changed for step in history]) >= 0)[0] + 1
    before, latest, following = (step.policy.weights for step in history[first - 1 : first + 2])
    mixed, plain = (
        (data.next_obs @ w.T).argmax(axis=1) for w in (0.7 * before + 0.3 * latest, latest)
    )
    assert (mixed != plain).any()
    np.testing.assert_allclose(following, textbook(data, mixed, ACTIONS, 0, 1), atol=1e-9)


def test_hopeless_control_stops():
    result = lstd.lspi(vectors(730, n=500), 730, max_iterations=2, **SETTINGS)
    assert (result.status, len(result.history)) == ("max_iterations", 2)
    assert np.isfinite(result.weights).all()
    assert "not converged" in repr(result)


@TABLES
def test_an_untried_action_is_reported_and_never_chosen(run, table):
    data = changed(run, reward=run.reward - 10, action=np.where(run.action == 0, 1, run.action))
    with pytest.warns(UserWarning, match="action 0 was never tried"):
        result = lstd.lspi(data, table, **SETTINGS)
    two = lstd.lspi(changed(data, action=data.action - 1), table, n_actions=2, gamma=GAMMA)
    np.testing.assert_allclose(result.weights[1:], two.weights)
    assert (result.policy(EVERY_STATE) == two.policy(EVERY_STATE) + 1).all()
    assert "never tried" in repr(result)


@pytest.mark.parametrize(("reward", "terminated"), [(0, False), (0, True), (-1, False)])
def test_no_reward_variation_is_reported(run, reward, terminated):
    with pytest.warns(UserWarning, match="no reward variation") as caught:
        result = lstd.lspi(
            changed(run, reward=reward, terminated=terminated), OneHot(5), **SETTINGS
        )
    assert result.notes == (str(caught[0].message),)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("table", [6, lambda x: sparse.csr_array(x)], ids=["dense", "sparse"])
@pytest.mark.parametrize("column", ["obs", "next_obs"])
def test_a_bad_feature_names_its_row(table, column):
    data = changed(vectors(n=1000), terminated=False, next_obs=np.ones((1000, 6)))
    getattr(data, column)[700, 2] = 1e200
    with pytest.raises(ValueError, match=f"of {column} in row 700"):
        lstd.lspi(data, table, **SETTINGS)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"action": None}, {}, "no actions"),
        ({"action": np.arange(400)}, {}, "action in row 3 is 3"),
        ({"action": np.full(400, -1)}, {}, "action in row 0 is -1"),
        ({"action": np.full(400, 0.5)}, {}, "action in row 0 is 0.5"),
        ({"action": np.full(400, "left")}, {}, "action must be real numbers"),
        ({"action": np.zeros((400, 2))}, {}, "one integer for each row"),
        ({}, {"gamma": 1.5}, "gamma"),
        ({}, {"lam": -1}, "lam"),
        ({}, {"ridge": -1}, "ridge"),
        ({}, {"ridge": np.nan}, "ridge"),
        ({}, {"ridge": [1, 2]}, "ridge"),
        ({}, {"damping": 1}, "damping"),
        ({}, {"max_iterations": 0}, "max_iterations"),
        ({}, {"n_actions": 10**7}, "GiB"),
    ],
)
def test_bad_input_names_the_cause(columns, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lstd.lspi(changed(vectors(), **columns), 6, **SETTINGS | options)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (DETERMINISTIC, "must be a function"),
        (lambda obs: 0, "should return actions"),
        (lambda obs: np.full(len(obs), 3), "action in row 0 is 3"),
        (lambda obs: np.ones((len(obs), 3)), "probabilities in row 0"),
    ],
)
def test_a_bad_policy_names_the_cause(run, policy, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lstd.lstdq(run, OneHot(STATES), policy, **SETTINGS)


def test_a_policy_never_sees_a_terminal_observation():
    data = vectors()
    fit = lstd.lstdq(data, 6, lambda x: np.nanargmax(x[:, :3], axis=1), lam=0.5, **SETTINGS)
    expected = textbook(data, data.next_obs[:, :3].argmax(axis=1), ACTIONS, 0.5, 0)
    np.testing.assert_allclose(fit.weights, expected, atol=1e-9)


@pytest.fixture(scope="module")
def cartpole():
    env, high = gymnasium.make("CartPole-v1"), np.array([2.4, 3, 0.21, 3.5])
    data = lstd.collect(env, n_steps=20_000, seed=0)
    return env, data, lstd.lspi(data, Fourier(-high, high, 1), n_actions=2, gamma=0.95)


def test_cartpole_is_learned_from_random_play(cartpole):
    env, data, result = cartpole
    assert lstd.score(env, result.policy, n_episodes=3).mean >= 475
    assert type(result.policy(data.obs[0])) is int
    assert result.q(data.obs[0]).shape == (2,)
    assert result.policy(data.obs[:50]).tolist() == [result.policy(obs) for obs in data.obs[:50]]
    assert result.policy(data.obs[:0]).shape == (0,)


def test_results_save_load_and_pickle(cartpole, tmp_path):
    _, data, result = cartpole
    values = lstd.lstdq(data, result.policy.features, result.policy, n_actions=2, gamma=0.9)
    for original in (values, result.policy, result):
        original.save(tmp_path / "saved.npz")
        for restored in (lstd.load(tmp_path / "saved.npz"), pickle.loads(pickle.dumps(original))):
            assert repr(restored) == repr(original)
            assert (restored.q(data.obs) == original.q(data.obs)).all()
    for old, new in zip(result.history, lstd.load(tmp_path / "saved.npz").history, strict=True):
        assert old.changed == new.changed
        assert (old.policy.weights == new.policy.weights).all()


def test_a_function_is_given_again_on_loading(run, tmp_path):
    policy = lstd.lspi(run, dense_one_hot, **SETTINGS).policy
    policy.save(tmp_path / "policy.npz")
    with pytest.raises(ValueError, match="pass it again"):
        lstd.load(tmp_path / "policy.npz")
    restored = lstd.load(tmp_path / "policy.npz", features=dense_one_hot)
    assert (restored(EVERY_STATE) == policy(EVERY_STATE)).all()


def test_score_is_seeded():
    env = gymnasium.make("CartPole-v1")
    first, again, other = (lstd.score(env, lambda _: 0, seed=seed) for seed in (1, 1, 2))
    assert first.returns.tolist() == again.returns.tolist() != other.returns.tolist()
    assert first.standard_error == pytest.approx(first.returns.std(ddof=1) / 20**0.5)
    assert first.standard_error > 0
    assert first.unfinished == 0


def test_score_stops_an_endless_episode():
    env = gymnasium.make("CartPole-v1").unwrapped
    result = lstd.score(env, lambda obs: int(obs[2] + obs[3] > 0), n_episodes=2, max_steps=30)
    assert (result.mean, result.unfinished) == (30, 2)
    assert "stopped by max_steps" in repr(result)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("n_actions", [2, 3])
def test_threads_that_share_an_action_give_the_estimators_weights(threads, n_actions):
    rng = np.random.default_rng(0)
    obs, action = rng.normal(size=(12_001, 75)), rng.integers(n_actions, size=12_000)
    data = lstd.Transitions(obs[:-1], obs[:-1, 0] * action, obs[1:], action=action)
    settings = {"n_actions": n_actions, "gamma": 0.9, "ridge": 1.0}
    before = lstd._native.core.thread_limit()
    lstd.set_num_threads(threads)
    try:
        first, second = lstd.lspi(data, 75, **settings, max_iterations=2).history
    finally:
        lstd.set_num_threads(before)
    expected = lstd.lstdq(data, 75, first.policy, **settings).weights
    np.testing.assert_allclose(second.policy.weights, expected, atol=1e-10)
