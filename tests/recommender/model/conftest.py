import pandas as pd
import pytest

from streamrep import Recommender
from streamrep.adapters.shop import REWARDS, SampleShop


@pytest.fixture
def busy_shop():
    """A recommender in which every part of the score is at work, and its world."""

    def make(items=240, visits=250, **settings):
        world = SampleShop(0)
        described = dict(list(world.items.items())[:items])
        shop = Recommender(described, text=["title"], rewards=REWARDS, reward_timeout=10, seed=0, **settings)
        shop.agent.advance(1.0)
        shop.warm_start(pd.DataFrame(world.orders), skip_unknown=True)
        shop.add_items({"cold": {"title": "Wild mint tea", "kind": "tea", "price": 5}})
        for turn in range(visits):
            shop.agent.advance(1.0 + turn)
            visit = world.visit()
            user = f"u00{1 + turn % 6}"
            shop.set_user(user, world.users[user])
            slate = shop.recommend(user, 4, context=visit.context, exclude=["cold"])
            earned = world.respond(visit._replace(user=user), [place.item for place in slate])
            for place, kinds in zip(slate, earned, strict=True):
                for kind in kinds:
                    shop.observe(place.id, kind)
        return shop, world

    return make
