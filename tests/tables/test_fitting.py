"""What is computed from a log, above all for episodes that its end cuts off."""

import pathlib
import tempfile
import threading

import fleet
import numpy as np
import pytest

import lstd
from lstd.tables import _partition, _split


@pytest.mark.parametrize("columns", [fleet.BY_STATE, fleet.BY_FEATURES], ids=["state", "features"])
def test_agrees_with_the_definition(columns):
    with lstd.tables.read(fleet.PATH, **columns) as log:
        assert 0 < log.n_cut < log.n_episodes == 60
        for lam, ridge in (0, "minimal"), (0.7, "minimal"), (1, 5.0):
            model = log.fit(gamma=0.9, lam=lam, ridge=ridge)
            added = 0 if ridge == "minimal" else ridge
            exact = fleet.exact_weights(fleet.frame(), columns, 0.9, lam, added)
            np.testing.assert_allclose(model.estimates().value, exact, rtol=1e-9)


def test_many_states_are_summed_as_few_are(monkeypatch):
    with lstd.tables.read(fleet.PATH, **fleet.BY_STATE) as log:
        dense = log.fit(gamma=1)
        monkeypatch.setattr("lstd.tables._schema._FEW_STATES", 0)
        sparse = log.fit(gamma=1)
    np.testing.assert_allclose(sparse.estimates(), dense.estimates(), rtol=1e-9)
    np.testing.assert_array_equal(sparse.visits, dense.visits)


def test_log_ends_mid_episode():
    """A fifth of the rows terminate, so the value is 5. Dropping the cut rows would give 3.2."""
    episodes = 5 * [[1]] + 4 * [[0, 1]] + 16 * [[0, 0]]
    ids, done = zip(*((i, flag) for i, rows in enumerate(episodes) for flag in rows), strict=True)
    log = {"id": ids, "done": done, "s": ["a"] * 45, "r": [1] * 45}
    model = lstd.tables.fit(
        log, state="s", reward="r", episode="id", terminated="done", gamma=1, lam=0
    )
    assert model.estimates().value == pytest.approx([5])
    assert (model.visits.tolist(), model.n_cut) == ([45], 16)


@pytest.mark.parametrize(
    ("ending", "value"),
    [
        ({"episode": "id", "episodes_end": "truncated"}, 10),
        ({"episode": "id", "episodes_end": "terminated"}, 1 / (1 - 0.9 / 2)),
        ({"terminated": "done"}, 1 / (1 - 0.9 / 2)),
        ({}, 10),
    ],
)
def test_ways_to_end(ending, value):
    log = {"id": [1, 1, 2, 2], "done": [0, 1, 0, 1], "s": ["a"] * 4, "r": [1] * 4}
    model = lstd.tables.fit(log, state="s", reward="r", gamma=0.9, lam=0, **ending)
    assert model.estimates().value == pytest.approx([value])


def test_one_run_is_what_evaluate_gives():
    rng = np.random.default_rng(0)
    s, r, done = rng.integers(3, size=3000), rng.normal(size=3000), rng.random(3000) < 0.001
    done[-1] = True
    log = {"s": s, "r": r, "done": done}
    model = lstd.tables.fit(log, state="s", reward="r", terminated="done", gamma=0.9)
    data = lstd.Transitions(s, r, np.roll(s, -1), done)
    fit = lstd.evaluate(data, lstd.features.OneHot(3), gamma=0.9)
    assert model.evaluation.lam == fit.lam
    np.testing.assert_allclose(model.estimates(), [fit.weights, *fit.interval(np.arange(3))])


@pytest.mark.parametrize("columns", [fleet.BY_STATE, fleet.BY_FEATURES], ids=["state", "features"])
def test_result_does_not_depend_on_how_the_work_is_cut_up(columns, monkeypatch):
    fleet.frame().to_parquet("log.parquet", row_group_size=100)
    whole = lstd.tables.fit("log.parquet", **columns, gamma=0.95)
    monkeypatch.setattr(_split, "PARTITION_BYTES", 10_000)
    monkeypatch.setattr(_split, "_TASK_BYTES", 20_000)
    monkeypatch.setattr(_partition, "_VIEW_BYTES", 7_000)  # Some partitions are sorted on disk.
    monkeypatch.setattr(_partition, "_BATCH_ROWS", 7)
    monkeypatch.setattr("lstd.tables._steps.chunk_rows", lambda k: 11)
    pieces = lstd.tables.fit("log.parquet", **columns, gamma=0.95)
    assert pieces.evaluation.lam == whole.evaluation.lam
    np.testing.assert_allclose(pieces.estimates(), whole.estimates(), rtol=1e-9)


