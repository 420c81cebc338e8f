import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lstd import mrp

PROCESSES = {
    "continuing": mrp.random(8, 3, 0.5, seed=1),
    "episodic": mrp.random(8, 3, 0.5, termination=0.1, seed=2),
    "walk": mrp.random_walk(),
    "boyan": mrp.boyan_chain(),
}
each_process = pytest.mark.parametrize("process", PROCESSES.values(), ids=PROCESSES)


def test_random_walk_values():
    assert_allclose(mrp.random_walk().values(1.0), np.arange(1, 6) / 6)


@pytest.mark.parametrize("lam", [0.0, 0.6, 1.0])
def test_boyan_chain_has_its_textbook_weights(lam):
    chain = mrp.boyan_chain()
    assert_allclose(chain.values(1.0), -2 * np.arange(13))
    weights = chain.fixed_point(mrp.boyan_features(), 1.0, lam)
    assert_allclose(weights, [-24, -16, -8, 0], atol=1e-12)


def test_rewards_by_state_are_paid_on_exits_too():
    assert_allclose(mrp.MRP([[0.8]], [1.0], exits=[0.2]).values(1.0), [5.0])


@each_process
def test_samples_follow_the_process(process):
    sample = process.sample(200_000, seed=0)
    n = process.n_states
    visits = np.bincount(sample.state, minlength=n)
    assert_allclose(visits / visits.sum(), process.stationary(), atol=0.005)

    counts = np.zeros((n, n + 1))
    np.add.at(counts, (sample.state, np.where(sample.terminated, n, sample.next_state)), 1)
    expected = visits[:, None] * np.column_stack([process.transitions, process.exits])
    assert (np.abs(counts - expected) <= 5 * np.sqrt(expected)).all()

    means = np.where(
        sample.terminated,
        process.exit_rewards[sample.state],
        process.rewards[sample.state, sample.next_state],
    )
    assert np.sqrt(np.mean((sample.reward - means) ** 2)) == pytest.approx(process.noise, rel=0.01)


@each_process
def test_rows_join_up_and_episodes_restart(process):
    sample = process.sample(2000, seed=0, time_limit=7)
    ended = (sample.terminated | sample.truncated)[:-1]
    assert_array_equal(sample.state[1:][~ended], sample.next_state[:-1][~ended])
    assert (process.start[sample.state[1:][ended]] == 1).all()
    ends = np.flatnonzero(ended)
    lengths = np.diff(ends, prepend=-1)
    assert lengths.max() == 7
    assert_array_equal(sample.truncated[ends], (lengths == 7) & ~sample.terminated[ends])


def test_episodes_start_from_the_start_distribution():
    process = mrp.MRP(np.zeros((3, 3)), np.zeros(3), exits=np.ones(3), start=[0.25, 0, 0.75])
    assert_allclose(np.bincount(process.sample(40_000, 0).state) / 40_000, process.start, atol=0.01)


def test_a_seed_fixes_the_sample():
    first, again, other = (PROCESSES["episodic"].sample(50, seed) for seed in (3, 3, 4))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert len(PROCESSES["episodic"].sample(0).state) == 0


def test_stationary_with_transient_periodic_and_unreachable_states():
    transitions = np.zeros((5, 5))
    transitions[0, [0, 1, 3]] = 0.6, 0.1, 0.3
    transitions[[1, 2, 3, 4], [2, 1, 3, 4]] = 1
    assert_allclose(mrp.MRP(transitions, np.zeros(5)).stationary(), [0, 1 / 8, 1 / 8, 3 / 4, 0])


@each_process
def test_fixed_point_at_lambda_one_is_the_best_fit(process):
    features = mrp.random_features(process.n_states, 3, seed=0)
    root = np.sqrt(process.stationary())
    best = np.linalg.lstsq(root[:, None] * features, root * process.values(0.9), rcond=None)[0]
    assert_allclose(process.fixed_point(features, 0.9, 1.0), best)


def test_fixed_point_ignores_units_and_dependent_columns():
    process, features = mrp.random(8, seed=0), mrp.random_features(8, 3, seed=0)
    awkward = np.column_stack([features * [1e-8, 1, 1e8], features.sum(axis=1), np.zeros(8)])
    assert_allclose(
        awkward @ process.fixed_point(awkward, 0.9, 0.5),
        features @ process.fixed_point(features, 0.9, 0.5),
    )


def test_random_processes_and_features_have_the_stated_form():
    assert_array_equal((mrp.random(20, 4, seed=0).transitions > 0).sum(axis=1), 4)
    assert_allclose(mrp.binary_features(4) ** 2, [[1, 0, 0], [0, 1, 0], [0.5, 0.5, 0], [0, 0, 1]])
    assert_allclose(np.linalg.norm(mrp.random_features(9, seed=0), axis=1), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mrp.MRP([[0.5, 0.5]], [0]), "square"),
        (lambda: mrp.MRP([[1, 0], [0.5, 0.4]], [0, 0]), "state 1.*sum to 0.9"),
        (lambda: mrp.MRP([[1.5, -0.5], [0, 1]], [0, 0]), "state 0.*negative"),
        (lambda: mrp.MRP([[1]], [np.nan]), "rewards"),
        (lambda: mrp.MRP([[1]], ["1"]), "rewards"),
        (lambda: mrp.MRP([[1]], [0, 0]), "rewards.*shape"),
        (lambda: mrp.MRP([[1]], [0], start=1), "start"),
        (lambda: mrp.MRP([[1]], [0], noise=-1), "noise"),
        (lambda: mrp.MRP([[1]], [0]).values(1.0), "no episode ends from state 0"),
        (lambda: mrp.random_walk().values(1.1), "gamma"),
        (lambda: mrp.random_walk().fixed_point(np.eye(4), 0.9), "features"),
        (lambda: mrp.random_walk().sample(1e3), "n_steps"),
        (lambda: mrp.random(3, 4), "branching"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
