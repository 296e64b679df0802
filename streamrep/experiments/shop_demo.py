"""The demo's shop: a recommender beside the bestsellers, for the same visitors."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from streamrep.adapters.shop import REWARDS, SampleShop
from streamrep.recommender import Recommender

PLACES, PERIODS, VISITS = 5, 5, 600
#: The room that a line has for its reasons.
_WIDTH = 50


@dataclass(frozen=True, slots=True)
class Period:
    """What a slate earned on average, over the visits up to `visits`."""

    visits: int
    ours: float
    bestsellers: float


def open_shop(world: SampleShop, seed: int) -> Recommender:
    """From files, as a real shop would."""
    with tempfile.TemporaryDirectory() as folder:
        world.write(folder)
        shop = Recommender.from_table(
            Path(folder, "items.csv"), rewards=REWARDS, reward_timeout=60, seed=seed
        )
        shop.agent.advance(0)
        for user, attributes in world.users.items():
            shop.set_user(user, attributes)
        shop.warm_start(Path(folder, "orders.csv"))
    return shop


def first_lists(world: SampleShop, shop: Recommender) -> dict[str, list[str]]:
    """Three lists that the past orders alone give, by title and with their reasons."""
    titles = {item: row["title"] for item, row in world.items.items()}
    tea = next(order.item for order in reversed(world.orders) if world.items[order.item]["kind"] == "tea")
    (regular, _), *_ = Counter(order.user for order in world.orders).most_common()

    def lines(user: str | None, recent: list[str]) -> list[str]:
        listed = []
        for item, _ in shop.preview(user, 3, recent_items=recent, exclude=recent):
            reasons = shop.explain(user, item, recent_items=recent).reasons[:2]
            words = [reason.naming(titles.get(str(reason.item), "")) for reason in reasons]
            both = "; ".join(words)
            listed.append(f"{titles[str(item)]:28}{both if len(both) <= _WIDTH else words[0]}")
        return listed

    return {
        "For a new visitor": lines(None, []),
        f"For one who has put {titles[tea]} in their basket": lines(None, [tea]),
        f"For customer {regular}": lines(regular, []),
    }


def trade(world: SampleShop, shop: Recommender) -> Iterator[Period]:
    """A visitor comes each second."""
    best = [item for item, _ in Counter(order.item for order in world.orders).most_common(PLACES)]
    for start in range(0, PERIODS * VISITS, VISITS):
        ours = theirs = 0.0
        for second in range(start, start + VISITS):
            shop.agent.advance(second)
            visit = world.visit()
            slate = shop.recommend(visit.user, PLACES, context=visit.context)
            items = [place.item for place in slate]
            for place, kinds in zip(slate, world.respond(visit, items), strict=True):
                for kind in kinds:
                    shop.observe(place.id, kind)
            ours, theirs = ours + world.worth(visit, items), theirs + world.worth(visit, best)
        yield Period(start + VISITS, ours / VISITS, theirs / VISITS)
