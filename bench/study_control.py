"""The scores of `lstd.lspi`'s policies, and what helps when it does not converge.

python bench/study_control.py [goals | brittle]
"""

import dataclasses
import functools
import sys

import gymnasium
import numpy as np

import harness
import lstd
from control_tasks import ACROBOT, CART_HIGH, CARTPOLE, CHAIN, MOUNTAIN_CAR, Task
from lstd.features import RBF, Polynomial

SEEDS = range(10)


@functools.cache
def mean_return(env_id: str, policy: lstd.control.Policy, seed: int, n_episodes: int) -> float:
    return lstd.score(gymnasium.make(env_id), policy, n_episodes=n_episodes, seed=seed).mean


def goals() -> str:
    states, chains = np.arange(20), [CHAIN.learn(CHAIN.sample(seed)) for seed in range(50)]
    # Walking to the nearer end is optimal, by symmetry.
    optimal = sum((result.policy(states) == (states >= 10)).all() for result in chains)
    converged = f"{sum(result.converged for result in chains)} of 50"
    rows = [[CHAIN.env_id, "optimal", f"optimal in {optimal} of 50", "", converged]]
    for task, goal in (CARTPOLE, 475), (MOUNTAIN_CAR, -130), (ACROBOT, -110):
        results = [task.learn(task.sample(seed)) for seed in SEEDS]
        scores = [mean_return(task.env_id, results[seed].policy, seed, 20) for seed in SEEDS]
        converged = f"{sum(result.converged for result in results)} of {len(SEEDS)}"
        rows.append([task.env_id, goal, f"{np.mean(scores):.0f}", f"{min(scores):.0f}", converged])
    return harness.table(["Task", "Goal", "Result", "Worst seed", "Converged"], rows)


def remedies(task: Task) -> list[str]:
    """The mean score of the last and of the returned iteration, without damping and with it."""
    cells = []
    for damping in 0.0, 0.5:
        results = [task.learn(task.sample(seed), damping=damping) for seed in SEEDS]
        last, kept = zip(*((r.history[-1].policy, r.policy) for r in results), strict=True)
        for policies in last, kept:
            scores = [mean_return(task.env_id, policies[seed], seed, 5) for seed in SEEDS]
            cells.append(f"{np.mean(scores):.0f}")
        cells.append(str(sum(result.converged for result in results)))
    return cells


def brittle() -> str:
    far = functools.partial(dataclasses.replace, gamma=0.99, ridge=0.001)
    box = -CART_HIGH, CART_HIGH
    tasks = {
        "CartPole, Fourier, ridge 1": far(CARTPOLE, ridge=1.0),
        "CartPole, Fourier": far(CARTPOLE),
        "CartPole, degree 2": far(CARTPOLE, features=Polynomial(*box, 2)),
        "CartPole, 3⁴ RBFs": far(CARTPOLE, features=RBF(*box, 3)),
        "Acrobot": far(ACROBOT),
    }
    header = ["Last", "Fewest changes", "Converged"]
    header = ["Task", *header, *(f"Damped: {name.lower()}" for name in header)]
    return harness.table(header, ([name, *remedies(task)] for name, task in tasks.items()))


if __name__ == "__main__":
    studies = {"goals": goals, "brittle": brittle}
    for name in sys.argv[1:] or studies:
        print(studies[name](), end="\n\n", flush=True)
