"""Kernel LSTD on Pendulum: scikit-learn's Nystroem transformer serves as the feature map."""

import gymnasium
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import lstd

GAMMA = 0.9

env = gymnasium.make("Pendulum-v1", max_episode_steps=50)


def brake(obs):
    return np.clip(-0.2 * obs[2:], -2, 2)


data = lstd.collect(env, brake, n_steps=20_000, seed=0)
kernel = make_pipeline(StandardScaler(), Nystroem(gamma=1.0, n_components=100, random_state=0))
kernel.fit(data.obs.astype(float))
fit = lstd.evaluate(data, kernel, gamma=GAMMA, ridge="auto")
print(fit)

# The dynamics are deterministic, so one long episode gives its start's exact value. The intervals
# cover the limited data only: what they miss here is the error of having just 100 features.
env = gymnasium.make("Pendulum-v1")
print("\n   exact   kernel LSTD   95% interval")
for seed in range(1, 6):
    episode = lstd.collect(env, brake, n_steps=200, seed=seed)
    exact, start = episode.reward @ GAMMA ** np.arange(200), episode.obs[0]
    low, high = fit.interval(start)
    print(f"{exact:8.2f} {fit.predict(start):13.2f}   {low:.2f} to {high:.2f}")

# The transformer is not in the file, so it is given again.
fit.save("kernel_lstd.npz")
restored = lstd.load("kernel_lstd.npz", features=kernel)
print(f"\nrestored: {restored.predict(start):.2f}")
