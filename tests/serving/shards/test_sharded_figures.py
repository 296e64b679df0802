"""Experiments and figures on shards are those of one service."""

import pytest

from streamrep import Recommender
from streamrep.serving.commands.dashboard import CountUsers, ItemPage, LeadingItems, ReadFigures
from streamrep.serving.journal.journal import Journal
from streamrep.serving.shards.recommender import ShardedRecommender

pytestmark = pytest.mark.usefixtures("plain_actors")

ARMS = [{"name": "site", "share": 0.3, "own_list": True}, {"name": "model", "share": 0.7}]


def play(service):
    service.start_experiment("lists", ARMS)
    slates = [service.recommend(user, placement="home", eligible=[user % 3]) for user in range(40)]
    for user in range(0, 40, 2):
        service.feedback(user, user % 3, "click")
        service.feedback(user, 11, "buy", amount=user + 1)
    service.end_experiment("lists")
    first, again = (service.experiments()[0]["arms"] for _ in range(2))
    assert first == again
    leaders = service.run(LeadingItems())["leaders"]
    return {
        "arms": [(slate.arm, slate.own_list) for slate in slates],
        "experiment": first,
        "placement": service.placements()["home"][:5],
        "totals": service.run(ReadFigures.of("hour"))["reading"].sums,
        "item": +service.run(ItemPage.of("1"))["counts"],
        "leaders": (leaders.shown, leaders.kinds),
        "users": service.run(CountUsers()),
    }


def test_shards_add_up_to_one_service(tmp_path):
    shop = Recommender(range(12), rewards={"click": 1, "buy": 5}, seed=0)
    with (
        Journal(tmp_path / "one", shop) as journal,
        ShardedRecommender(tmp_path / "shards", shop, shards=3) as shards,
    ):
        assert (found := play(shards)) == play(journal)
    assert (found["totals"].slates, found["users"]) == (40, {"users": 40})
