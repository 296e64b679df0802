"""What the model has learned of the site as a whole. Nothing here names a person."""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from streamrep.recommender import selection
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model.query import NO_ROWS
from streamrep.recommender.model.user import User
from streamrep.recommender.rules import Rules
from streamrep.recommender.state import Request
from streamrep.serving.dashboard.users import recent
from streamrep.serving.dashboard.words import named
from streamrep.storage.decision_log import Record

_DIRECTIONS, _AT_EACH_END, _LISTED = 3, 2, 8
#: Directions are named among this many of the items that were shown most, so that the names are familiar.
_FAMILIAR = 200


def influences(shop: CatalogueState) -> Iterator[dict[str, float]]:
    """For each of the latest users, how far each signal moves their candidates' shares of the reward.

    That is the total variation distance from the shares that they would have if the signal said the same of
    them all. What slates earned counts as two more signals. Other calls may come between two users.
    """
    for user in list(recent(shop)):
        if len(user.choices) and shop.count > 1:
            yield _influence(shop, user)


def signals(samples: list[dict[str, float]]) -> list[Record]:
    """Each signal's share of all the influence, the largest first."""
    sums = {
        name: sum(sample.get(name, 0.0) for sample in samples) for name in (samples[-1] if samples else ())
    }
    total = sum(sums.values())
    return [
        {"name": name, "share": sums[name] / total} for name in sorted(sums, key=lambda n: -sums[n]) if total
    ]


def _influence(shop: CatalogueState, user: User) -> dict[str, float]:
    model, choice, ask = shop.model, shop.model.choice, shop.ask_of(user)
    selection.fill(shop.catalogue, ask, Rules.of(Request(None), shop.catalogue, NO_ROWS), "personal", 1, 0.0)
    rows, start, parts = choice.query.rows.copy(), 0, {}

    def scores(features: np.ndarray) -> np.ndarray:
        choice.ranker.score(features, len(rows), choice.hidden, choice.scores)
        return np.asarray(model.response.exponent * choice.scores[: len(rows)], float)

    # What each part adds to the log of each candidate's expected reward.
    chosen = scores(features := choice.features[:, : len(rows)].copy())
    for signal, own in choice.active:
        without, at = features.copy(), slice(start, start := start + len(own))
        without[at] = features[at].mean(axis=1, keepdims=True)
        parts[signal.name] = chosen - scores(without)
    assessed = model.assess(ask, rows)
    parts |= {name: np.log(assessed[name].astype(float).clip(1e-30)) for name in ("quality", "lift")}
    chances = softmax(whole := chosen + parts["quality"] + parts["lift"])
    return {name: float(np.abs(softmax(whole - part) - chances).sum() / 2) for name, part in parts.items()}


def on_trial(shop: CatalogueState) -> list[Record]:
    """New items that are still owed impressions."""
    rows = np.flatnonzero(shop.catalogue.owed)[:_LISTED].tolist()
    return [named(shop, shop.catalogue.ids[row]) for row in rows]


def directions(shop: CatalogueState) -> list[Record]:
    model, offered = shop.model, np.flatnonzero(shop.model.offered)
    if len(offered) < 2 * _AT_EACH_END:
        return []
    rows = offered[np.argsort(-model.evidence(offered), kind="stable")[:_FAMILIAR]]
    places = model.directions(rows)
    if not places.size:
        return []
    # The main axes about the mean, since what all items share is popularity and not taste.
    along, sizes, _ = np.linalg.svd(places - places.mean(axis=0), full_matrices=False)
    found = []
    for axis in along.T[sizes > 1e-9][:_DIRECTIONS]:
        order = rows[np.argsort(-axis * np.sign(np.sum(axis**3)))].tolist()
        ends = {"high": order[:_AT_EACH_END], "low": order[: -_AT_EACH_END - 1 : -1]}
        found.append({end: [named(shop, shop.catalogue.ids[row]) for row in at] for end, at in ends.items()})
    return found
