"""The protocols of streams.py. Each gives a figure for every scored user, and takes the model's settings."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from stream_data import Log, beauty_sequences, table
from stream_peers import EASE_WINDOWS, Ease, EaseList, best_ten, gain

from streamrep import Recommender
from streamrep.evaluation.live import LivePolicy, Stream, play
from streamrep.evaluation.live_baselines import Again, Rules, Trending, filling_half_life, half_lives
from streamrep.evaluation.live_policies import Served

EASE_FITS, WAIT = 8, 600
_EPOCH = 1.6e9


class Replay:
    """The last fifth of a log, event by event, as `streamrep replay` plays it.

    With `repeats`, a list leaves out only the user's last item.
    """

    def __init__(self, log: Log, repeats: bool) -> None:
        self.log, self.repeats, self.start = log, repeats, len(log.rows) * 4 // 5
        self.stream = Stream.of_likes(log.rows.user, log.rows.item, log.rows.time)

    def ours(self, **settings: Any) -> np.ndarray:
        shop = Recommender(reward_timeout=WAIT, default_reward=0, **settings)
        users, items = range(self.stream.user.max() + 1), range(self.log.items)
        return self._by_user({"ours": Served(shop, users, items, self.log.described)})["ours"]

    def peers(self) -> dict[str, np.ndarray]:
        """Replay's own baselines, and EASE."""
        items, lives = self.log.items, half_lives(self.stream.time[: self.start])
        filling = filling_half_life(lives)
        ease = Ease(items, every=-(-(len(self.stream) - self.start) // EASE_FITS))
        return self._by_user(
            {
                **{f"trending, {life:g} s": Trending(items, life) for life in lives},
                "bestsellers": Trending(items),
                "sequential rules": Rules(items, filling),
                "own most frequent": Again(items, filling),
                **{f"EASE, last {n}": EaseList(ease, n, learns=n == EASE_WINDOWS[0]) for n in EASE_WINDOWS},
            }
        )

    def _by_user(self, policies: dict[str, LivePolicy]) -> dict[str, np.ndarray]:
        """Each user's total, scaled so that their mean is the mean gain. Intervals then count users."""
        played = play(self.stream, self.start, policies, repeats=self.repeats)
        users, owners = np.unique(self.stream.user[played.rows[played.counted]], return_inverse=True)
        return {name: np.bincount(owners, played.gains(name)) * len(users) / len(owners) for name in policies}


class Baskets:
    """Half of each basket of a log's last quarter is given, and ten items seek the other half."""

    def __init__(self, log: Log, seed: int) -> None:
        rows, rng = log.rows, np.random.default_rng(seed)
        early = rows.time <= rows.time.quantile(0.75)
        self.log, self.history = log, rows[early]
        later = [
            rng.permutation(items).tolist() for items in rows[~early].groupby(["time", "user"]).item.unique()
        ]
        self.halves = [(b[: len(b) // 2], set(b[len(b) // 2 :])) for b in later if len(b) > 1]

    def ours(self, **settings: Any) -> np.ndarray:
        shop = Recommender(self.log.described(list(range(self.log.items))), **settings)
        shop.agent.advance(self.history.time.max())
        shop.warm_start(self.history)
        slates = (shop.preview(None, 10, recent_items=given, exclude=given) for given, _ in self.halves)
        return self._precisions([[place.item for place in slate] for slate in slates])

    def peers(self) -> dict[str, np.ndarray]:
        """The sum of the cosines of being in one basket."""
        numbers = self.history.groupby(["time", "user"]).ngroup().to_numpy()
        shape = numbers.max() + 1, self.log.items
        bought = csr_array((np.ones(len(numbers), "f4"), (numbers, self.history.item)), shape)
        together = (bought.T @ bought).toarray()
        lengths = np.sqrt(np.maximum(together.diagonal(), 1))
        cosines = together / lengths / lengths[:, None]
        slates = [best_ten(cosines[given].sum(axis=0), given) for given, _ in self.halves]
        return {"bought together": self._precisions(slates)}

    def _precisions(self, slates: list[list[int]]) -> np.ndarray:
        return np.array(
            [len(rest.intersection(s)) / 10 for s, (_, rest) in zip(slates, self.halves, strict=True)]
        )


def beauty(folder: Path, validation: bool, seed: int, **settings: Any) -> np.ndarray:
    """Each user's last item, among all. The one before it is given with the request, and is never learned."""
    sequences, tags = beauty_sequences(folder, seed, validation)
    shop = Recommender({item: {"tags": own} for item, own in enumerate(tags)}, seed=seed, **settings)
    shop.agent.advance(_EPOCH + 3_600)
    rows = [
        (user, item, _EPOCH + 3_600 * place / len(own))
        for user, own in enumerate(sequences)
        for place, item in enumerate(own[:-2])
    ]
    shop.warm_start(pd.DataFrame(rows, columns=["user", "item", "time"]))
    slates = (
        shop.preview(u, 10, recent_items=own[-2:-1], exclude=own[:-1]) for u, own in enumerate(sequences)
    )
    return np.array([gain([p.item for p in s], own[-1]) for s, own in zip(slates, sequences, strict=True)])


def diginetica(folder: Path, validation: bool, seed: int, **settings: Any) -> np.ndarray:
    """The reciprocal rank of the next item in a list of 20, after each beginning of a later visit."""
    early, late = (table(folder, f"diginetica/{part}") for part in ("train", "test"))
    if validation:
        last = early.session > early.session.quantile(0.95)
        early, late = early[~last], early[last & early.item.isin(early.item[~last])]
    times = _EPOCH + 70.0 * early.session + early.order
    shop = Recommender(early.item.unique().tolist(), seed=seed, max_tasks=10**6, **settings)
    shop.agent.advance(times.max() + 70)
    shop.warm_start(pd.DataFrame({"user": early.session, "item": early.item, "time": times}))
    ranks = []
    for visit in late.groupby("session").item.agg(list):
        for seen, item in enumerate(visit[1:], 1):
            slate = [place.item for place in shop.preview(None, 20, recent_items=visit[:seen])]
            ranks.append(1 / (1 + slate.index(item)) if item in slate else 0.0)
    return np.array(ranks)
