"""Count the switches that the default policy reports on streams that have none."""

import argparse
from collections.abc import Callable

import numpy as np
from harness import print_header, print_row

from streamrep import Agent
from streamrep.adapters.synthetic import random_basis

DIM, CANDIDATES, ROUNDS = 20, 20, 100_000

#: The reward, given an expected value between -1 and 1.
Reward = Callable[[np.random.Generator, float], float]
REWARDS: dict[str, Reward] = {
    "Gaussian noise": lambda rng, value: value + 0.3 * rng.standard_normal(),
    "Student-t noise, 4 d.f.": lambda rng, value: value + 0.3 * rng.standard_t(4),
    "Clicks, base rate 20%": lambda rng, value: float(rng.random() < 0.2 * (1 + value)),
    "Clicks, base rate 2%": lambda rng, value: float(rng.random() < 0.02 * (1 + value)),
    "Clicks, base rate 0.4%": lambda rng, value: float(rng.random() < 0.004 * (1 + value)),
}


def alarms(reward: Reward, visit: int, seed: int) -> tuple[int, int]:
    """Task and representation switches, when each user stays for `visit` rounds and never changes."""
    rng, agent = np.random.default_rng(seed), Agent(DIM, seed)
    basis, items = random_basis(rng, DIM, 3), rng.standard_normal((1_000 + CANDIDATES, DIM))
    items /= np.linalg.norm(items, axis=1, keepdims=True)
    for _ in range(ROUNDS // visit):
        weights = rng.standard_normal(3)
        values = items @ basis @ weights / np.linalg.norm(weights)
        for start in rng.integers(1_000, size=visit).tolist():
            decision = agent.choose(items[start : start + CANDIDATES])
            agent.observe(decision.id, reward(rng, values[start + decision.index]))
        agent.end_task()
    return agent.stats.task_switches, agent.stats.representation_switches


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = range(parser.parse_args().seeds)
    print_header(
        f"Rewards, {ROUNDS * len(seeds):,} rounds",
        "One task: task switches",
        "Visits of 30 rounds: task switches",
        "Visits of 30 rounds: representation switches",
    )
    for name, reward in REWARDS.items():
        single, short = (np.sum([alarms(reward, n, seed) for seed in seeds], axis=0) for n in (ROUNDS, 30))
        print_row([name, single[0], *short])


if __name__ == "__main__":
    main()
