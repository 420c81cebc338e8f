"""One step inside a C++ simulator, against the textbook Eigen loop.

`python bench/embedded.py 8 64` times only those sizes, and `--build` only compiles.
"""

import argparse
import json
import math
import subprocess
import sysconfig
from collections.abc import Sequence
from pathlib import Path

import harness

SIZES = (4, 8, 16, 32, 64, 128, 256, 512)
LARGEST_FIXED = 64
GOAL = 2
SOURCE = Path(__file__).parent / "embedded"
BUILD = Path(__file__).parents[1] / "build" / "embedded"


def compiled_size(k: int) -> str:
    return str(k) if k <= LARGEST_FIXED else "Dynamic"


def build(sizes: Sequence[int]) -> None:
    programs = ";".join(dict.fromkeys(map(compiled_size, sizes)))
    settings = [
        "-DCMAKE_BUILD_TYPE=Release",
        f"-DCMAKE_PREFIX_PATH={sysconfig.get_path('purelib')}",  # pip's Eigen
        f"-DSIZES={programs}",
    ]
    for arguments in (["-G", "Ninja", "-S", SOURCE, "-B", BUILD, *settings], ["--build", BUILD]):
        done = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)


def row(k: int) -> list[object]:
    output = subprocess.check_output([BUILD / f"step_{compiled_size(k)}", str(k)], text=True)
    results = {result["name"]: result for result in map(json.loads, output.splitlines())}
    track, update = results.pop("track"), results.pop("update")
    textbook = min(results.values(), key=lambda result: result["mean"])
    pairs = [*zip(track["answers"], textbook["answers"], strict=True)]
    pairs.append((update["answers"][-1], textbook["answers"][-1]))
    if not all(math.isclose(ours, theirs, rel_tol=1e-6) for ours, theirs in pairs):
        raise RuntimeError(f"the answers differ at k = {k}: {pairs}")

    def times(result: dict[str, float]) -> str:
        return " / ".join(f"{result[figure]:,.0f}" for figure in ("mean", "p999", "worst"))

    speed_up = textbook["mean"] / track["mean"]
    verdict = "met" if speed_up >= GOAL else "missed"
    return [k, times(textbook), times(track), f"{speed_up:.1f}×", verdict, times(update)]


def report(sizes: Sequence[int] = SIZES) -> str:
    build(sizes)
    method = (
        "Nanoseconds for one step in C++ (predict, then learn), as mean / 99.9th percentile / "
        f"worst, from the first row on. lstd is `Estimator<k>` up to k = {LARGEST_FIXED} and "
        "`Estimator<>` above. The textbook loop is Sherman-Morrison in Eigen, with fixed or "
        "dynamic sizes, whichever is faster. Both are in one program, built with "
        "`-O3 -march=native`, on one thread. The percentile and the worst case take each step's "
        "least time in five identical runs, which leaves out the operating system's "
        "interruptions, and they include one reading of the clock. `update` learns without "
        "predicting, and sums its rows in blocks."
    )
    header = ["k", "textbook", "`track`", "speed-up", f"goal {GOAL}×", "`update`"]
    return f"{method}\n\n{harness.table(header, map(row, sizes))}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=SIZES, metavar="K")
    parser.add_argument("--build", action="store_true", help="compile, and time nothing")
    arguments = parser.parse_args()
    if arguments.build:
        build(arguments.sizes)
    else:
        print(report(arguments.sizes))
