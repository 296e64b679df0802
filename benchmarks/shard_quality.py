"""What four shards lose against one recommender, on globo in time order. FOLDER is as for streams.py.

The shards are recommenders in this process, which pool what they learn as often as `ShardedRecommender`'s do.
"""

import os

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import logging
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import stream_protocols
from harness import print_header, print_row
from stream_data import CREDITS, log

from streamrep import Recommender
from streamrep.recommender import Recommendation, shard_merging
from streamrep.recommender.recommender import state_of

SHARDS, PASS_EVERY, MERGE_EVERY = 4, 200, 5_000


class Shards:
    """One recommender until it has learned its history, which is then divided."""

    def __init__(self, *items: Any, **settings: Any) -> None:
        self.shards, self.commands = [Recommender(*items, **settings)], 0
        self.agent = SimpleNamespace(advance=lambda now: sum((x.agent.advance(now) for x in self.shards), ()))

    def warm_start(self, history: Any, **options: Any) -> None:
        self.shards[0].warm_start(history, **options)
        self.shards = list(shard_merging.split(self.shards[0], SHARDS))

    def add_items(self, items: Any) -> None:
        for shard in self.shards:
            shard.add_items(items)

    def recommend(self, user: int, k: int, **rules: Any) -> list[Recommendation]:
        return self._route(user).recommend(user, k, **rules)

    def preview(self, user: int, k: int, **rules: Any) -> list[Any]:
        return self._shard(user).preview(user, k, **rules)

    def feedback(self, user: int, item: int, reward: float) -> tuple[Any, ...]:
        return self._route(user).feedback(user, item, reward)

    def _route(self, user: int) -> Recommender:
        self.commands += 1
        if self.commands % PASS_EVERY == 0:
            states = [state_of(shard) for shard in self.shards]
            shares = [shard_merging.give(state, self.commands % MERGE_EVERY == 0) for state in states]
            for number, state in enumerate(states):
                shard_merging.take(state, shares[:number] + shares[number + 1 :])
        return self._shard(user)

    def _shard(self, user: int) -> Recommender:
        return self.shards[shard_merging.shard_of(str(user), SHARDS)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    logging.getLogger("streamrep").setLevel(logging.ERROR)
    print_header("Seed", "One recommender", "Four shards", "Ratio")
    for seed in range(options.seeds):
        replay = stream_protocols.Replay(log(options.folder, "globo", seed, False), False)
        one = replay.ours(seed=seed).mean()
        with patch.object(stream_protocols, "Recommender", Shards):
            four = replay.ours(seed=seed).mean()
        print_row([seed, f"{one:.4f}", f"{four:.4f}", f"{four / one:.3f}"])
    print(f"globo: {CREDITS['globo']}")


if __name__ == "__main__":
    main()
