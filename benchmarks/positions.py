"""What learning the attention of each place earns, with position bias and without it.

Visitors get slates of ten. A visitor looks at place p with a chance that the world sets, and then clicks with
a chance that depends on the item and on their taste for its topic. Every few hundred slates the oldest items
give way to new ones. The figure is the expected clicks of the recommender's slates, as a share of what the
best slate for each visitor would earn.

In the shop, the recommender's slates are shown. The front page shows every item in an editor's order, which
changes a little from visit to visit and knows nothing of clicks, and the recommender learns from that log.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from harness import print_header, print_row
from summaries import mean_and_error, ratio_interval

from streamrep import Recommender


class World(NamedTuple):
    items: int
    new_items: int
    slates: int
    edited: bool


PLACES, TOPICS, USERS, PERIOD = 10, 8, 300, 250
WORLDS = {"shop": World(200, 10, 6_000, False), "front page": World(15, 1, 1_000, True)}
#: Attention falls as this power of the place.
BIASES = {"none": 0.0, "1/√place": 0.5, "1/place": 1.0}


def play(world: World, bias: float, positions: bool, seed: int) -> float:
    count, new, slates, edited = world
    rng, total = np.random.default_rng([seed, 2]), count + new * (slates // PERIOD + 1)
    topics = rng.integers(TOPICS, size=total)
    chances = 1 / (1 + np.exp(-rng.normal(-2, 0.8, total) - rng.normal(0, 0.6, (USERS, TOPICS))[:, topics]))
    editor = np.random.default_rng([seed, 3])
    priority, attention = editor.normal(size=total), np.arange(1.0, count + 1) ** -bias

    def items(start: int, count: int) -> dict:
        return {item: {"topic": f"topic {topics[item]}"} for item in range(start, start + count)}

    shop, oldest, earned, best = Recommender(items(0, count), seed=seed, positions=positions), 0, 0.0, 0.0
    for turn, user in enumerate(rng.integers(USERS, size=slates).tolist(), 1):
        slate = (shop.preview if edited else shop.recommend)(user, PLACES)
        clicks = attention[:PLACES] * chances[user, [place.item for place in slate]]
        if edited:
            order = oldest + np.argsort(priority[oldest : oldest + count] + editor.normal(0, 0.3, count))
            for place, item in enumerate(order.tolist()):
                clicked = rng.random() < attention[place] * chances[user, item]
                shop.feedback(user, item, float(clicked), position=place)
        else:
            for shown, clicked in zip(slate, rng.random(PLACES) < clicks, strict=True):
                shop.observe(shown.id, float(clicked))
        earned += clicks.sum()
        best += attention[:PLACES] @ np.sort(chances[user, oldest : oldest + count])[::-1][:PLACES]
        if turn % PERIOD == 0:
            shop.retire_items(range(oldest, oldest + new))
            shop.add_items(items(oldest + count, new))
            oldest += new
    return earned / best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--validation", action="store_true", help="other seeds, for choosing settings")
    options = parser.parse_args()
    seeds = range(first := 100 * options.validation, first + options.seeds)
    print_header("World", "Position bias", "Default", "positions=False", "Ratio (95% interval)")
    with ProcessPoolExecutor(options.jobs) as pool:
        for world in options.worlds:
            for name, bias in BIASES.items():
                players = [partial(play, WORLDS[world], bias, on) for on in (True, False)]
                runs = np.array([list(pool.map(player, seeds)) for player in players])
                figures = [f"{mean:.3f} ± {error or 0:.3f}" for mean, error in map(mean_and_error, runs)]
                ratio = "{:.3f} ({:.3f} to {:.3f})".format(*ratio_interval(*runs[:, :, None]))
                print_row([world, name, *figures, ratio])


if __name__ == "__main__":
    main()
