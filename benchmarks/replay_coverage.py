"""How often a bandit replay's 95% intervals cover the truth: python benchmarks/replay_coverage.py [SEEDS]

Each log has 3,000 rows and 8 items. A policy's true value is the mean, over the rows, of the expected reward
of what it would have chosen there.

- Tastes: 150 users, and items shown with chances from 0.04 to 0.3. The adaptive policy learns.
- Context: anonymous requests, each with a device and an hour that decide the click, and 3 to 6 candidates.
  The catalogue policy learns.
- Slates: the same with three places in a random order, whose clicks fall with the position and hang together.
"""

import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from harness import note, print_header, print_row

from streamrep import Agent, Recommender
from streamrep.evaluation.candidate_policies import CandidatePolicy, Learning, RequestContext, Rows, Uniform
from streamrep.evaluation.item_policies import Deployed
from streamrep.evaluation.offpolicy import chances_at, replay_bandit

ROWS, USERS, DIM, ITEMS = 3_000, 150, 5, 8
CHANCES = np.array([0.3, 0.2, 0.15, 0.1, 0.1, 0.06, 0.05, 0.04])
EXAMINATION = np.array([1.0, 0.6, 0.4])
#: The rows, each row's expected reward for each of its candidates, and the policy that learns.
Simulated = tuple[Rows, list[np.ndarray], CandidatePolicy]


class Watched:
    """A policy, with a record of what its choice in each row is truly worth."""

    def __init__(self, policy: CandidatePolicy, means: list[np.ndarray]) -> None:
        self.policy, self.means, self.worth = policy, means, []
        self.learn, self.end = policy.learn, policy.end

    def scores(self, task, candidates, items, scene):
        scores = self.policy.scores(task, candidates, items, scene)
        for position in range(scene.depth):
            self.worth.append(chances_at(scores, position) @ self.means[len(self.worth)])
        return scores


def tastes(offset: float | None, seed: int) -> Simulated:
    """Gaussian rewards, or with `offset` clicks, which a larger one makes rarer."""
    rng, items = np.random.default_rng([seed, 7]), np.arange(ITEMS)
    features = rng.standard_normal((ITEMS, DIM)) / np.sqrt(DIM)
    means = rng.standard_normal((USERS, 2)) @ rng.standard_normal((2, DIM)) @ features.T / np.sqrt(2)
    means = means if offset is None else 1 / (1 + np.exp(offset - means))
    users, shown = np.arange(ROWS) * USERS // ROWS, rng.choice(items, ROWS, p=CHANCES)
    expected = means[users, shown]
    rewards = rng.normal(expected, 1) if offset is None else 1.0 * (rng.random(ROWS) < expected)
    sets = [features] * ROWS, [items] * ROWS
    log = Rows(users.tolist(), *sets, shown.tolist(), rewards.tolist(), CHANCES[shown], [1.0] * ROWS)
    return log, list(means[users]), Learning(Agent(DIM, seed))


def contexts(places: int, seed: int) -> Simulated:
    rng, rows, means = np.random.default_rng([seed, 8]), [], []
    by_device, by_hour = rng.normal(-1.5, 1.2, (4, ITEMS)), rng.normal(0, 1, ITEMS)
    for _ in range(ROWS // places):
        device, hour = int(rng.integers(4)), float(rng.integers(24))
        items = rng.permutation(ITEMS)[: rng.integers(3, 7)]
        liking = 1 / (1 + np.exp(-by_device[device, items] - by_hour[items] * (hour - 12) / 12))
        chances = (
            CHANCES[items] / CHANCES[items].sum() if places == 1 else np.full(len(items), 1 / len(items))
        )
        mood = rng.random()  # one draw for a whole slate
        for place, index in enumerate(rng.choice(len(items), places, False, chances).tolist()):
            means.append(EXAMINATION[place] * liking)
            context = {"device": f"device {device}", "hour": hour}
            scene = (
                RequestContext(context, place, places * (not place))
                if places > 1
                else RequestContext(context)
            )
            rows.append(
                (None, None, items, index, float(mood < means[-1][index]), chances[index], 1.0, scene)
            )
    return Rows(*zip(*rows, strict=True)), means, Deployed(Recommender(range(ITEMS), seed=seed), range(ITEMS))


LOGS: dict[str, Callable[[int], Simulated]] = {
    "Tastes, Gaussian": partial(tastes, None),
    "Tastes, clicks at 30%": partial(tastes, 1.0),
    "Tastes, clicks at 2%": partial(tastes, 4.3),
    "Context and changing candidates": partial(contexts, 1),
    "The same in slates of three": partial(contexts, 3),
}


def covered(log: Rows, means: list[np.ndarray], learner: CandidatePolicy) -> list[list[bool]]:
    policies = {"random": Watched(Uniform(), means), "learning": Watched(learner, means)}
    result = replay_bandit([log], ITEMS, policies)
    methods = result.value, result.ips, result.doubly_robust
    truths = {name: np.mean(policy.worth) for name, policy in policies.items()}
    found = [([method(name).estimate for method in methods], truth) for name, truth in truths.items()]
    lift = result.value("learning").minus(result.value("random"))
    found.append(([lift], truths["learning"] - truths["random"]))
    return [[one.low <= truth <= one.high for one in estimates] for estimates, truth in found]


def main(seeds: int) -> None:
    print_header("Log", "Random: SN, IPS, DR", "Learning: SN, IPS, DR", "Lift")
    for name, simulate in LOGS.items():
        note(f"{name}: {seeds} seeds")
        columns = zip(*(covered(*simulate(seed)) for seed in range(seeds)), strict=True)
        print_row([name, *(", ".join(f"{share:.0%}" for share in np.mean(hits, axis=0)) for hits in columns)])


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
