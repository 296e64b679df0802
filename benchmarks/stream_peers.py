"""The lists that a site could run in the recommender's place. Each is scored at several settings."""

from collections import Counter, defaultdict

import numpy as np
from scipy.sparse import csr_array

HALF_LIVES = {"1 h": 3_600, "8 h": 28_800, "3 days": 259_200, "24 days": 2_073_600}
_FOR_EVER = 1e13
#: EASE takes the items that were chosen most lately, and is given this many of the user's latest.
_EASE_ITEMS, _EASE_RIDGE, _EASE_WINDOWS = 3_000, 200, (1, 5, 10_000)
_RULE_STEPS = 10


class Peers:
    """Trending lists, bestsellers, sequential rules (Ludewig and Jannach, 2018), own most frequent, EASE."""

    def __init__(self, items: int) -> None:
        self.lives = np.array([*HALF_LIVES.values(), _FOR_EVER])[:, None]
        self.counts, self.counted = np.zeros((len(self.lives), items)), np.zeros(items)
        self.rules = defaultdict[int, Counter[int]](Counter)
        self.pairs: list[tuple[int, int]] = []

    def learn(self, user: int, item: int, now: float, past: list[int]) -> None:
        self.counts[:, item] = (
            self.counts[:, item] * np.exp2((self.counted[item] - now) / self.lives[:, 0]) + 1
        )
        self.counted[item] = now
        for steps, earlier in enumerate(reversed(past[-_RULE_STEPS:]), 1):
            self.rules[earlier][item] += 1 / steps
        self.pairs.append((user, item))

    def trends(self, now: float) -> np.ndarray:
        return self.counts * np.exp2((self.counted - now) / self.lives)

    def fit_ease(self, now: float) -> None:
        """Steck, 2019."""
        users, items = np.array(self.pairs).T
        self.fitted = np.argsort(-self.trends(now)[3])[:_EASE_ITEMS]
        shape = users.max() + 1, len(self.counted)
        chosen = (csr_array((np.ones(len(users)), (users, items)), shape)[:, self.fitted] > 0).astype("f4")
        inverse = np.linalg.inv(
            (chosen.T @ chosen).toarray() + _EASE_RIDGE * np.eye(len(self.fitted), dtype="f4")
        )
        self.ease = np.eye(len(inverse), dtype="f4") - inverse / inverse.diagonal()
        self.places = np.full(len(self.counted), -1)
        self.places[self.fitted] = np.arange(len(self.fitted))

    def scores(self, now: float, past: list[int]) -> dict[str, np.ndarray]:
        """A score for every item. Where a list has nothing to say, the last three days' trend fills it."""
        *trends, sales = self.trends(now)
        filler = trends[2] / trends[2].max() / 1e4
        scores = {f"trending, {life}": trend for life, trend in zip(HALF_LIVES, trends, strict=True)}
        scores |= {"bestsellers": sales, "sequential rules": filler.copy()}
        following = self.rules[past[-1]] if past else Counter[int]()
        scores["sequential rules"][list(following)] += list(following.values())
        scores["own most frequent"] = filler + np.bincount(past, minlength=len(filler))
        for window in _EASE_WINDOWS:
            places = np.unique(self.places[past[-window:]])
            score = scores[f"EASE, last {window}"] = filler.copy()
            score[self.fitted] += self.ease[places[places >= 0]].sum(axis=0)
        return scores


def best_ten(scores: np.ndarray, barred: list[int]) -> list[int]:
    scores = scores.copy()
    scores[barred] = -np.inf
    ten = np.argpartition(scores, -10)[-10:]
    return ten[np.argsort(-scores[ten])].tolist()


def gain(slate: list[int], item: int) -> float:
    """nDCG, with one right answer."""
    return 1 / np.log2(2 + slate.index(item)) if item in slate else 0.0
