"""Many predictions at once: the discounted future of 12 sensors, whose behaviour drifts.

The sensors share one estimator, and so one matrix. Forgetting lets it follow the drift.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import lstd

GAMMA, STEPS, SENSORS = 0.9, 20_000, 12

# A wheel turns unevenly. Each sensor peaks at its own angle, and those angles slowly slip.
rng = np.random.default_rng(0)
angle = rng.normal(0.1, 0.02, STEPS + 1).cumsum() % (2 * np.pi)
peaks = rng.uniform(0, 2 * np.pi, SENSORS) + np.outer(
    np.arange(STEPS), rng.normal(0, 2e-4, SENSORS)
)
readings = np.exp(2 * np.cos(angle[1:, None] - peaks)) + rng.normal(0, 0.5, (STEPS, SENSORS))
future = lfilter([1], [1, -GAMMA], readings[::-1], axis=0)[::-1]

tiles = lstd.features.Tiles(0, 2 * np.pi, tiles=12, tilings=4)
scored, shown = slice(STEPS // 2, -100), slice(-400, -100)
steps = np.arange(STEPS)[shown]
_, ax = plt.subplots(figsize=(8, 4), layout="constrained")
ax.plot(steps, future[shown, 0], color="black", label="what came")
for forgetting in 1.0, 0.998:
    estimator = lstd.LSTD(tiles, gamma=GAMMA, lam=0.9, n_outputs=SENSORS, forgetting=forgetting)
    predictions = estimator.track(angle[:-1], readings, angle[1:])
    error = np.sqrt(np.mean((predictions - future)[scored] ** 2))
    print(f"forgetting {forgetting}: root mean square error {error:.2f}")
    ax.plot(steps, predictions[shown, 0], label=f"predicted, forgetting {forgetting}")

ax.set(xlabel="step", ylabel="discounted future of sensor 0")
ax.figure.legend(loc="outside upper center", ncols=3)
ax.figure.savefig("drifting_signal.png")
