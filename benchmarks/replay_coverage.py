"""How often a bandit replay's 95% intervals cover the truth: python benchmarks/replay_coverage.py [SEEDS]

Each log has 3,000 rows of 150 users and 8 items, shown with chances from 0.04 to 0.3. A policy's true value
is the mean, over the rows, of the expected reward of what it would have chosen there.
"""

import sys
from collections.abc import Callable

import numpy as np
from harness import note, print_header, print_row

from streamrep import Agent
from streamrep.evaluation.contenders import Learning, Uniform
from streamrep.evaluation.offpolicy import Rows, replay_bandit
from streamrep.policies.selection import distribution

ROWS, USERS, DIM = 3_000, 150, 5
CHANCES = np.array([0.3, 0.2, 0.15, 0.1, 0.1, 0.06, 0.05, 0.04])
#: From a user's liking for an item to the expected reward, and whether rewards are clicks.
REWARDS: dict[str, tuple[Callable[[np.ndarray], np.ndarray], bool]] = {
    "Gaussian": (lambda liking: liking, False),
    "Clicks, 30%": (lambda liking: 1 / (1 + np.exp(1 - liking)), True),
    "Clicks, 2%": (lambda liking: 1 / (1 + np.exp(4.3 - liking)), True),
}


class Watched(Learning):
    """The default policy, with a record of what its choices are truly worth."""

    def __init__(self, seed: int, means: np.ndarray) -> None:
        super().__init__(Agent(DIM, seed))
        self.means, self.worth = means, []

    def scores(self, task, candidates, items):
        scores = super().scores(task, candidates, items)
        self.worth.append(distribution(scores, 0.0) @ self.means[task])
        return scores


def covered(seed: int, link: Callable[[np.ndarray], np.ndarray], clicks: bool) -> list[list[bool]]:
    rng, items = np.random.default_rng([seed, 7]), np.arange(len(CHANCES))
    features = rng.standard_normal((len(items), DIM)) / np.sqrt(DIM)
    means = link(rng.standard_normal((USERS, 2)) @ rng.standard_normal((2, DIM)) @ features.T / np.sqrt(2))
    users, shown = np.arange(ROWS) * USERS // ROWS, rng.choice(items, ROWS, p=CHANCES)
    rewards = 1.0 * (rng.random(ROWS) < means[users, shown]) if clicks else rng.normal(means[users, shown], 1)
    sets = [features] * ROWS, [items] * ROWS
    log = Rows(users.tolist(), *sets, shown.tolist(), rewards.tolist(), CHANCES[shown], [1.0] * ROWS)
    learner = Watched(seed, means)
    result = replay_bandit([log], len(items), {"random": Uniform(), "adaptive": learner})
    methods = result.value, result.ips, result.doubly_robust
    truths = {"random": means.mean(), "adaptive": np.mean(learner.worth)}
    found = [([method(name).estimate for method in methods], truth) for name, truth in truths.items()]
    lift = result.value("adaptive").minus(result.value("random"))
    found.append(([lift], truths["adaptive"] - truths["random"]))
    return [[one.low <= truth <= one.high for one in estimates] for estimates, truth in found]


def main(seeds: int) -> None:
    print_header("Rewards", "Random: SN, IPS, DR", "Adaptive: SN, IPS, DR", "Lift")
    for name, (link, clicks) in REWARDS.items():
        note(f"{name}: {seeds} seeds")
        columns = zip(*(covered(seed, link, clicks) for seed in range(seeds)), strict=True)
        print_row([name, *(", ".join(f"{share:.1%}" for share in np.mean(hits, axis=0)) for hits in columns)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 300)
