"""A queue that is read into shards."""

import contextlib

from serving.shards.conftest import plain_actors  # noqa: F401

from streamrep import Recommender
from streamrep.adapters.ray import ShardedRecommender
from streamrep.serving.queues.broker import Address, broker_for
from streamrep.serving.queues.consumer import Consumer


def test_each_message_counts_once_though_its_offset_is_lost(redis_queue, tmp_path, plain_actors, monkeypatch):  # noqa: F811
    shop, address = (
        Recommender(["tea", "jam", "oil"], seed=0, reward_timeout=600),
        Address.parse(redis_queue.url),
    )

    def drain():
        with (
            contextlib.closing(broker_for(address)) as broker,
            ShardedRecommender(tmp_path / "shards", shop, shards=3, queued=True) as shards,
        ):
            Consumer(shards, broker, address).run(drain=True)
            return shards.stats().rewards, shards.configure()["placements"], shards.export_user("ana")

    def killed(self, offsets):
        raise SystemExit

    redis_queue.send(
        {"type": "configure", "placements": {"email": {"k": 2}}},
        *({"type": "feedback", "user": f"u{n}", "item": "tea", "reward": 1} for n in range(9)),
        {"type": "merge_users", "user": "u1", "into": "ana"},
        {"type": "recommend", "user": "ana", "placement": "email", "strategy": "trending", "pin": {"oil": 0}},
        {"type": "recommend", "user": "ana", "strategy": "best"},
    )
    with monkeypatch.context() as patch, contextlib.suppress(SystemExit):
        patch.setattr(ShardedRecommender, "commit", killed)
        drain()
    rewards, placements, ana = drain()
    assert (rewards, placements, ana["likes"]) == (9, {"email": {"k": 2}}, ["tea"])
    [slate] = (reply for reply in redis_queue.read("replies") if "decisions" in reply)
    assert [place["item"] for place in slate["decisions"]] == ["oil", "tea"]
    assert len(redis_queue.read("dead_letters")) == 1
    redis_queue.send({"type": "reward", "id": slate["decisions"][0]["id"], "reward": 1})
    assert set(drain()[2]["likes"]) == {"tea", "oil"}
