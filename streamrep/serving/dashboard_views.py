"""What a dashboard shows of a model's items and users."""

from typing import Any

import numpy as np

from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.results import Explanation
from streamrep.recommender import Recommender
from streamrep.recommender.catalogue.named_values import Values
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.recommender import state_of
from streamrep.serving.recent_activity import Activity
from streamrep.storage.decision_log import Record

_LISTED, _PREVIEWED, _DIRECTIONS, _AT_EACH_END = 6, 10, 3, 2
#: An item is little known while it has less than this share of the evidence on a usual impression's item.
_LITTLE = 0.2
#: Directions are named among this many of the items that were shown most, so that the names are familiar.
_FAMILIAR = 200
_SHOWN_CHARACTERS, _REASONS = 200, 2


def of_catalogue(shop: Recommender, activity: Activity) -> Record:
    state, shown = state_of(shop), activity.impressions()
    rising = [_named(shop, item) | {"before": a, "after": b} for item, a, b in activity.rising(_LISTED)]
    found: Record = {"items": state.count, "rising": rising, "explored": [], "directions": []}
    if isinstance(state, CatalogueState):
        known = {item: state.evidence(str(item)) for item in shown if state.offers(str(item))}
        usual = np.average(list(known.values()), weights=[shown[item] for item in known]) if known else 0
        little = [item for item, _ in shown.most_common() if known.get(item, usual) < _LITTLE * usual]
        found["explored"] = [
            _named(shop, item) | {"shown": shown[item], "outcomes": known[item]} for item in little[:_LISTED]
        ]
        found["directions"] = _directions(shop, state)
    return found


def of_user(shop: Recommender, user: str) -> Record:
    state = state_of(shop)
    task = state.ledger.find(user)
    found: Record = {"user": user, "known": task is not None, "attributes": {}, "preview": None}
    if isinstance(state, CatalogueState):
        found["attributes"] = _written(task.state.attributes or {}) if task else {}
        explained = (shop.explain(user, entry.item) for entry in shop.preview(user, _PREVIEWED))
        found["preview"] = [
            _named(shop, e.item) | {"score": e.score, "why": _why(shop, e)} for e in explained
        ]
    return found


def of_item(shop: Recommender, item: str, activity: Activity) -> Record:
    state = state_of(shop)
    if not state.offers(item):
        raise InputError(f"item {item!r} is not on offer")
    shown = sum(count for each, count in activity.impressions().items() if str(each) == item)
    found: Record = _named(shop, item) | {"attributes": {}, "shown": shown, "outcomes": None, "similar": None}
    if isinstance(state, CatalogueState):
        found["attributes"], found["outcomes"] = _written(state.attributes_of(item)), state.evidence(item)
        found["similar"] = [_named(shop, e.item) | {"score": e.score} for e in shop.similar(item, _PREVIEWED)]
    return found


def _directions(shop: Recommender, state: CatalogueState) -> list[Record]:
    model, offered = state.model, np.flatnonzero(state.model.offered)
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
        found.append(
            {end: [_named(shop, state.catalogue.ids[row]) for row in at] for end, at in ends.items()}
        )
    return found


def _named(shop: Recommender, item: Id | None) -> Record:
    """An item with its title: the attribute of that name, or else its first text."""
    state = state_of(shop)
    described = isinstance(state, CatalogueState) and state.offers(str(item))
    values = state.attributes_of(str(item)) if described else {}  # type: ignore[attr-defined]
    titles = [value for name, value in values.items() if name.lower() in ("title", "name", "label")]
    titles += [value for value in values.values() if isinstance(value, dict)]
    return {"item": str(item), "title": _words(titles[0]) if titles else None}


def _why(shop: Recommender, explained: Explanation) -> str:
    """The strongest reasons, with items by their titles."""
    words = []
    for reason in explained.reasons[:_REASONS]:
        title = None if reason.item is None else _named(shop, reason.item)["title"]
        words.append(reason.naming(title) if title else reason.text)
    if explained.exploration > max(explained.score - explained.exploration, 0) / 2:
        words.append("little is known of it yet")
    elif not words and explained.past and explained.taste > 0:
        past = _named(shop, explained.past[0].item)
        words.append(f"does well with people who liked {past['title'] or past['item']}")
    text = "; ".join(words) or "does well with most people"
    return f"{text[0].upper()}{text[1:]}."


def _written(values: Values) -> dict[str, str]:
    return {name: _words(value) for name, value in values.items() if value is not None}


def _words(value: Any) -> str:
    if isinstance(value, list):
        value = ", ".join(map(_words, value[:_SHOWN_CHARACTERS]))
    words = (
        value["text"] if isinstance(value, dict) else f"{value:.12g}" if isinstance(value, float) else value
    )
    return str(words if len(words) <= _SHOWN_CHARACTERS else words[:_SHOWN_CHARACTERS] + "…")
