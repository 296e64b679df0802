"""Click rates of the default policy, beside the bare agent's, one model a user and one model for all.

A user clicks an item with probability sigmoid(offset + the item's appeal + the user's taste for it). Tastes
have rank 3. A hundred users are active at a time, and each sees 40 slates of 5. The LinUCB baselines get the
best of a grid of settings, chosen on a seed that is not reported.
"""

import argparse
import statistics
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from harness import note, print_header, print_row
from scipy.optimize import brentq
from scipy.special import expit

from streamrep import Recommender, policies
from streamrep.policies.base import Policy

ACTIVE, VISITS, SLATE, ELIGIBLE, DIM, RANK = 100, 40, 5, 40, 20, 3
APPEAL, TASTE = 0.5, 1.0  # standard deviations, in log odds
TUNING_SEED = 1000


@dataclass(frozen=True)
class Scenario:
    rate: float
    #: What `--tune` found for LinUCB, a user and pooled: alpha, in units of √rate, and the penalty.
    settings: tuple[tuple[float, float], tuple[float, float]]
    bare: bool = False
    #: Clicks come up to this many requests late, and the rest are never reported: they expire to 0.
    delay: int = 0


SCENARIOS = {
    "features, 10%": Scenario(0.10, ((1.8, 9), (5.4, 9))),
    "features, 3%": Scenario(0.03, ((1.8, 9), (1.8, 9))),
    "features, 1%": Scenario(0.01, ((1.8, 81), (5.4, 9))),
    "features, 3%, late clicks": Scenario(0.03, ((1.8, 9), (5.4, 9)), delay=200),
    "bare ids, 3%": Scenario(0.03, ((1.8, 9), (1.8, 9)), bare=True),
}


class World:
    def __init__(self, scenario: Scenario, users: int, seed: int) -> None:
        self.scenario, self.seed = scenario, seed
        rng = np.random.default_rng(seed)
        features = rng.standard_normal((60 if scenario.bare else 500, DIM - 1))
        directions = np.linalg.qr(rng.standard_normal((DIM - 1, RANK + 1)))[0]
        weights = np.c_[np.full(users, APPEAL), TASTE * rng.standard_normal((users, RANK)) / RANK**0.5]
        odds = weights @ (features @ directions).T
        self.chance = expit(odds + brentq(lambda offset: expit(odds + offset).mean() - scenario.rate, -20, 5))
        # LinUCB has no intercept, so every policy is given a constant feature.
        self.features = None if scenario.bare else np.c_[features, np.ones(len(features))] / DIM**0.5
        starts = np.arange(users)[:, None] / ACTIVE
        self.users = np.argsort(starts + rng.random((users, VISITS)), axis=None) // VISITS
        self.eligible = np.array([rng.permutation(len(features))[:ELIGIBLE] for _ in self.users])

    def ceiling(self) -> float:
        """The click rate of someone who knows every user's taste."""
        return float(np.sort(self.chance[self.users[:, None], self.eligible])[:, -SLATE:].mean())

    def play(self, policy: Policy | None) -> float:
        """The mean click probability of what is shown, learning included."""
        delay, count = self.scenario.delay, self.chance.shape[1]
        settings = {"reward_timeout": delay + 1, "default_reward": 0} if delay else {}
        dim = count if self.features is None else DIM
        shop = Recommender(range(count), self.features, dim=dim, policy=policy, seed=self.seed, **settings)
        rng, total = np.random.default_rng([self.seed, 1]), 0.0
        arrivals: deque[list[int]] = deque([] for _ in range(delay))
        for now, (user, eligible) in enumerate(zip(self.users.tolist(), self.eligible.tolist(), strict=True)):
            if delay:
                shop.agent.advance(now)
                for number in arrivals.popleft():
                    shop.observe(number, 1.0)
                arrivals.append([])
            for shown in shop.recommend(user, SLATE, eligible=eligible):
                chance = self.chance[user, shown.item]
                total += chance
                if not delay:
                    shop.observe(shown.id, float(rng.random() < chance))
                elif rng.random() < chance:
                    arrivals[rng.integers(delay)].append(shown.id)
        return float(total) / (SLATE * len(self.users))


def linucb(scenario: Scenario, pooled: bool, settings: tuple[float, float]) -> Policy:
    return policies.LinUCB(pooled=pooled, alpha=settings[0] * scenario.rate**0.5, penalty=settings[1])


def tune(world: World, pooled: bool) -> tuple[float, float]:
    """The best of the grid. The bonus goes as alpha / √penalty, so the grid spans both."""
    grid = [(round(share * penalty**0.5, 1), penalty) for share in (0.2, 0.6, 1.8) for penalty in (1, 9, 81)]
    return max(grid, key=lambda settings: world.play(linucb(world.scenario, pooled, settings)))


FIELD: dict[str, Callable[[Scenario], Policy | None]] = {
    "default": lambda _: None,
    "adaptive": lambda _: policies.Adaptive(),
    "independent": lambda _: policies.Independent(),
    "linucb-user": lambda scenario: linucb(scenario, False, scenario.settings[0]),
    "linucb-pooled": lambda scenario: linucb(scenario, True, scenario.settings[1]),
}


def percent(rates: list[float]) -> str:
    error = statistics.stdev(rates) / len(rates) ** 0.5 if len(rates) > 1 else float("nan")
    return f"{100 * statistics.mean(rates):.2f} ± {100 * error:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=500)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", choices=SCENARIOS)
    parser.add_argument("--policy", choices=FIELD, action="append", help="by default, all")
    parser.add_argument("--tune", action="store_true", help="search the LinUCB settings instead")
    options = parser.parse_args()
    names, field = [options.only] if options.only else SCENARIOS, options.policy or FIELD
    if options.tune:
        for name in names:
            world = World(SCENARIOS[name], options.users, TUNING_SEED)
            print_row([name, tune(world, pooled=False), tune(world, pooled=True)])
        return
    print_header("Items, random click rate", *field, "ceiling")
    for name in names:
        note(f"Playing {name}")
        worlds = [World(SCENARIOS[name], options.users, seed) for seed in range(options.seeds)]
        rates = [[world.play(FIELD[policy](world.scenario)) for world in worlds] for policy in field]
        print_row([name, *map(percent, [*rates, [world.ceiling() for world in worlds]])])


if __name__ == "__main__":
    main()
