"""What each option and form of input costs, against the plain case."""

import os
import subprocess
import sys
import timeit
from functools import partial

import harness  # isort: skip
import numpy as np
from scipy.sparse import csr_array

import lstd
from lstd import _native
from lstd.features import RBF, Custom, Fourier, Tiles

RNG = np.random.default_rng(0)


def rows_of(states):
    return states[:-1], RNG.standard_normal(len(states) - 1), states[1:].copy()


def gaussian(n, k):
    return rows_of(RNG.standard_normal((n + 1, k)))


def run(call, k, rows, extras=None, **settings):
    def work():
        est = lstd.LSTD(k, **{"gamma": 0.95, "lam": 0.8} | settings)
        getattr(est, call)(*rows, **extras or {})
        return est.weights

    return work


def row_by_row(est, rows):
    listed = list(zip(*rows, strict=True))
    return lambda: [est.track(x, reward, next_x) for x, reward, next_x in listed]


def comparisons():
    """(what, against what, its goal as a ratio of times, both as functions)"""
    walk = np.abs((np.cumsum(RNG.normal(0, 0.1, (2001, 2)), axis=0) + 1) % 2 - 1)
    cold = {
        "dense": RNG.standard_normal((2001, 128)),
        "tile": Tiles([0, 0], [1, 1], 6, 8).transform(walk).toarray(),
        "radial": RBF([0, 0], [1, 1], 10).transform(walk),
    }
    for name, states in cold.items():
        k, rows = states.shape[1], rows_of(states)
        pair = run("track", k, rows), run("track", k, rows, ridge=1.0)
        yield f"cold `track`, {k} {name} features, default ridge", "ridge 1", 3, *pair

    x, _, next_x = rows = gaussian(20_000, 128)
    many = x, RNG.standard_normal((20_000, 64)), next_x
    for call in "update", "track":
        pair = run(call, 128, many, n_outputs=64), run(call, 128, rows)
        yield f"`{call}`, k = 128, 64 outputs", "one output", 2, *pair

    for k in 8, 32, 128:
        n = 2**22 // (k + 32)
        states, rows = RNG.standard_normal((n + 256, k)), gaussian(n, k)
        mixed = states[:-256], rows[1], states[256:].copy()
        plain = run("update", k, rows)
        streams = run("update", k, mixed, {"stream": np.arange(n) % 256})
        yield f"`update`, k = {k}, 256 streams", "one stream", 1.5, streams, plain

    for k in 7, 45, 200:
        n = 2**22 // (k + 32)
        x, reward, next_x = rows = gaussian(n, k)
        silent = x * (np.arange(n) % 5000 < 10)[:, None]
        variants = {
            "float32": [[part.astype(np.float32) for part in rows]],
            "column-major": [[np.asfortranarray(part) for part in rows]],
            "every other column": [[np.repeat(part, 2, -1)[..., ::2] for part in rows]],
            "two-step episodes": [(*rows, np.arange(n) % 2 == 1)],
            "long silences": [(silent, reward, np.roll(silent, -1, axis=0))],
            "`gamma=` and `rho=`": [rows, {"gamma": np.full(n, 0.95), "rho": RNG.uniform(0, 2, n)}],
        }
        plain = run("update", k, rows)
        for name, variant in variants.items():
            yield (
                f"`update`, k = {k}, {name}",
                "plain float64",
                2,
                run("update", k, *variant),
                plain,
            )
        forgetful = run("update", k, rows, forgetting=0.999)
        yield f"`update`, k = {k}, forgetting 0.999", "none", 2, forgetful, plain

        est = lstd.LSTD(k, gamma=0.95)
        est.update(*rows)
        for name, states in ("", x), (", column-major", np.asfortranarray(x)):
            pair = partial(est.predict, states), partial(np.matmul, states, est.weights)
            yield f"`predict`, k = {k}{name}", "`X @ w`", 1.1, *pair

        few = [part[:2000] for part in rows]
        plain = row_by_row(lstd.LSTD(k, gamma=0.95, lam=0.8), few)
        for name, convert in ("lists", np.ndarray.tolist), ("float32", np.float32):
            variant = row_by_row(lstd.LSTD(k, gamma=0.95, lam=0.8), map(convert, few))
            yield f"`track` row by row, k = {k}, {name}", "float64 arrays", 2, variant, plain

    for k in 64, 1024:
        large = run("update", k, gaussian(2**24 // k, k))
        pair = harness.with_threads(2, large), harness.with_threads(1, large)
        yield f"`update`, k = {k}, two threads", "one thread", 1 / 1.6, *pair


def map_overhead(features):
    """Nanoseconds that a map adds to a one-row `track`, over ready-made features."""
    obs = RNG.random((2001, 2))
    raw, ready = rows_of(obs), rows_of(csr_array(features.transform(obs)).toarray())
    contenders = {
        "raw": row_by_row(lstd.LSTD(features, gamma=0.95, lam=0.8), raw),
        "ready": row_by_row(lstd.LSTD(features.n_features, gamma=0.95, lam=0.8), ready),
    }
    times, _ = harness.race(contenders)
    return 1e9 * (times["raw"] - times["ready"]) / 2000


def neighbour_slowdown():
    """The time of an OpenBLAS product straight after a threaded fit, over its time alone."""
    square, fit = np.ones((600, 600)), run("update", 64, gaussian(20_000, 64))

    def product_after(work):
        work()
        return timeit.timeit(lambda: square @ square, number=1)

    pairs = [(product_after(fit), product_after(lambda: None)) for _ in range(60)]
    after, alone = np.median(pairs, axis=0)
    return after / alone


def in_new_process(code, **environment):
    command = [sys.executable, "-c", "import time, numpy as np\n" + code]
    return float(subprocess.check_output(command, env=os.environ | environment))


IMPORT = "t = time.perf_counter(); import lstd; lstd.LSTD; print(time.perf_counter() - t)"
PER_ROW = """import lstd, timeit
s = np.random.default_rng(0).standard_normal((20001, {k}))
learn = lambda: lstd.LSTD({k}, gamma=0.95, lam=0.8).{call}(s[:-1], s[1:, 0], s[1:])
time.sleep(0.5)  # while the threads that OpenBLAS starts with still spin
print(min(timeit.repeat(learn, number=1, repeat=7)))"""
GROWTH = """import lstd, resource
s, est = np.random.default_rng(0).standard_normal((100001, 8)), lstd.LSTD(8, gamma=0.95, lam=0.8)
peaks = []
for _ in range(100):
    est.update(s[:-1], s[1:, 0], s[1:])
    peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
print(peaks[-1] - peaks[9])"""


def report() -> str:
    lines = []
    for label, base, goal, variant, plain in comparisons():
        times, _ = harness.race({"variant": variant, "plain": plain}, rounds=3, seconds=0.04)
        ratio = harness.verdict(times["variant"] / times["plain"], goal, at_most=True)
        lines.append([label, base, f"{goal:.3g}×", ratio])
    box = [0, 0], [1, 1]
    maps = {
        "64 tiles": Tiles(*box, 3, 4),
        "16 Fourier features": Fourier(*box, 3),
        "16 radial ones": RBF(*box, 4),
        "a `Custom` NumPy function": Custom(np.square, 2, 2),
    }
    overheads = (f"{map_overhead(features):,.0f} ns for {name}" for name, features in maps.items())
    by_set = [
        [f"`{call}`, k = {k}"]
        + [
            harness.nanoseconds(
                in_new_process(PER_ROW.format(call=call, k=k), LSTD_SIMD=name), 20_000
            )
            for name in _native.SUPPORTED
        ]
        for call in ("track", "update")
        for k in (11, 47, 150)
    ]
    facts = [
        f"A map adds to a one-row `track`: {', '.join(overheads)} (goal for tiles: under 1,000).",
        f"An OpenBLAS product takes {neighbour_slowdown():.2f}× its usual time straight after a "
        "threaded `update`.",
        f"Importing `lstd.LSTD` adds {1e3 * min(in_new_process(IMPORT) for _ in range(5)):.0f} ms "
        "to importing NumPy (goal: under 50).",
        f"Peak memory grows by {in_new_process(GROWTH):.0f} KiB from row 1e6 to row 1e7.",
    ]
    return (
        "Each line is a time over that of a plain case, so less is better.\n\n"
        + harness.table(["case", "against", "goal: at most", "reached"], lines)
        + "\n\n"
        + "\n".join(f"- {fact}" for fact in facts)
        + "\n\nNanoseconds a row under each instruction set:\n\n"
        + harness.table(["work", *_native.SUPPORTED], by_set)
    )


if __name__ == "__main__":
    print(report())
