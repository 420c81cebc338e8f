"""The value of random play on FrozenLake, with intervals, beside the exact values."""

import gymnasium
import numpy as np

import lstd

GAMMA = 0.95

env = gymnasium.make("FrozenLake-v1")
data = lstd.collect(env, n_steps=50_000, seed=0)
fit = lstd.evaluate(data, lstd.features.OneHot(16), gamma=GAMMA)
print(fit)

# The environment publishes its transition table, so the Bellman equation can be solved exactly.
moves, rewards = np.zeros((16, 16)), np.zeros(16)
for state, actions in env.unwrapped.P.items():
    for outcomes in actions.values():
        for chance, next_state, reward, terminated in outcomes:
            rewards[state] += chance / len(actions) * reward
            moves[state, next_state] += chance / len(actions) * (not terminated)
exact = np.linalg.solve(np.eye(16) - GAMMA * moves, rewards)

# No step starts in a hole or at the goal, so their intervals are infinite.
states = np.unique(data.obs)
low, high = fit.interval(states)
inside = (low <= exact[states]) & (exact[states] <= high)
print(f"\n{inside.sum()} of {len(states)} intervals hold the exact value")
print(f"largest error: {abs(fit.weights - exact).max():.4f}")

ax = fit.plot()
ax.plot(states, exact[states], "x", label="exact", zorder=3)
ax.legend()
ax.set_title("Random play on FrozenLake")
ax.figure.savefig("frozen_lake.png")
