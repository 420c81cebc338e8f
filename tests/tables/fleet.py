"""The example log, and its values worked out from the definition."""

import pathlib

import numpy as np
import pandas as pd

PATH = pathlib.Path(__file__).parents[2] / "examples" / "machines.csv"
EPISODES = {"reward": "profit", "episode": "machine", "time": "month", "terminated": "scrapped"}
BY_STATE = EPISODES | {"state": "condition"}
BY_FEATURES = EPISODES | {"features": ["vibration", "in_repair"]}
SETTINGS = {"gamma": 0.95, "lam": 0.5}


def frame():
    return pd.read_csv(PATH)


def options(**settings):
    return [
        f"--{name.replace('_', '-')}={','.join(value) if isinstance(value, list) else value}"
        for name, value in settings.items()
    ]


def exact_weights(log, columns, gamma, lam, ridge=0.0):
    log = log.sort_values(["machine", "month"])
    if "state" in columns:
        x = pd.get_dummies(log[columns["state"]]).to_numpy(float)
    else:
        x = np.c_[np.ones(len(log)), log[columns["features"]]]
    terminated = (log.scrapped == "yes").to_numpy()
    known = (log.machine == log.machine.shift(-1)).to_numpy()
    cut = ~known & ~terminated
    next_x = np.roll(x, -1, axis=0) * known[:, None]
    next_x[cut] = x[cut] @ np.linalg.lstsq(x[known], next_x[known], rcond=None)[0]
    z = x.copy()
    for t in np.flatnonzero(known):
        z[t + 1] += gamma * lam * z[t]
    A = z.T @ (x - gamma * next_x) + ridge * np.eye(x.shape[1])
    return np.linalg.solve(A, z.T @ log.profit.to_numpy())
