"""The protocols of catalogues.py. Each returns its methods by name, ready to be run.

A method returns a figure for each user. Names such as "EASE, λ=50" are settings of one method, which
is reported at its best.
"""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import catalogue_peers as peers
import numpy as np
import pandas as pd
from catalogue_data import Data, likes, ratings
from scipy.sparse import csr_array

from streamrep import Recommender

OURS = "streamrep"
Methods = dict[str, Callable[[], np.ndarray]]

_LEAST_LIKES = 5
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class Trial(NamedTuple):
    folder: Path
    data: str
    seed: int
    validation: bool

    def split(self, count: int, share: float) -> tuple[np.ndarray, np.ndarray]:
        """Masks of what is given and what is hidden, among `count` likes, users or items.

        The test split is the same for every seed. Validation drops it, and hides a share of the rest.
        """
        test = np.random.default_rng(2025).random(count) < share
        hidden = ~test & (np.random.default_rng(self.seed).random(count) < share) if self.validation else test
        return ~test & ~hidden, hidden


def ndcg(slates: np.ndarray, wanted: csr_array) -> np.ndarray:
    """nDCG@10 of each user who has something to find."""
    counts = np.diff(wanted.indptr)
    gains = np.take_along_axis(wanted.toarray(), slates, 1) @ _DISCOUNTS
    return gains[counts > 0] / _DISCOUNTS.cumsum()[np.minimum(counts[counts > 0], 10) - 1]


def _row(matrix: csr_array, user: int) -> np.ndarray:
    return matrix.indices[matrix.indptr[user] : matrix.indptr[user + 1]]


def _warmed(items: Any, history: pd.DataFrame, seed: int) -> Recommender:
    shop = Recommender(items, seed=seed)
    shop.warm_start(history.rename(columns={"rating": "reward"}))
    return shop


def _top_tens(data: Data, history: pd.DataFrame, seed: int) -> np.ndarray:
    shop, seen = _warmed(data.described(()), history, seed), data.matrix(history)
    slates = (shop.recommend(user, 10, exclude=_row(seen, user).tolist()) for user in range(data.shape[0]))
    return np.array([[place.item for place in slate] for slate in slates])


def _offline(data: Data, history: pd.DataFrame, hidden: pd.DataFrame, seed: int, **models: Any) -> Methods:
    seen, wanted = data.matrix(history), data.matrix(hidden)

    def scored(model: Callable[[], np.ndarray]) -> np.ndarray:
        return ndcg(peers.top(model(), seen), wanted)

    ours = {OURS: lambda: ndcg(_top_tens(data, history, seed), wanted)}
    models = {"popularity": lambda: seen.sum(axis=0)} | models
    return ours | {name: partial(scored, model) for name, model in models.items()}


def top_ten(trial: Trial) -> Methods:
    """A random fifth of the likes is hidden. Each user gets ten items that are not in their history."""
    data = likes(trial.folder, trial.data, _LEAST_LIKES)
    history, hidden = (data.rows[part] for part in trial.split(len(data.rows), 0.2))
    seen = data.matrix(history)
    models = {f"EASE, λ={ridge}": partial(peers.ease, seen, ridge) for ridge in (50, 200, 600)}
    models["iALS"] = partial(peers.ials, seen, trial.seed)
    return _offline(data, history, hidden, trial.seed, **models)


def top_ten_by_time(trial: Trial) -> Methods:
    """The history keeps its stars. Each user's last fifth is hidden, and its ratings of 4 or more count."""
    data = ratings(trial.folder, trial.data)
    history = data.rows
    for _ in range(1 + trial.validation):
        users = history.groupby("user").user
        late = users.cumcount() >= users.transform("size") * 4 // 5
        history, hidden = history[~late], history[late]
    rated, liked = data.matrix(history), data.matrix(history[history.rating >= 4])
    models = {
        "iALS": partial(peers.ials, rated, trial.seed),
        "iALS on likes": partial(peers.ials, liked, trial.seed),
    } | {f"EASE on likes, λ={ridge}": partial(peers.ease, liked, ridge) for ridge in (50, 200, 600)}
    return _offline(data, history, hidden[hidden.rating >= 4], trial.seed, **models)


