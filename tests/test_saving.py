"""Saved files: old ones open, damaged ones are refused, and a failed save loses nothing."""

import json
import os
import pathlib
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import lstd
from lstd.features import Custom, Tiles
from streams import gaussian_stream

SAVED = pathlib.Path(__file__).parent / "saved"

# The files in tests/saved hold these estimators after `feed(est, 0, 40)`. Never write them again:
# every release must open them as they are.
VERSION_1 = {
    "lstd-1.npz": lambda: lstd.LSTD(
        Tiles([-1], [1], 2, 2),
        gamma=0.9,
        lam=0.8,
        method="mixed",
        ridge=np.arange(1, 7),
        n_outputs=2,
        forgetting=0.1 ** (1 / 3),
        initial_weights=np.arange(12).reshape(6, 2),
    ),
    "td-1.npz": lambda: lstd.TD(1, gamma=0.9, lam=0.8, step_size=0.1, episodic=True),
}


def feed(est, start, stop):
    t = np.arange(start, stop)
    x, next_x = ((t + shift)[:, None] * 7 % 11 / 5 - 1 for shift in (0, 3))
    reward = np.c_[t % 5, t % 3] if isinstance(est, lstd.LSTD) else t % 5
    return est.track_weights(x, reward, next_x, t % 17 == 0, stream=t % 3)


@pytest.mark.parametrize("name", VERSION_1)
def test_files_of_format_1_open_and_go_on(name):
    loaded, fresh = lstd.load(SAVED / name), VERSION_1[name]()
    feed(fresh, 0, 40)
    assert (repr(loaded), loaded.n_steps) == (repr(fresh), 40)
    assert_allclose(feed(loaded, 40, 80), feed(fresh, 40, 80), atol=1e-10)


@pytest.fixture
def saved(tmp_path):
    est = lstd.LSTD(11, gamma=0.9, lam=0.8, method="mixed")
    est.update(*gaussian_stream(100, 11))
    est.save(tmp_path / "model.npz")
    return est, tmp_path / "model.npz"


def test_a_file_opens_under_another_instruction_set(saved):
    est, path = saved
    code = "import lstd, sys; lstd.show_config(); print(*lstd.load(sys.argv[1]).weights)"
    environment = os.environ | {"LSTD_SIMD": "baseline"}
    output = subprocess.check_output([sys.executable, "-c", code, path], env=environment, text=True)
    assert "instruction set: baseline" in output
    assert_allclose(np.array(output.splitlines()[-1].split(), float), est.weights)


def test_an_instruction_set_that_the_processor_lacks_is_refused():
    command = [sys.executable, "-c", "import lstd; lstd.LSTD"]
    result = subprocess.run(command, env=os.environ | {"LSTD_SIMD": "mmx"}, capture_output=True)
    assert b"LSTD_SIMD is 'mmx', but this processor runs only baseline" in result.stderr


def test_damage_anywhere_is_refused_or_harmless(saved):
    est, path = saved
    whole, refused = path.read_bytes(), 0
    variants = [whole[:size] for size in range(0, len(whole), 97)]
    variants += [
        whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :] for at in range(0, len(whole), 7)
    ]
    for variant in variants:
        path.write_bytes(variant)
        try:
            loaded = lstd.load(path)
        except ValueError as error:
            refused += "damaged" in str(error)
        else:
            refused += 1
            assert_allclose(loaded.weights, est.weights)  # a byte that zip does not use
    assert refused == len(variants)


def test_a_newer_file_asks_for_an_upgrade(saved):
    _, path = saved
    with np.load(path, allow_pickle=False) as members:
        arrays = dict(members)
    newer = arrays["checkpoint"].copy()
    newer[8] = 2
    np.savez(path, **arrays | {"checkpoint": newer})
    with pytest.raises(ValueError, match="newer lstd; upgrade"):
        lstd.load(path)
    header = json.loads(arrays["header"].tobytes()) | {"version": 2}
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        lstd.load(path)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    est, path = saved
    before = path.read_bytes()

    def fill_the_disk(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        est.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_custom_map_must_be_given_again(tmp_path):
    est = lstd.LSTD(Custom(np.tanh, 2, 2), gamma=0.9)
    est.update(*gaussian_stream(20, 2))
    est.save(tmp_path / "model")
    with pytest.raises(ValueError, match="features="):
        lstd.load(tmp_path / "model")
    with pytest.raises(ValueError, match="the model has 2"):
        lstd.load(tmp_path / "model", features=Custom(np.tanh, 3, 3))
    loaded = lstd.load(tmp_path / "model", features=np.tanh)
    assert loaded.predict([1, 2]) == pytest.approx(est.predict([1, 2]))
