"""bench/logs_baseline.py for a log so small that importing numba would take most of the time."""

import json
import sys

import numpy as np
import pandas as pd


def main(path, gamma, lam):
    log = pd.read_csv(path).sort_values(["episode", "time"])
    episode, _, done, reward = (
        log.pop(name).to_numpy() for name in ("episode", "time", "done", "reward")
    )
    x = np.c_[np.ones(len(log)), log]
    known = np.append(episode[1:] == episode[:-1], False)
    next_x = np.roll(x, -1, axis=0) * known[:, None]
    cut = ~known & ~done
    next_x[cut] = x[cut] @ np.linalg.lstsq(x[known], next_x[known], rcond=None)[0]
    z = x.copy()
    for t in np.flatnonzero(known):
        z[t + 1] += gamma * lam * z[t]
    print(json.dumps(np.linalg.solve(z.T @ (x - gamma * next_x), z.T @ reward).tolist()))


if __name__ == "__main__":
    main(sys.argv[1], *map(float, sys.argv[2:]))
