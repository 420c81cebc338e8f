"""`lstd fit` on a large Parquet log, against a pandas-and-numba script.

With `--large`, the growth is measured from 1e7 rows to 1e8, which takes minutes and 45 GB of disk.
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


def report(other_rows: int = N_ROWS // 10) -> str:
    with tempfile.TemporaryDirectory() as folder:
        log, other = pathlib.Path(folder, "log.parquet"), pathlib.Path(folder, "other.parquet")
        write_log(log, N_ROWS)
        write_log(other, other_rows)
        seconds, answers = harness.race(
            {
                "script": functools.partial(run, BASELINE, log, GAMMA, LAM),
                N_ROWS: functools.partial(fit, log),
                other_rows: functools.partial(fit, other),
            }
        )
    np.testing.assert_allclose(answers[N_ROWS][0], answers["script"][0], rtol=1e-6, atol=1e-9)
    few, many = sorted([N_ROWS, other_rows])

    def row(label, key, goal="", result=""):
        return label, f"{seconds[key]:.2f}", f"{answers[key][1]:,.0f}", goal, result

    speed, growth = seconds["script"] / seconds[N_ROWS], seconds[many] / seconds[few]
    rows = [
        row(f"script, {N_ROWS:,} rows", "script"),
        row(f"`lstd fit`, {N_ROWS:,} rows", N_ROWS, "2× the script, under 1 GiB", f"{speed:.1f}×"),
        row(
            f"`lstd fit`, {other_rows:,} rows",
            other_rows,
            "10× the rows in about 10× the time",
            f"{growth:.1f}× the time",
        ),
    ]
    return (
        f"A Parquet log with 20 features, sorted by time, at λ = {LAM}; whole processes are timed. "
        "The script (pandas, then parallel numba and BLAS, compiled beforehand) gives the same "
        "weights, but no intervals and no checks.\n\n"
        + harness.table(["", "seconds", "peak MiB", "goal", "result"], rows)
    )


if __name__ == "__main__":
    print(report(10 * N_ROWS) if "--large" in sys.argv else report())
