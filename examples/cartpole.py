"""Learn to balance CartPole from random play, and plot the result."""

import gymnasium
import matplotlib.pyplot as plt
import numpy as np

import lstd

env = gymnasium.make("CartPole-v1")
data = lstd.collect(env, n_steps=20_000, seed=0)
high = np.array([2.4, 3.0, 0.21, 3.5])  # the velocities have no bounds of their own
result = lstd.lspi(data, lstd.features.Fourier(-high, high, 1), n_actions=2, gamma=0.95)
print(result, lstd.score(env, result.policy, n_episodes=10), sep="\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
returns = [lstd.score(env, step.policy, n_episodes=4).mean for step in result.history]
left.plot([len(data) / data.terminated.sum(), *returns], "o-")
left.set_xticks(range(len(returns) + 1), ["random play", *range(1, len(returns) + 1)])
left.set(xlabel="iteration", ylabel="steps balanced, of 500", ylim=(0, 520), title="Mean return")

angle, spin = np.meshgrid(np.linspace(-0.2, 0.2, 80), np.linspace(-2, 2, 80))
at_rest = np.zeros(angle.size)
q = result.q(np.column_stack([at_rest, at_rest, angle.ravel(), spin.ravel()]))
advantage = (q[:, 1] - q[:, 0]).reshape(angle.shape)
limit = abs(advantage).max()
image = right.pcolormesh(angle, spin, advantage, cmap="RdBu", vmin=-limit, vmax=limit)
right.contour(angle, spin, advantage, [0], colors="black")
right.set(xlabel="pole angle, rad", ylabel="angular velocity, rad/s")
right.set_title("The policy, with the cart at rest in the middle")
figure.colorbar(image, label="Q(push right) − Q(push left)")
figure.savefig("cartpole.png")
