"""What a service asks for its metrics."""

from dataclasses import asdict
from typing import Any, Literal

from streamrep.ledger.user_cache import UserCache
from streamrep.serving.commands.agent import total
from streamrep.serving.commands.base import Query, Target
from streamrep.serving.commands.experiments import Results
from streamrep.storage.decision_log import Record


class Pulse(Query):
    """What the metrics show of all shards together. It also stores the latest counts of requests."""

    public, everywhere = False, True

    type: Literal["pulse"] = "pulse"
    #: The key of each series of `Figures.requests`, with its count.
    requests: list[Any] = []  # noqa: RUF012 (pydantic copies it)

    def ask(self, target: Target) -> Record:
        users, table = target.ledger.user_cache, target.service.figures.requests
        for key, count in self.requests:
            table.add(target.ledger.now, tuple(key), count, 0.0)
        return {
            "stats": target.base.stats,
            "damaged": len(users.set_aside) if isinstance(users, UserCache) else 0,
            "results": Results.of(target, latest_only=True),
            "requests": table.totals(),
        }

    def combine(self, results: list[Any]) -> Record:
        """Every shard has the same counts of requests."""
        return dict(
            results[0],
            stats=total([each["stats"] for each in results]),
            damaged=sum(each["damaged"] for each in results),
            results=Results.combined([each["results"] for each in results]),
        )

    def reply(self, result: Any) -> Record:
        return dict(result, stats=asdict(result["stats"]))
