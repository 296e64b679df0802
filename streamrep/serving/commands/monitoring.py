"""What a service stores and asks for its metrics."""

from dataclasses import asdict
from typing import Any, Literal

from streamrep.ledger.user_cache import UserCache
from streamrep.serving.commands.agent import total
from streamrep.serving.commands.base import Command, Outcome, Query, Target
from streamrep.serving.commands.experiments import Results
from streamrep.storage.decision_log import Record


class CountRequests(Command):
    """Add to the figures how many requests have come, by their results and their latencies."""

    public, everywhere = False, True

    type: Literal["count_requests"] = "count_requests"
    #: For `result` and for `latency`, each value's count.
    counts: dict[str, dict[str, int]]

    def apply(self, target: Target) -> Outcome:
        for name, counts in self.counts.items():
            for value, count in counts.items():
                target.service.figures.requests.add(target.ledger.now, (name, value), count, 0.0)
        return Outcome()


class Pulse(Query):
    """What the metrics show of all shards together."""

    public, everywhere = False, True

    type: Literal["pulse"] = "pulse"

    def ask(self, target: Target) -> Record:
        users, table = target.ledger.user_cache, target.service.figures.requests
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
