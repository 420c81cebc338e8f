"""Inside policy iteration, are Mixed and Uncorrected LSTD(λ) more reliable than Boyan's?

Osogami (2020) leaves this open. Here each policy of a continuing random decision process is
evaluated from one short run that never ends, and then improved. Values are computed exactly, and
the three methods see the same processes and the same random numbers.
"""

import argparse
import bisect
import itertools

import numpy as np

import lstd
from lstd import mrp

STATES, ACTIONS, BRANCHING, NOISE, GAMMA = 10, 2, 3, 0.1, 0.99  # the paper's small process
RUN, ROUNDS, EXPLORATION = 100, 8, 0.2
METHODS = "boyan", "mixed", "uncorrected"
SETTINGS = list(itertools.product([0.0, 0.5, 0.9, 1.0], [2**-8, 1.0]))  # λ and ridge
FEATURES = {"tabular": np.eye(STATES), "binary": mrp.binary_features(STATES)}
GOOD = 0.8  # of the way from acting at random to acting optimally


class DecisionProcess:
    """One random reward process for each action."""

    def __init__(self, rng):
        parts = [mrp.random(STATES, BRANCHING, seed=rng) for _ in range(ACTIONS)]
        self.moves = np.stack([part.transitions for part in parts], axis=1)
        self.rewards = np.stack([part.expected_rewards for part in parts], axis=1)
        self.thresholds = self.moves.cumsum(axis=2)[..., :-1].tolist()
        q = self.rewards
        for _ in range(2000):
            q = self.rewards + GAMMA * self.moves @ q.max(axis=1)
        self.best = q.max(axis=1).mean()
        self.chance = self.value(np.full((STATES, ACTIONS), 1 / ACTIONS))

    def value(self, probabilities):
        moves = np.einsum("sa,sat->st", probabilities, self.moves)
        return mrp.MRP(moves, (probabilities * self.rewards).sum(axis=1)).values(GAMMA).mean()

    def is_good(self, policy):
        gain = self.value(np.eye(ACTIONS)[policy]) - self.chance
        return gain >= GOOD * (self.best - self.chance)

    def run(self, policy, rng):
        """States and actions, RUN + 1 of each, and the RUN rewards between them."""
        states, actions = [int(rng.integers(STATES))], []
        for explore, other, move in rng.random((RUN + 1, 3)).tolist():
            state = states[-1]
            actions.append(int(other * ACTIONS) if explore < EXPLORATION else policy[state])
            states.append(bisect.bisect(self.thresholds[state][actions[-1]], move))
        states, actions = np.array(states[:-1]), np.array(actions)
        return states, actions, self.rewards[states, actions][:-1] + rng.normal(0, NOISE, RUN)


def greedy_values(table, policy, states, actions, rewards, **settings):
    """Q of the policy itself. Exploring cuts the trace, so only the run's last stretch is open."""
    data = lstd.Transitions(states[:-1], rewards, states[1:], action=actions[:-1])
    fit = lstd.lstdq(data, table.__getitem__, policy.take, n_actions=ACTIONS, **settings)
    return table @ fit.weights.T


def exploring_values(table, policy, states, actions, rewards, **settings):
    """Q of the policy with its exploration. The run is one unbroken trajectory, as in the paper."""
    x = np.kron(np.eye(ACTIONS), table)[actions * STATES + states]
    estimator = lstd.LSTD(x.shape[1], **settings)
    estimator.update(x[:-1], rewards, x[1:])
    return table @ estimator.weights.reshape(ACTIONS, -1).T


def ends_well(process, evaluate, table, seed, **settings):
    rng = np.random.default_rng(seed)
    policy = rng.integers(ACTIONS, size=STATES)
    for _ in range(ROUNDS):
        q = evaluate(table, policy, *process.run(policy, rng), gamma=GAMMA, **settings)
        policy = q.argmax(axis=1)
    return process.is_good(policy)


def print_table(good):
    """`good` has axes (process, setting, method). Differences are paired, ± a standard error."""
    print("| λ | ridge | Boyan | Mixed − Boyan | Uncorrected − Boyan |\n|---|---|---|---|---|")
    labels = [f"{lam:g} | {ridge:.2g}" for lam, ridge in SETTINGS]
    for label, runs in zip(
        [*labels, "all | all"], [*good.swapaxes(0, 1), good.mean(1)], strict=True
    ):
        gains = 100 * (runs[:, 1:] - runs[:, :1]).T
        cells = [
            f"{gain.mean():+.1f} ± {gain.std(ddof=1) / len(gain) ** 0.5:.1f}" for gain in gains
        ]
        print(f"| {label} | {100 * runs[:, 0].mean():.1f} | {' | '.join(cells)} |")


def main():
    targets = {"greedy": greedy_values, "exploring": exploring_values}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=20, help="about 500 give a clear answer")
    parser.add_argument("--features", choices=FEATURES, default="tabular")
    parser.add_argument("--target", choices=targets, default="greedy", help="which Q to estimate")
    args = parser.parse_args()
    if args.processes < 2:
        parser.error("--processes must be at least 2")

    good = np.empty((args.processes, len(SETTINGS), len(METHODS)))
    for seed in range(args.processes):
        process = DecisionProcess(np.random.default_rng([seed, 1]))
        trial = process, targets[args.target], FEATURES[args.features], [seed, 2]
        for row, (lam, ridge) in zip(good[seed], SETTINGS, strict=True):
            row[:] = [ends_well(*trial, lam=lam, ridge=ridge, method=name) for name in METHODS]
    print(f"Percent of {args.processes} processes with a good policy after {ROUNDS} rounds\n")
    print_table(good)


if __name__ == "__main__":
    main()
