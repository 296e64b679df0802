"""Recommend, watch what is clicked, learn. Readers are simulated: each follows one of three topics."""

import numpy as np

from streamrep import Recommender

rng = np.random.default_rng(0)
topics = rng.dirichlet([0.2] * 3, size=200)
# The recommender sees ten features of an article, and is not told that only three matter.
features = np.hstack([topics, rng.random((200, 7))])
recommender = Recommender({f"article-{n}": row for n, row in enumerate(features)}, seed=0)


def clicks(reader: int, item: str) -> bool:
    return rng.random() < 0.02 + 0.5 * topics[int(item.removeprefix("article-")), reader % 3]


print(f"Articles picked at random get {0.02 + 0.5 / 3:.0%} clicks.")
for first in range(0, 600, 150):
    outcomes = []
    for reader in range(first, first + 150):
        for _visit in range(10):
            for shown in recommender.recommend(reader, k=3, skip_seen=True):
                outcomes.append(clicks(reader, shown.item))
                recommender.observe(shown.id, outcomes[-1])
    print(f"Readers {first + 1}-{first + 150}: {np.mean(outcomes):.0%} clicks")
print(f"Readers differ in {recommender.agent.representation.rank} directions of 10.")
