"""`lstd fit` on large and small logs, against pandas scripts.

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

EPISODE_ROWS, GAMMA, LAM = 20, 0.95, 0.8
FEATURES = [f"f{i}" for i in range(20)]
BENCH = pathlib.Path(__file__).parent
SCRIPTS = {
    "plain": (BENCH / "logs_baseline.py", "plain"),
    "tuned": (BENCH / "logs_baseline.py", "tuned"),
    "NumPy": (BENCH / "logs_small_baseline.py",),
}
# The format, the rows, the scripts to race, and the speed-up that is the goal.
LOGS = [
    ("Parquet", 10_000_000, ["plain", "tuned"], 2),
    ("CSV", 1_000_000, ["tuned"], 1),
    ("CSV", 100, ["NumPy"], 1),
]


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
        f"duckdb.sql(sys.argv[1]).write_{path.suffix[1:]}(sys.argv[2])"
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


def speed(form, n_rows, scripts, goal):
    """A row of the table for each script."""
    with tempfile.TemporaryDirectory() as folder:
        write_log(log := pathlib.Path(folder, f"log.{form.lower()}"), n_rows)
        theirs = {name: functools.partial(run, *SCRIPTS[name], log, GAMMA, LAM) for name in scripts}
        seconds, answers = harness.race({"lstd": functools.partial(fit, log), **theirs})
    for name in scripts:
        np.testing.assert_allclose(answers["lstd"][0], answers[name][0], rtol=1e-6, atol=1e-9)
        ours, other = (
            f"{seconds[who]:.2f} s, {answers[who][1]:,.0f} MiB" for who in ("lstd", name)
        )
        result = harness.verdict(seconds[name] / seconds["lstd"], goal)
        yield f"{n_rows:,} rows of {form}", ours, name, other, f"{goal}×", result


def report() -> str:
    header = "log", "`lstd fit`", "script", "its time and peak memory", "goal", "speed-up"
    return (
        f"Logs with 20 features, sorted by time, at λ = {LAM}; whole processes are timed, so the "
        "last line is start-up. The scripts give the same weights, with no intervals and no "
        "checks. The plain one is pandas with `sort_values`, then parallel numba, compiled "
        "beforehand, and BLAS. The tuned one sorts a packed key instead, leaves the rows in place, "
        "and reads CSV with Arrow's threads. The NumPy one imports only that and pandas. The goal "
        "for the memory of `lstd fit` is under 1,024 MiB.\n\n"
    ) + harness.table(header, [row for log in LOGS for row in speed(*log)])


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
