"""MountainCar's cost-to-go, in steps, under a policy that pushes the way the car is moving."""

import gymnasium

import lstd

env = gymnasium.make("MountainCar-v0")
space = env.observation_space


class StartAnywhere(gymnasium.Wrapper):
    """Spreads the starts along the track. They are usually all in the valley."""

    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed, options={"low": -1.2, "high": 0.45})


costs = gymnasium.wrappers.TransformReward(StartAnywhere(env), lambda reward: -reward)
data = lstd.collect(costs, lambda obs: 2 if obs[1] > 0 else 0, n_steps=50_000, seed=0)
tiles = lstd.features.Tiles(space.low, space.high, tiles=8, tilings=8)
fit = lstd.evaluate(data, tiles, gamma=1.0, lam=0.9)
print(fit)

valley = [-0.5, 0.0]
low, high = fit.interval(valley)
print(f"\nFrom rest in the valley: {fit.predict(valley):.1f} steps ({low:.1f} to {high:.1f})")

ax = fit.plot()
ax.set(xlabel="position", ylabel="velocity", title="Steps to the goal, where the data say")
ax.figure.savefig("mountain_car.png")
