"""The recommender's shards, without Ray."""

import random
import time

import numpy as np
import pandas as pd
import pytest

from streamrep import InputError, Recommender, policies
from streamrep.adapters.ray import ShardedRecommender
from streamrep.adapters.shop import REWARDS, SampleShop
from streamrep.recommender.model.user import key_of
from streamrep.recommender.shard_merging import shard_of
from streamrep.serving.backends import ShardsBackend
from streamrep.serving.commands.experiments import Experiments, SetHoldout
from streamrep.serving.json_requests import parse

pytestmark = pytest.mark.usefixtures("plain_actors")


def users_of(shard, count=60):
    return [user for user in range(20 * count) if shard_of(str(user), 3) == shard][:count]


def models(shop):
    return [shard._shop.model for shard in shop._actors.shards]


def sums(model):
    """Each item's clicks and expected clicks."""
    return model.response.quality.totals(np.arange(3))[:, 0]


def test_shards_pool_rewards_in_any_units_and_a_second_merge_changes_nothing(tmp_path):
    rng, worth = np.random.default_rng(0), {"a": 100, "b": 140, "c": 120}
    with ShardedRecommender(tmp_path / "shards", Recommender(list(worth), seed=0), shards=3) as shop:
        for shard, items in enumerate(["abc", "ac", "ac"]):
            for user in users_of(shard, 30):
                for item in items:
                    shop.feedback(user, item, worth[item] + 5 * rng.normal(), position=0)
        first = {}
        for _ in range(2):
            shop.merge()
            for shard, model in enumerate(models(shop)):
                assert sums(model)[2, 1] > 2 * sums(model)[1, 1] > 0
                assert sums(model) == pytest.approx(first.setdefault(shard, sums(model)))
                user = users_of(shard)[-1]
                assert [entry.item for entry in shop.preview(user, 3)] == list("bca")
                assert {item: shop.explain(user, item).quality for item in worth} == pytest.approx(
                    worth, abs=6
                )


def test_likes_and_attributes_on_one_shard_give_lists_on_another(tmp_path):
    with ShardedRecommender(tmp_path / "shards", Recommender(range(20), seed=0), shards=3) as shop:
        for number, user in enumerate(users_of(0)):
            shop.set_user(user, {"side": f"s{number % 2}"})
            for item in random.Random(user).sample(range(number % 2, 20, 2), 6):
                shop.feedback(user, item, 1)
        shop.merge()
        by_like, by_attribute = users_of(1, 2)
        shop.feedback(by_like, 3, 1)
        shop.set_user(by_attribute, {"side": "s0"})
        shop.recommend_many(users_of(1, 100)[2:])  # live calls carry the fit forward
        assert {entry.item % 2 for entry in shop.preview(by_like, 4)} == {1}
        assert {entry.item % 2 for entry in shop.preview(by_attribute, 4)} == {0}


def test_a_history_is_divided_and_counted_once_and_an_erased_user_leaves_every_shard(tmp_path):
    world = SampleShop()
    start = Recommender(world.items, text=["title"], seed=0)
    start.agent.advance(time.time())
    start.warm_start(pd.DataFrame(world.orders))
    with ShardedRecommender(tmp_path / "shards", start, shards=3) as shop:
        shop.merge()
        assert (shop.stats().tasks, shop.stats().rewards) == (start.agent.stats.tasks, 6_000)
        for user in "u001", "u002", "u003":
            assert shop.explain(user, "p001").taste == pytest.approx(
                start.explain(user, "p001").taste, rel=0.01
            )
        shop.feedback("erase-me-please", "p001", 1)
        shop.merge()
        key = key_of("erase-me-please")
        assert all(len(shard._shop.model.choice.log.rows(key)) == 1 for shard in shop._actors.shards)
        shop.erase_user("erase-me-please")
        assert not any(len(shard._shop.model.choice.log.rows(key)) for shard in shop._actors.shards)
    assert not any(b"erase-me-please" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_crashing_shards_lose_nothing_and_apply_nothing_twice(tmp_path):
    start, ids, rng = Recommender(range(10), rewards=REWARDS, seed=0), [], random.Random(0)
    with ShardedRecommender(tmp_path / "shards", start, shards=3, merge_every=40) as shop:
        shop._actors.crashes = lambda: rng.random() < 0.2
        for turn in range(12):
            shop.add_items([10 + turn])
            slates = shop.recommend_many([None, *range(9)], 2)
            ids += [place.id for slate in slates for place in slate]
            assert shop.observe_many([slate[0].id for slate in slates], ["click"] * 10) == ()
        shop._actors.crashes = lambda: False
        (event,) = shop.observe(ids[-2], "click")
        assert (event.kind, event.evidence["decision"]) == ("ignored_reward", ids[-2])
    with ShardedRecommender(tmp_path / "shards") as shop:
        assert (len(set(ids)), shop.stats().decisions, shop.stats().rewards) == (240, 240, 120)
        assert [len(shop.preview(user, 100)) for user in range(6)] == [22] * 6


def test_a_service_on_shards_refuses_each_request_by_itself_and_adds_up_the_holdout(tmp_path):
    with ShardedRecommender(tmp_path / "shards", Recommender(range(5), seed=0), shards=3) as shop:
        shop.run(SetHoldout.of(0.5))
        asked = [{"type": "recommend", "user": user} for user in range(30)]
        asked += [
            {"type": "reward", "id": 10**6, "reward": 1},
            *[{"type": "recommend", "user": None, "key": "k"}] * 2,
        ]
        turn = ShardsBackend(shop).begin([*map(parse, asked), Experiments()])
        *slates, refused, first, retry, deferred = turn.finish()
        (holdout,) = deferred.work()["experiments"]
        shop.backup(tmp_path / "copy")
    assert ("key" in slates[0], "never issued" in str(refused), first) == (False, True, retry)
    assert [sum(arm[name] for arm in holdout["arms"]) for name in ("slates", "users")] == [30, 30]
    with ShardedRecommender(tmp_path / "copy") as copy:
        assert copy.stats().decisions == 31


def test_a_start_that_cannot_work_says_why(tmp_path):
    ShardedRecommender(tmp_path / "two", Recommender(["a"]), shards=2).close()
    for folder, start, words in [
        ("two", None, "started with 2 shards, not 3"),
        ("new", None, "no shards yet"),
        ("new", Recommender(["a"], policy=policies.LinUCB()), "default policy"),
        (".", Recommender(["a"]), "is in use"),
    ]:
        with pytest.raises(InputError, match=words):
            ShardedRecommender(tmp_path / folder, start, shards=3)
