"""Whether a change in tastes is reported as a switch, and a fall in clicks as an outage.

The shop is that of `streamrep serve --demo`, or a small one of 40 items whose users come in four groups.
After 6,000 visits their tastes change, or no click is reported for 1,000 visits, or a crawler takes 1,500
slates, or three visits in four lose their clicks.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import logging
import statistics
from collections import Counter

import numpy as np
import pandas as pd
from harness import print_header, print_row

from streamrep import Recommender
from streamrep.adapters.shop import REWARDS, SampleShop, Visit

_BEFORE, _AFTER, _SILENT = 6_000, 1_500, 1_000


class Groups:
    """Each group clicks the items of one remainder ten times as often as the others."""

    def __init__(self, seed: int) -> None:
        self.rng, self.season = np.random.default_rng(seed), 0
        self.items, self.users = list(range(40)), {}
        self.orders = pd.DataFrame({"user": np.repeat(range(400), 4)}).assign(
            item=lambda rows: rows.user % 4 + 4 * self.rng.integers(10, size=len(rows))
        )

    def visit(self) -> Visit:
        return Visit(str(self.rng.integers(400)), {})

    def respond(self, visit: Visit, slate: list[int]) -> list[list[str]]:
        chances = [0.1 if item % 4 == (int(visit.user) + self.season) % 4 else 0.01 for item in slate]
        return [["click"] * bool(self.rng.random() < chance) for chance in chances]

    def shift(self) -> None:
        self.season += 1


WORLDS = {"small shop": Groups, "demo": SampleShop}


def play(
    world: Groups | SampleShop, change: str, seed: int, **settings: object
) -> tuple[int | None, Counter]:
    """The visits from the change until a switch was reported, and how many events of each kind came."""
    shop = Recommender(world.items, rewards=REWARDS, reward_timeout=30, seed=seed, **settings)
    for user, attributes in world.users.items():
        shop.set_user(user, attributes)
    shop.agent.advance(start := 1.8e9)
    if isinstance(world, Groups):
        shop.warm_start(world.orders)
    kinds, found = Counter[str](), None
    for turn in range(-_BEFORE, _AFTER):
        events = shop.agent.advance(start + _BEFORE + turn)
        if turn == 0 and change == "tastes":
            world.shift()
        visit = world.visit()
        slate = shop.recommend(
            None if change == "crawl" and turn >= 0 else visit.user, 5, context=visit.context
        )
        heard = change != "lost clicks" or turn < 0 or turn % 4 == 0
        if heard and not 0 <= turn < {"outage": _SILENT, "crawl": _AFTER}.get(change, 0):
            for place, earned in zip(slate, world.respond(visit, [p.item for p in slate]), strict=True):
                for kind in earned:
                    events += shop.observe(place.id, kind)
        kinds.update(event.kind for event in events)
        if found is None and turn >= 0 and any(event.kind == "representation_switch" for event in events):
            found = turn
    return found, kinds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--validation", action="store_true", help="other seeds, for choosing settings")
    options = parser.parse_args()
    logging.getLogger("streamrep").setLevel(logging.ERROR)
    seeds = range(first := 100 * options.validation, first + options.seeds)
    print_header(
        "Shop", "Change", "Runs with a switch", "Median visits", "Runs with a warning", "Task switches"
    )
    for name, world in WORLDS.items():
        for change in "tastes", "outage", "crawl", "lost clicks":
            found, kinds = zip(*(play(world(seed), change, seed) for seed in seeds), strict=True)
            delays = [delay for delay in found if delay is not None]
            switched = len(delays) if change == "tastes" else sum("representation_switch" in k for k in kinds)
            warned, users = sum("rewards_stopped" in k for k in kinds), sum(k["task_switch"] for k in kinds)
            print_row([name, change, switched, statistics.median(delays) if delays else "", warned, users])


if __name__ == "__main__":
    main()
