"""Dense LSTD(λ) against the alternatives: tracking arrays, tracking row by row, and fitting.

Usage: python bench/streaming.py [K ...]
"""

import functools
import multiprocessing
import os
import sys

import harness  # isort: skip
import numpy as np
import threadpoolctl

import alternatives as other
import lstd

SIZES = [4, 8, 13, 16, 32, 47, 64, 101, 128, 257, 512, 2048]
METHODS = ["boyan", "mixed", "uncorrected"]


def new(k, method):
    return lstd.LSTD(k, gamma=other.GAMMA, lam=other.LAM, ridge=other.RIDGE, method=method)


def track_arrays(k):
    rows = other.gaussian_rows(int(np.clip(1e8 / k**2, 256, 5e4)), k)
    rivals = {"numba": lambda: other.numba_track(*rows)}
    # The slow rivals take part only at sizes where they come closest, to keep the run short.
    if 32 <= k <= 512:
        rivals["JAX"] = other.jax_tracker(rows)
    if k > 100:
        rivals["dger"] = lambda: other.stepping(other.dger_step, zip(*rows, strict=True), k)
    if k in (8, 128, 512):
        rivals["NumPy"] = lambda: other.stepping(other.numpy_step, zip(*rows, strict=True), k)
    return len(rows[1]), lambda method: new(k, method).track(*rows), rivals


def track_rows(k):
    x, reward, next_x = other.gaussian_rows(int(np.clip(4e7 / k**2, 128, 1e4)), k)
    rows = list(zip(x, reward.tolist(), next_x, strict=True))

    def ours(method):
        track = new(k, method).track
        return [track(x, reward, next_x) for x, reward, next_x in rows]

    rivals = {"numba": lambda: other.stepping(other.numba_step, rows, k)}
    if k > 100:
        rivals["dger"] = lambda: other.stepping(other.dger_step, rows, k)
    return len(rows), ours, rivals


@functools.cache
def blas_pools():
    return threadpoolctl.ThreadpoolController()


def fit_on_one_thread(rows):
    with blas_pools().limit(limits=1):
        return other.blocked_fit(*rows, 512)


def fit(k):
    rows = other.gaussian_rows(int(np.clip(4e6 / k, 16 * k, 2e5)), k)
    truncated = np.arange(len(rows[1])) == len(rows[1]) - 1  # so that the methods agree

    def ours(method):
        est = new(k, method)
        est.update(*rows, False, truncated)
        return est.weights

    blocks = [2048] if k > 512 else [512, 4096]
    rivals = {f"OpenBLAS/{b}": functools.partial(other.blocked_fit, *rows, b) for b in blocks}
    if 16 < k <= 128:  # where OpenBLAS's threads sometimes lose more than they gain
        rivals["one thread of OpenBLAS/512"] = functools.partial(fit_on_one_thread, rows)
    return len(rows[1]), ours, rivals


# The work, its operations a row in units of k², and its goal up to each k.
WORKS = {
    "`track` on arrays": (track_arrays, 8, {32: 3, np.inf: 2}),
    "`track`, one Python call a row": (track_rows, 8, {64: 2, np.inf: 1.5}),
    "`update` on arrays, then `weights`": (fit, 2, {16: 2, 64: 1.3, 128: 1.1, np.inf: 1}),
}


def peak_flops():
    """OpenBLAS's best rate on one core, times the cores."""
    left, right, out = np.ones((3, 1200, 1200))
    with threadpoolctl.threadpool_limits(1):
        times, _ = harness.race({"product": lambda: np.matmul(left, right, out=out)})
    return os.cpu_count() * 2 * 1200**3 / times["product"]


def measure(work, k):
    """Seconds a row: each method, one thread, and the fastest rival with its name."""
    n, ours, rivals = work(k)
    contenders = {method: functools.partial(ours, method) for method in METHODS} | rivals
    contenders["alone"] = harness.with_threads(1, contenders["boyan"])
    times, answers = harness.race(contenders, rounds=5, seconds=0.05)
    for name in rivals:
        # The rivals lose digits in the first k rows, where denominators come close to zero.
        gap = np.abs(np.asarray(answers[name]) - answers["boyan"])
        assert np.median(gap) < 1e-6 * np.abs(answers["boyan"]).max(), (name, k)
    best = min(rivals, key=times.get)
    return [times[name] / n for name in [*METHODS, "alone"]], times[best] / n, best


def plot(results, path):
    import matplotlib.pyplot as plt

    figure, panels = plt.subplots(1, 3, figsize=(11, 3.4), sharey=True, layout="constrained")
    for panel, (title, by_size) in zip(panels, results.items(), strict=True):
        for i, method in enumerate(METHODS):
            gains = [rival / ours[i] for ours, rival, _ in by_size.values()]
            panel.plot(list(by_size), gains, "o-", markersize=3, label=method)
        panel.axhline(1, color="grey", linewidth=1)
        panel.set(title=title.replace("`", ""), xlabel="features k", xscale="log", yscale="log")
        panel.set_yticks([1, 1.5, 2, 3, 5, 10], ["1", "1.5", "2", "3", "5", "10"])
        panel.set_xticks([4, 16, 64, 256, 2048], ["4", "16", "64", "256", "2048"])
        panel.minorticks_off()
    panels[0].set(ylabel="times the fastest alternative")
    panels[0].legend()
    figure.savefig(path, dpi=90)


def report(sizes=SIZES, image=None) -> str:
    peak = peak_flops()
    parts = [
        "One trajectory of Gaussian features, γ = 0.95, λ = 0.8, ridge 1, from a new estimator. "
        "The alternatives, in `bench/alternatives.py`, are Boyan's method with no input checks: a "
        "two-pass numba loop with fastmath, a BLAS `dger` loop, a JAX scan, a NumPy loop, and for "
        "fitting a numba trace with OpenBLAS products (the block size follows the slash). Their "
        "answers are checked against ours. Mixed and Uncorrected race the same alternatives. The "
        f"peak is {peak / 1e9:.0f} GFLOP/s, OpenBLAS's best on one core times the cores; a row "
        "counts as 8k² operations when tracked and 2k² when fitted. The numba loops are "
        "sequential, while lstd splits a long call among the cores. The column for one thread has "
        "Boyan's method limited to one, against the same unlimited alternative."
    ]
    results = {}
    for title, (work, operations, goals) in WORKS.items():
        # In a new process: after the other work, OpenBLAS's threads fitted at half their speed.
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            measured = pool.map(functools.partial(measure, work), sizes)
        results[title] = dict(zip(sizes, measured, strict=True))
        lines = []
        for k, (ours, rival, name) in results[title].items():
            goal = next(goal for limit, goal in goals.items() if k <= limit)
            times = harness.nanoseconds(ours[0], 1), f"{harness.nanoseconds(rival, 1)} ({name})"
            gains = [harness.verdict(rival / time, goal) for time in ours[:-1]]
            share = operations * k**2 / ours[0] / peak
            lines.append(
                [k, *times, f"{goal}×", *gains, f"{rival / ours[-1]:.2f}×", f"{share:.0%}"]
            )
        header = ["k", "ns a row", "fastest alternative", "goal", *METHODS, "one thread", "of peak"]
        parts += [f"### {title}", harness.table(header, lines)]
    if image:
        plot(results, image)
        parts.insert(1, f"![Speed against the fastest alternative](img/{image.name})")
    return "\n\n".join(parts)


if __name__ == "__main__":
    print(report([int(k) for k in sys.argv[1:]] or SIZES))
