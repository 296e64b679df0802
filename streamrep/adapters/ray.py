"""Several machines, on Ray. Needs the `ray` extra; see docs/guides/sharding.md."""

from streamrep.serving.shards.agent import ShardedAgent
from streamrep.serving.shards.recommender import ShardedRecommender

__all__ = ["ShardedAgent", "ShardedRecommender"]
