"""Checks that Python resumes the checkpoints that the C++ tests left in a folder.

Usage: python read_checkpoints.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import lstd

folder = Path(sys.argv[1])
rows = np.loadtxt(folder / "rows.txt")


def learn(estimator, rows):
    x, next_x = np.hsplit(rows[:, :-3], 2)
    reward, end, stream = rows[:, -3:].T
    estimator.update(x, reward, next_x, end == 1, end == 2, stream=stream.astype(int))


for name, never_saved in {
    "lstd.ckpt": lstd.LSTD(5, gamma=0.9, lam=0.7, method="mixed", ridge=2.0),
    "td.ckpt": lstd.TD(5, gamma=0.9, lam=0.7, step_size=0.05, rule="true_online"),
}.items():
    resumed = lstd.load(folder / name)
    assert type(resumed) is type(never_saved)
    learn(resumed, rows[100:])
    learn(never_saved, rows)
    assert_allclose(resumed.weights, never_saved.weights, rtol=1e-9)
    print(f"{folder / name}: resumed")