def test_intervals_count_the_error_of_expected_successors():
    """Nearly every episode is one cut row, so the few known successors are all the noise there is.

    From a, half go to b (worth 0) and half to c (worth 1), so a is worth γ/2.
    """
    n_known, n_cut = 400, 20_000
    second = np.random.default_rng(0).choice(["b", "c"], n_known)
    log = {
        "id": np.r_[np.arange(n_known + n_cut), np.arange(n_known)],
        "s": np.r_[["a"] * (n_known + n_cut), second],
    }
    log |= {"r": log["s"] == "c", "done": log["s"] != "a"}
    model = lstd.tables.fit(
        log, state="s", reward="r", episode="id", terminated="done", gamma=0.9, lam=0
    )
    value, low, high = np.array(model.estimates())[:, 0]
    assert value == pytest.approx(0.9 * np.mean(second == "c"))
    assert (high - low) / 2 == pytest.approx(2 * 0.9 * 0.5 / np.sqrt(n_known), rel=0.3)


def test_offset_constant_and_repeated_columns():
    log = fleet.frame()
    plain = lstd.tables.fit(log, **fleet.BY_FEATURES, **fleet.SETTINGS)
    odd = log.assign(vibration=log.vibration + 1e8, year=2025, again=log.in_repair)
    columns = fleet.EPISODES | {"features": ["vibration", "in_repair", "year", "again"]}
    model = lstd.tables.fit(odd, **columns, **fleet.SETTINGS)
    np.testing.assert_allclose(model.predict(odd), plain.predict(log), rtol=1e-6)
    np.testing.assert_allclose(model.interval(odd), plain.interval(log), rtol=1e-5)
    determined = [name for name, w in model.to_dict()["weights"].items() if w["low"] is not None]
    assert determined == ["vibration"]


def test_weights_are_those_of_the_columns_as_given():
    log = fleet.frame().assign(vibration=lambda log: log.vibration + 1000)
    model = lstd.tables.fit(log, **fleet.BY_FEATURES, **fleet.SETTINGS)
    exact = fleet.exact_weights(log, fleet.BY_FEATURES, **fleet.SETTINGS)
    np.testing.assert_allclose(model.estimates().value, exact, rtol=1e-6)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (fleet.BY_STATE, "column 'condition'.*no row with 'sold' has a next row.*merge the state"),
        (
            fleet.EPISODES | {"features": ["vibration", "sold"]},
            "column 'sold'.*leave the column out",
        ),
    ],
)
def test_cut_row_unlike_any_other(columns, message):
    log = fleet.frame().assign(sold=0)
    row = log.index[log.scrapped == "no"][-1]
    log.loc[row, ["condition", "sold"]] = "sold", 1
    with pytest.raises(ValueError, match=f"row {row} .*{message}"):
        lstd.tables.fit(log, **columns, **fleet.SETTINGS)


def test_undiscounted_values_need_a_way_out():
    log = {"id": [1, 1, 2, 2], "done": [0, 1, 0, 0], "s": list("aabb"), "r": [1] * 4}
    columns = {"state": "s", "reward": "r", "episode": "id", "gamma": 1}
    with pytest.raises(ValueError, match="gamma is 1 and no row of the frame is terminated"):
        lstd.tables.fit(log, **columns, episodes_end="truncated")
    with pytest.raises(ValueError, match="never leads from 'b' to a termination"):
        lstd.tables.fit(log, **columns, terminated="done")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"terminated": None}, "say how episodes end"),
        ({"episodes_end": "truncated"}, "not both"),
        ({"features": ["vibration"]}, "either --state or --features"),
        ({"state": None, "features": ["intercept"]}, "adds 'intercept' itself"),
        ({"date_order": "day"}, "date_order must be one of"),
        ({"gamma": 2}, "gamma"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        lstd.tables.fit(fleet.PATH, **fleet.BY_STATE | fleet.SETTINGS | change)


def test_scratch_files_are_removed(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with lstd.tables.read(fleet.PATH, **fleet.BY_STATE) as log:
        assert list(pathlib.Path().iterdir())
    with pytest.raises(ValueError, match="closed"):
        log.fit(gamma=0.9)
    with pytest.raises(ValueError, match="already has a row"):
        lstd.tables.read([fleet.frame()] * 2, **fleet.BY_STATE | {"terminated": "in_repair"})
    assert not list(pathlib.Path().iterdir())


def test_the_thread_limit_holds(monkeypatch):
    monkeypatch.setattr(lstd._native.core, "thread_limit", lambda: 1)
    before = threading.active_count()
    with lstd.tables.read([fleet.frame()[:400], fleet.frame()[400:]], **fleet.BY_STATE):
        assert threading.active_count() <= before + 1
