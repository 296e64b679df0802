"""The protocols of streams.py. Each gives a figure for every scored user, and takes the model's settings."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from stream_data import Log, beauty_sequences, table
from stream_peers import Peers, best_ten, gain

from streamrep import Recommender

SCORED, EASE_FITS, WAIT = 4_000, 8, 600
_EPOCH = 1.6e9


class Event(NamedTuple):
    user: int
    item: int
    time: float
    past: list[int]
    #: The items that a list must leave out, or None if this event is not scored.
    barred: list[int] | None


class Replay:
    """The last fifth of a log, event by event.

    With `repeats`, a list leaves out only the user's last item.
    """

    def __init__(self, log: Log, repeats: bool) -> None:
        rows = log.rows
        self.log, self.repeats, self.start = log, repeats, len(rows) * 4 // 5
        possible = (
            rows.item != rows.groupby("user").item.shift() if repeats else ~rows.duplicated(["user", "item"])
        )
        places = self.start + np.flatnonzero(possible[self.start :])
        self.scored = places[:: max(len(places) // SCORED, 1)]

    def events(self) -> Iterator[Event]:
        pasts, scored = defaultdict[int, list[int]](list), set(self.scored.tolist())
        for number, (user, item, time) in enumerate(self.log.rows.itertuples(index=False)):
            past = pasts[user]
            barred = (past[-1:] if self.repeats else list(set(past))) if number in scored else None
            yield Event(user, item, time, past, barred)
            past.append(item)

    def by_user(self, gains: list[float]) -> np.ndarray:
        """Each user's total, scaled so that their mean is the mean gain. Intervals then count users."""
        totals = pd.Series(gains).groupby(self.log.rows.user.to_numpy()[self.scored]).sum().to_numpy()
        return totals * len(totals) / len(gains)

    def ours(self, **settings: Any) -> np.ndarray:
        """The lists are really served. A hit is a click, and the other places time out in silence."""
        history, gains = self.log.rows[: self.start], []
        known = set(history.item)
        shop = Recommender(
            self.log.described(sorted(known)), reward_timeout=WAIT, default_reward=0, **settings
        )
        shop.agent.advance(history.time.max())
        shop.warm_start(history)
        for number, (user, item, time, _, barred) in enumerate(self.events()):
            if number < self.start:
                continue
            shop.agent.advance(time)
            slate = {} if barred is None else {p.item: p.id for p in shop.recommend(user, 10, exclude=barred)}
            if barred is not None:
                gains.append(gain(list(slate), item))
            if item not in known:
                known.add(item)
                shop.add_items(self.log.described([item]))
            if item in slate:
                shop.observe(slate[item], 1)
            else:
                shop.feedback(user, item, 1)
        return self.by_user(gains)

    def peers(self) -> dict[str, np.ndarray]:
        peers, gains, asked = Peers(self.log.items), defaultdict[str, list[float]](list), 0
        for user, item, time, past, barred in self.events():
            if barred is not None:
                if asked % -(-len(self.scored) // EASE_FITS) == 0:
                    peers.fit_ease(time)
                asked += 1
                for name, scores in peers.scores(time, past).items():
                    gains[name].append(gain(best_ten(scores, barred), item))
            peers.learn(user, item, time, past)
        return {name: self.by_user(values) for name, values in gains.items()}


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
