"""`lstd fit` on a large Parquet log, against a pandas-and-numba script.

`python bench/logs.py 1e7 1e8` shows growth with the rows. That takes minutes and 40 GB of disk.
"""

import harness  # isort: skip

import functools
import json
import os
import pathlib
import subprocess
import sys
import tempfile

import numpy as np

N_ROWS, EPISODE_ROWS, GAMMA, LAM = 10_000_000, 20, 0.95, 0.8
FEATURES = [f"f{i}" for i in range(20)]
BASELINE = pathlib.Path(__file__).with_name("logs_baseline.py")


def write_log(path, n_rows):
    """Sorted by time, as logs are written. Half of the episodes terminate, and half are cut."""
    n = n_rows // EPISODE_ROWS
    features = ", ".join(
        f"hash(32 * i + {j}) / 2 ** 64 AS {name}" for j, name in enumerate(FEATURES)
    )
    query = (
        f"SELECT i % {n} * 7919 % {n} AS episode, i // {n} AS time, "
        f"time = {EPISODE_ROWS - 1} AND episode % 2 = 0 AS done, "
        f"(hash(32 * i) / 2 ** 64 + hash(32 * i + 31) / 2 ** 64) AS reward, {features} "
        f"FROM range({n_rows}) t(i)"
    )
    # In another process, since children start with this one's peak memory as their own.
    script = (
        "import duckdb, sys; duckdb.execute('SET enable_progress_bar = false'); "
        "duckdb.sql(sys.argv[1]).write_parquet(sys.argv[2])"
    )
    subprocess.run([sys.executable, "-c", script, query, path], check=True)


def run(*arguments):
    """The JSON that a fresh Python process prints, and its peak memory in MiB."""
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as child:
        printed = child.stdout.read()
        _, _, usage = os.wait4(child.pid, 0)
    return json.loads(printed), usage.ru_maxrss / 1024


def fit(path):
    columns = "--reward", "reward", "--episode", "episode", "--time", "time", "--terminated", "done"
    settings = "--features", ",".join(FEATURES), "--gamma", GAMMA, "--lam", LAM, "--json"
    result, memory = run("-m", "lstd", "fit", path, *columns, *settings)
    return [weight["value"] for weight in result["weights"].values()], memory


def speed(log):
    contenders = {
        f"{version} script": functools.partial(run, BASELINE, version, log, GAMMA, LAM)
        for version in ("plain", "tuned")
    }
    seconds, answers = harness.race({"`lstd fit`": functools.partial(fit, log), **contenders})
    ours, (weights, memory) = seconds["`lstd fit`"], answers["`lstd fit`"]
    rows = [("`lstd fit`", f"{ours:.2f}", f"{memory:,.0f}", "under 1,024 MiB", "")]
    for name in contenders:
        np.testing.assert_allclose(weights, answers[name][0], rtol=1e-6, atol=1e-9)
        ratio = f"{seconds[name] / ours:.1f}×"
        rows.append((name, f"{seconds[name]:.2f}", f"{answers[name][1]:,.0f}", "2×", ratio))
    return harness.table([f"{N_ROWS:,} rows", "seconds", "peak MiB", "goal", "result"], rows)


def report() -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_log(log := pathlib.Path(folder, "log.parquet"), N_ROWS)
        return (
            f"A Parquet log with 20 features, sorted by time, at λ = {LAM}; whole processes are "
            "timed. The scripts (pandas, then parallel numba and BLAS, compiled beforehand) give "
            "the same weights, with no intervals and no checks. The plain one sorts with "
            "`sort_values`; the tuned one sorts a packed key and leaves the rows in place.\n\n"
            + speed(log)
        )


def growth(sizes):
    rows = []
    for n_rows in sizes:
        with tempfile.TemporaryDirectory() as folder:
            write_log(log := pathlib.Path(folder, "log.parquet"), n_rows)
            seconds, answers = harness.race({"fit": functools.partial(fit, log)}, rounds=2)
        rows.append((f"{n_rows:,}", f"{seconds['fit']:.2f}", f"{answers['fit'][1]:,.0f}"))
    return harness.table(["rows", "seconds", "peak MiB"], rows)


if __name__ == "__main__":
    print(growth([int(float(size)) for size in sys.argv[1:]]) if sys.argv[1:] else report())
