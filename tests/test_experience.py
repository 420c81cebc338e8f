import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import lstd

COLUMNS = "obs", "reward", "next_obs", "terminated", "truncated", "action"
every_mode = pytest.mark.parametrize("mode", list(AutoresetMode))


def vector(name, n, mode, **options):
    return gymnasium.make_vec(name, n, "sync", {"autoreset_mode": mode}, **options)


def test_trajectories_end_at_flags_jumps_and_the_last_row():
    obs = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [4, 1], [5, 1]])
    data = lstd.Transitions(obs, 1, obs + np.array([1, 0]), [0, 1, 0, 0, 0, 0], [0, 0, 1, 0, 0, 0])
    assert data.ends.tolist() == [False, True, True, True, False, True]
    assert repr(data) == "<Transitions: 6 rows in 4 trajectories, 1 of them terminated>"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"obs": [0, np.nan, 2]}, "obs holds NaN or infinity in row 1"),
        ({"next_obs": [1, 2, np.inf]}, "next_obs holds NaN or infinity in row 2"),
        ({"next_obs": [1, 2]}, "next_obs has shape"),
        ({"reward": [0, 0, 1e200]}, "reward is .* in row 2"),
        ({"reward": [0, 0]}, "reward has shape"),
        ({"reward": ["1", "2", "3"]}, "reward must be real"),
        ({"terminated": [0, 0.5, 1]}, "terminated is neither true nor false in row 1"),
        ({"action": [0]}, "action has shape"),
    ],
)
def test_bad_columns_are_named(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        lstd.Transitions(**{"obs": [0, 1, 2], "reward": 0, "next_obs": [1, 2, 3]} | change)


def test_the_next_obs_of_a_terminated_row_is_not_read():
    assert len(lstd.Transitions([0.0], 1, [np.nan], terminated=True)) == 1


def test_collect_records_what_a_replay_of_its_actions_gives():
    env = gymnasium.make("CartPole-v1", max_episode_steps=15)
    data = lstd.collect(env, n_steps=200, seed=3)
    obs, _ = env.reset(seed=3)
    for row in range(199):
        np.testing.assert_array_equal(data.obs[row], obs)
        obs, *outcome, _ = env.step(data.action[row])
        np.testing.assert_array_equal(data.next_obs[row], obs)
        assert outcome == [data.reward[row], data.terminated[row], data.truncated[row]]
        if data.ends[row]:
            obs, _ = env.reset()
    assert data.obs.dtype == np.float32
    assert data.terminated.any()
    assert data.truncated[:-1].any()


@every_mode
@pytest.mark.parametrize(
    ("name", "policy"),
    [
        ("CartPole-v1", lambda obs: (obs[..., 2] > 0).astype(int)),
        ("Blackjack-v1", lambda obs: np.less(obs[0], 17).astype(int)),
    ],
)
def test_a_vector_environment_gives_the_rows_of_its_single_ones(mode, name, policy):
    data = lstd.collect(vector(name, 3, mode, max_episode_steps=35), policy, n_steps=500, seed=7)
    assert len(data) == 500
    start = 0
    for seed in 7, 8, 9:
        env = gymnasium.make(name, max_episode_steps=35)
        single = lstd.collect(env, policy, n_steps=500 - start, seed=seed)
        same = (single.obs == data.obs[start:]).all(axis=1)
        same[1:] &= single.ends[:-1] == data.ends[start:-1]
        count = np.append(same, False).argmin()
        assert count > 140
        for column in "reward", "next_obs", "terminated", "action":
            np.testing.assert_array_equal(
                getattr(data, column)[start : start + count], getattr(single, column)[:count]
            )
        start += count
        assert data.terminated[start - 1] or data.truncated[start - 1]
    assert start == 500


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_random_actions_are_seeded_and_repeat(mode):
    env = gymnasium.make("CartPole-v1") if mode is None else vector("CartPole-v1", 4, mode)
    first, again, other = (lstd.collect(env, n_steps=3000, seed=s, repeat=0.8) for s in (0, 0, 1))
    for column in COLUMNS:
        np.testing.assert_array_equal(getattr(first, column), getattr(again, column))
    assert (first.action != other.action).any()
    kept = first.action[1:] == first.action[:-1]
    assert kept[~first.ends[:-1]].mean() == pytest.approx(0.9, abs=0.02)
    assert kept[first.ends[:-1]].mean() == pytest.approx(0.5, abs=0.12)


def test_an_environment_may_reuse_its_buffer():
    buffer = np.zeros(4, np.float32)
    plain = gymnasium.make("CartPole-v1")
    reusing = gymnasium.wrappers.TransformObservation(
        plain, lambda obs: np.add(obs, 0, out=buffer), None
    )
    expected, data = (lstd.collect(env, n_steps=50, seed=0) for env in (plain, reusing))
    np.testing.assert_array_equal(data.obs, expected.obs)


def test_collect_explains_misuse():
    env = gymnasium.make("CartPole-v1")
    with pytest.raises(TypeError, match="env must be"):
        lstd.collect("CartPole-v1", n_steps=5)
    with pytest.raises(ValueError, match="policy=None"):
        lstd.collect(env, lambda obs: 0, n_steps=5, repeat=0.5)
    with pytest.raises(ValueError, match="must return 2 actions"):
        lstd.collect(gymnasium.make_vec("CartPole-v1", 2), lambda obs: 0, n_steps=5)
    with pytest.raises(TypeError, match="FlattenObservation"):
        lstd.collect(gymnasium.wrappers.TimeAwareObservation(env, flatten=False), n_steps=5)


@pytest.mark.filterwarnings("ignore::UserWarning:minari")  # about optional metadata
def test_from_minari(tmp_path, monkeypatch):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = gymnasium.make("CartPole-v1", max_episode_steps=20)
    data = lstd.collect(env, n_steps=100, seed=0)
    episodes = [
        EpisodeBuffer(
            observations=np.vstack([data.obs[rows], data.next_obs[rows[-1]]]),
            actions=data.action[rows],
            rewards=data.reward[rows],
            terminations=data.terminated[rows],
            truncations=data.truncated[rows],
        )
        for rows in np.split(np.arange(100), np.flatnonzero(data.ends)[:-1] + 1)
    ]
    minari.create_dataset_from_buffers("random-v0", episodes, env)
    loaded = lstd.Transitions.from_minari(minari.load_dataset("random-v0"))
    for column in COLUMNS:
        np.testing.assert_array_equal(getattr(loaded, column), getattr(data, column))


def test_masked_entries_are_refused_unless_they_are_ignored():
    plain, masked = np.zeros(3), np.ma.array([0, 9, 0], mask=[0, 1, 0])
    for name in "obs", "next_obs", "action":
        with pytest.raises(ValueError, match=f"^{name} has masked entries"):
            lstd.Transitions(**{"obs": plain, "reward": 1, "next_obs": plain, name: masked})
    assert lstd.Transitions(plain, 1, masked, [0, 1, 0]).ends.tolist() == [False, True, True]
