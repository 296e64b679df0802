"""EASE, as a peer in time order. The other peers are those of `streamrep replay`."""

import numpy as np
from scipy.sparse import csr_array

from streamrep.evaluation.live import Event, Request, Stream

#: EASE takes the items that were chosen most lately, and is given this many of the user's latest.
_ITEMS, _RIDGE, EASE_WINDOWS = 3_000, 200, (1, 5, 10_000)
#: The half-lives of the trend that fills a list where EASE has nothing to say, and of that for its items.
_LIVES = np.array([[3.0], [24.0]]) * 86_400


class Ease:
    """Steck, 2019. It is fitted again at the first request after `every` further events."""

    def __init__(self, items: int, every: int) -> None:
        self.every, self.due, self.pairs = every, 0, list[tuple[int, int]]()
        self.counts, self.counted = np.zeros((len(_LIVES), items)), np.zeros(items)

    def learn(self, event: Event) -> None:
        item, kept = event.item, np.exp2((self.counted[event.item] - event.time) / _LIVES[:, 0])
        self.counts[:, item], self.counted[item] = self.counts[:, item] * kept + 1, event.time
        self.pairs.append((event.user, item))

    def scores(self, now: float, past: np.ndarray) -> np.ndarray:
        short, long = self.counts * np.exp2((self.counted - now) / _LIVES)
        if len(self.pairs) >= self.due:
            self.due = len(self.pairs) + self.every
            self._fit(np.argsort(-long)[:_ITEMS])
        scores, places = short / short.max() / 1e4, np.unique(self.places[past])
        scores[self.fitted] += self.weights[places[places >= 0]].sum(axis=0)
        return scores

    def _fit(self, fitted: np.ndarray) -> None:
        users, items = np.array(self.pairs).T
        shape = users.max() + 1, len(self.counted)
        chosen = (csr_array((np.ones(len(users)), (users, items)), shape)[:, fitted] > 0).astype("f4")
        inverse = np.linalg.inv((chosen.T @ chosen).toarray() + _RIDGE * np.eye(len(fitted), dtype="f4"))
        self.fitted, self.weights = fitted, np.eye(len(inverse), dtype="f4") - inverse / inverse.diagonal()
        self.places = np.full(len(self.counted), -1)
        self.places[fitted] = np.arange(len(fitted))


class EaseList:
    """EASE's list from the user's last `window` items. Of those that share a model, one `learns`."""

    def __init__(self, ease: Ease, window: int, learns: bool) -> None:
        self.ease, self.window, self.learns = ease, window, learns

    def begin(self, history: Stream) -> None:
        for event in history.events():
            self.update(event)

    def rank(self, request: Request) -> np.ndarray:
        scores = self.ease.scores(request.time, request.likes[-self.window :])
        return np.array(best_ten(scores, request.excluded.tolist()))

    def update(self, event: Event) -> None:
        if self.learns:
            self.ease.learn(event)


def best_ten(scores: np.ndarray, barred: list[int]) -> list[int]:
    scores = scores.copy()
    scores[barred] = -np.inf
    ten = np.argpartition(scores, -10)[-10:]
    return ten[np.argsort(-scores[ten])].tolist()


def gain(slate: list[int], item: int) -> float:
    """nDCG, with one right answer."""
    return 1 / np.log2(2 + slate.index(item)) if item in slate else 0.0
