"""A visitor signs in: all that is held under one id moves to another.

It takes three steps, so that the two may live on different shards. `belongings` reads what a user has, in
JSON's values and with items by their ids. `receive` adds that to another user, and doing so twice changes
nothing. `give_up` takes it from the first, and passes their waiting slates on.
"""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from streamrep.recommender.model.choices import CHOICE, UNTIMED
from streamrep.recommender.model.response.responses import KEPT, RESPONSE
from streamrep.recommender.model.user import User, key_of

if TYPE_CHECKING:
    from streamrep.recommender.default_state import CatalogueState

_CHOICE = "worth", "weight", "trending", "decision", "kind"
#: The factors' share of a response goes with its user's taste, and is worked out anew.
_RESPONSE = "shown", "lately", "day", "clicks", "exposure", "quality_clicks", "quality_exposure"


def belongings(state: "CatalogueState", name: str) -> dict[str, Any]:
    if (task := state.ledger.find(name)) is None:
        return {"ids": [name], "seen_at": 0.0, "choices": [], "seen": [], "responses": [], "attributes": {}}
    user, ids = state.model.current(task.state), state.catalogue.ids
    choices = user.choices[["item", "time", *_CHOICE]].tolist()
    return {
        "ids": [*(user.earlier_ids or ()), name],
        "seen_at": task.seen,
        "choices": [[ids[row], None if math.isinf(time) else time, *rest] for row, time, *rest in choices],
        "seen": [ids[row] for row in user.seen.tolist()],
        "responses": [[ids[row], *rest] for row, *rest in user.responses[["item", *_RESPONSE]].tolist()],
        "attributes": user.attributes or {},
    }


def receive(state: "CatalogueState", name: str, given: dict[str, Any]) -> None:
    """Where both have an attribute, the receiver's stays."""
    ledger, model, rows = state.ledger, state.model, state.catalogue.rows
    task = ledger.task(name)
    user: User = task.state
    model.refresh(user)
    if given["attributes"]:
        state.set_user(name, given["attributes"] | (user.attributes or {}))
        task = ledger.task(name)
        user = task.state
    held = set(user.choices[["item", "time", "decision", "kind"]].tolist())
    choices = [
        (user.key, time, row, *rest, False)
        for item, at, *rest in given["choices"]
        if (row := rows.get(str(item))) is not None
        and (row, time := UNTIMED if at is None else at, *rest[-2:]) not in held
    ]
    model.choice.insert(user, np.array(choices, CHOICE))
    own, others = user.seen, state.catalogue.find(given["seen"]).astype(np.int32)
    for seen in (others,) if given["seen_at"] >= task.seen else (others, own):
        user.see(seen)
    _add_responses(
        state, user, [(rows[str(item)], *rest) for item, *rest in given["responses"] if str(item) in rows]
    )
    user.earlier_ids = [
        id for id in dict.fromkeys([*(user.earlier_ids or ()), *given["ids"]]) if id != name
    ] or None
    ledger.touch(task)
    task.shown_only = False


def give_up(state: "CatalogueState", name: str, into: str) -> None:
    ledger, model, key = state.ledger, state.model, key_of(name)
    if name != into:
        for part in state.pages, state.contexts, model.units:
            part.move(key, key_of(into))
        for queue in ledger.queues:
            queue.slates.move_user(key, key_of(into), into)
    if (task := ledger.find(name)) is not None:
        model.refresh(user := task.state)
        model.choice.take_back_all(user)
        if user.taste is not None:
            model.response.factors.erase(user.responses, user.taste)
        if user.queued:
            model.response.revisits.remove(user)
        ledger.close(name)


def _add_responses(state: "CatalogueState", user: User, given: list[tuple[Any, ...]]) -> None:
    new, own = np.zeros(len(given), RESPONSE), user.responses.copy()
    for field, values in zip(("item", *_RESPONSE), zip(*given, strict=True), strict=False):
        new[field] = values
    places, kept = {row: place for place, row in enumerate(own["item"].tolist())}, []
    for entry in new:
        if (place := places.get(entry["item"].item())) is None:
            kept.append(entry)
        elif own[list(_RESPONSE)][place] != entry[list(_RESPONSE)]:
            for field in _RESPONSE:
                own[field][place] = (
                    max(own[field][place], entry[field])
                    if field == "day"
                    else own[field][place] + entry[field]
                )
    if given:
        both = np.concatenate([own, np.array(kept, RESPONSE)])
        user.responses = both[np.argsort(both["day"], kind="stable")][-KEPT:]
        rewarded = bool(user.responses["clicks"].any())
        state.model.response.update_user(user, new["item"].astype(np.int64), rewarded)