def top_ten_of_complete(trial: Trial) -> Methods:
    """2,000 users who rated everything give 30 random ratings each. The ten served earn their true ones."""
    whole, rng = ratings(trial.folder, trial.data), np.random.default_rng(trial.seed)
    order = np.random.default_rng(2025).permutation(whole.shape[0])
    users = rng.choice(order[2_000:], 2_000, replace=False) if trial.validation else order[:2_000]
    truth = whole.matrix(whole.rows, "rating").toarray()[users]
    owners, items = np.repeat(np.arange(2_000), 30), rng.random(truth.shape).argsort()[:, :30].ravel()
    history = pd.DataFrame({"user": owners, "item": items, "rating": truth[owners, items].astype(float)})
    data, means = Data(history, whole.attributes), history.groupby("item").rating.mean().to_numpy()

    def earned(slates: np.ndarray) -> np.ndarray:
        return np.take_along_axis(truth, slates, 1).mean(axis=1)

    return {
        OURS: lambda: earned(_top_tens(data, history, trial.seed)),
        "popularity": lambda: earned(peers.top(means, data.matrix(history))),
    }


def _visit(shop: Recommender, user: int, rewards: np.ndarray, turns: int, **rules: Any) -> list[int]:
    shown: list[int] = []
    for _ in range(turns):
        (place,) = shop.recommend(user, exclude=shown, **rules)
        shop.observe(place.id, float(rewards[place.item]))
        shown.append(place.item)
    return shown


def new_users(trial: Trial) -> Methods:
    """Nine users in ten are the history. Each of the rest gets 40 items, one at a time and none twice."""
    data = likes(trial.folder, trial.data)
    given, hidden = trial.split(data.shape[0], 0.1)
    history, truth = data.rows[given[data.rows.user]], data.matrix(data.rows).toarray()
    users = np.random.default_rng(trial.seed).permutation(np.flatnonzero(hidden)).tolist()
    best = np.argsort(-data.matrix(history).sum(axis=0))[:40]

    def ours() -> np.ndarray:
        shop = _warmed(data.described(()), history, trial.seed)
        return np.array([truth[user, _visit(shop, user, truth[user], 40)].sum() for user in users])

    return {OURS: ours, "popularity": lambda: truth[users][:, best].sum(axis=1)}


def from_nothing(trial: Trial, names: tuple[str, ...] = ()) -> Methods:
    """No history. Each user in turn gets 20 items of the whole catalogue, and a like earns 1."""
    data = likes(trial.folder, trial.data)
    truth, everything = data.matrix(data.rows).toarray(), np.arange(data.shape[1])
    users = np.random.default_rng(trial.seed).permutation(len(truth)).tolist()

    def ours() -> np.ndarray:
        shop = Recommender(data.described(names), seed=trial.seed)
        return np.array([truth[user, _visit(shop, user, truth[user], 20)].mean() for user in users])

    return {OURS: ours} | _sampling(truth, users, lambda _: everything, 20, trial.seed)


def among_rated(trial: Trial, turns: int, names: tuple[str, ...] = ()) -> Methods:
    """No history. Users come in order, get some of the items that they rated, and then leave for good."""
    data = ratings(trial.folder, trial.data)
    truth, rated = data.matrix(data.rows, "rating").toarray(), partial(_row, data.matrix(data.rows))
    users = list(range(len(truth)))
    if trial.validation:
        users = np.random.default_rng(trial.seed).permutation(users).tolist()

    def ours() -> np.ndarray:
        shop, earned = Recommender(data.described(names), seed=trial.seed), []
        for user in users:
            shown = _visit(shop, user, truth[user], turns, eligible=rated(user).tolist())
            earned.append(truth[user, shown].mean())
            shop.end_user(user)
        return np.array(earned)

    return {OURS: ours} | _sampling(truth, users, rated, turns, trial.seed)


