"""What a skilled user would write in place of `lstd fit`, for bench/logs.py: pandas and numba.

It holds the log in memory, checks nothing, and gives no intervals. The plain version lets pandas
sort the frame. The tuned one sorts a packed integer key, and gathers rows in parallel loops.
"""

import json
import sys

import numba
import numpy as np
import pandas as pd

BATCH = 512


@numba.njit(cache=True, fastmath=True, parallel=True)
def sums(rows, order, episode, done, edges, gamma, lam):
    """[A, b], G, H and C of each share of the episodes. A row is (reward, features)."""
    k = rows.shape[1]
    Ab = np.zeros((len(edges) - 1, k, k + 1))
    G, H, C = np.zeros((3, len(edges) - 1, k, k))
    for share in numba.prange(len(edges) - 1):
        X, Z, D = np.ones((BATCH + 1, k)), np.empty((BATCH, k)), np.empty((BATCH, k + 1))
        known, z = np.empty((BATCH, k)), np.zeros(k)
        stop = edges[share + 1]
        for start in range(edges[share], stop, BATCH):
            n = min(BATCH, stop - start)
            for i in range(min(n + 1, stop - start)):
                row = rows[order[start + i]]
                for j in range(1, k):
                    X[i, j] = row[j]
                if i < n:
                    D[i, k] = row[0]
            for i in range(n):
                t = start + i
                goes_on = t + 1 < stop and episode[t + 1] == episode[t]
                for j in range(k):
                    Z[i, j] = z[j] + X[i, j]
                    z[j] = goes_on * gamma * lam * Z[i, j]
                    D[i, j] = X[i, j] - goes_on * gamma * X[i + 1, j]
                    known[i, j] = goes_on * X[i, j]
                if not (goes_on or done[t]):
                    for a in range(k):
                        for j in range(k):
                            C[share, a, j] += Z[i, a] * X[i, j]
            Ab[share] += Z[:n].T @ D[:n]
            G[share] += known[:n].T @ X[:n]
            H[share] += known[:n].T @ X[1 : n + 1]
    return Ab, G, H, C


@numba.njit(cache=True, parallel=True)
def by_rows(columns):
    rows = np.empty((len(columns[0]), len(columns)))
    for batch in numba.prange((len(rows) + BATCH - 1) // BATCH):
        for j in range(len(columns)):
            column = columns[j]
            for i in range(batch * BATCH, min((batch + 1) * BATCH, len(rows))):
                rows[i, j] = column[i]
    return rows


def main(version, path, gamma, lam):
    log = pd.read_csv(path, engine="pyarrow") if path.endswith(".csv") else pd.read_parquet(path)
    if version == "plain":
        log = log.sort_values(["episode", "time"])
    episode, time, done = (log.pop(name).to_numpy() for name in ("episode", "time", "done"))
    key = episode * (time.max() + 1) + time
    order = np.arange(len(key)) if (key[1:] > key[:-1]).all() else np.argsort(key)
    episode, done = episode[order], done[order]
    edges = np.append(np.searchsorted(episode, episode[:: len(episode) // 16]), len(episode))
    rows = by_rows(tuple(log[name].to_numpy() for name in log))
    Ab, G, H, C = (part.sum(axis=0) for part in sums(rows, order, episode, done, edges, gamma, lam))
    A = Ab[:, :-1] - gamma * C @ np.linalg.solve(G, H)
    print(json.dumps(np.linalg.solve(A, Ab[:, -1]).tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:3], *map(float, sys.argv[3:]))