def _sampling(truth: np.ndarray, users: list[int], offered: Callable, turns: int, seed: int) -> Methods:
    def play(spread: float) -> np.ndarray:
        bandit = peers.GaussianSampling(truth.shape[1], spread, seed)
        return np.array([truth[u, bandit.visit(offered(u), truth[u], turns)].mean() for u in users])

    return {f"popularity, spread {spread}": partial(play, spread) for spread in (0.125, 0.5)}


def fresh_items(trial: Trial, own_tastes: bool) -> Methods:
    """Ten articles appear each hour and live for five. Each of 60 hours has 300 slates of five."""
    rng = np.random.default_rng([trial.seed, 2])
    topics, base = rng.integers(8, size=600), rng.normal(-3.2, 0.8, 600)
    tastes = np.where(rng.random((500, 8)) < 0.25, 1.2, -0.4) * own_tastes
    chances = 1 / (1 + np.exp(-base - tastes[:, topics]))
    readers, draws = rng.integers(500, size=(60, 300)).tolist(), rng.random((60, 300, 5))

    def ours() -> np.ndarray:
        shop, total = Recommender(seed=trial.seed), 0.0
        for hour in range(60):
            shop.add_items({n: {"topic": f"topic {topics[n]}"} for n in range(10 * hour, 10 * hour + 10)})
            shop.retire_items(range(10 * max(hour - 5, 0), 10 * max(hour - 4, 0)))
            for reader, uniforms in zip(readers[hour], draws[hour], strict=True):
                for place, uniform in zip(shop.recommend(reader, 5), uniforms, strict=True):
                    shop.observe(place.id, float(uniform < chances[reader, place.item]))
                    total += chances[reader, place.item]
        return np.array([total / draws.size])

    def sampling(spread: float) -> np.ndarray:
        bandit, total = peers.BetaSampling(600, spread, trial.seed), 0.0
        for hour in range(60):
            live = np.arange(10 * max(hour - 4, 0), 10 * hour + 10)
            for reader, uniforms in zip(readers[hour], draws[hour], strict=True):
                slate = bandit.slate(live, 5)
                bandit.learn(slate, uniforms < chances[reader, slate])
                total += chances[reader, slate].sum()
        return np.array([total / draws.size])

    return {OURS: ours} | {f"Beta sampling, spread {s}": partial(sampling, s) for s in (0.25, 0.5, 1)}


@cache
def _embedded(folder: Path, name: str) -> np.ndarray:
    from streamrep.recommender.catalogue.sentence_embeddings import SentenceEmbedder

    return SentenceEmbedder()(
        [(row["title"] or {"text": ""})["text"] for row in likes(folder, name, _LEAST_LIKES).attributes]
    )


def cold_items(trial: Trial, names: tuple[str, ...]) -> Methods:
    """A fifth of the items lose all their history. Each user gets ten of those.

    The name "meaning" stands for the sentence embedding of the title.
    """
    data = likes(trial.folder, trial.data, _LEAST_LIKES)
    if "meaning" in names:
        pairs = zip(data.attributes, _embedded(trial.folder, trial.data), strict=True)
        data = Data(data.rows, [row | {"meaning": vector} for row, vector in pairs])
    given, hidden = trial.split(data.shape[1], 0.2)
    history, wanted = data.rows[given[data.rows.item]], data.matrix(data.rows[hidden[data.rows.item]])
    cold = np.flatnonzero(hidden)

    def ours() -> np.ndarray:
        items = data.described(names)
        kept = np.flatnonzero(given | hidden).tolist()
        shop = _warmed({item: items[item] for item in kept} if names else kept, history, trial.seed)
        slates = (shop.recommend(user, 10, eligible=cold.tolist()) for user in range(data.shape[0]))
        return ndcg(np.array([[place.item for place in slate] for slate in slates]), wanted)

    def ranked(scores: np.ndarray) -> np.ndarray:
        return ndcg(cold[np.argsort(-scores)[:, :10]], wanted)

    def nearest() -> np.ndarray:
        x = peers.features(list(data.described(names).values()))
        return ranked(data.matrix(history) @ (x @ x[cold].T).toarray())

    chance = {"random": lambda: ranked(np.random.default_rng(trial.seed).random((data.shape[0], len(cold))))}
    return {OURS: ours} | chance | ({"similar to history": nearest} if names else {})
