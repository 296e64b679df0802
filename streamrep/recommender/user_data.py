"""All that a recommender with the default model holds on one user: ending, erasing and exporting it."""

from typing import Any

from streamrep.core.ids import Id
from streamrep.recommender.model import learning
from streamrep.recommender.model.choices import NO_SEGMENTS
from streamrep.recommender.model.user import User, key_of
from streamrep.recommender.slate_ledger import SlateLedger


def end(ledger: SlateLedger, user: str) -> None:
    for queue in ledger.queues:
        queue.slates.forget_user(key := key_of(user), list(queue.slates.of_user(key)))
    ledger.close(user)


def erase(ledger: SlateLedger, user: str) -> None:
    model, key, task = ledger.learner, key_of(user), ledger.find(user)
    model.choice.erase(key, NO_SEGMENTS if task is None else task.state.segments)
    learning.admit_change(model, model.units.erase(key))
    ledger.erase(user)
    for earlier in [state for state in model.response.revisits if state.key == key]:
        model.erase(earlier)
    model.choice.affinity.fitted = 0


def export(ledger: SlateLedger, ids: list[Id | None], user: str) -> dict[str, Any]:
    """Beside the model's own records, which know items by row, the user's attributes and items by id."""
    model, exported = ledger.learner, ledger.export(user)
    state = model.current(ledger.task(user).state) if ledger.find(user) else User()
    chosen = (state.choices if len(state.choices) else model.choice.log.rows(key_of(user)))["item"].tolist()
    for profile in exported["profiles"]:
        profile["seen_items"] = [ids[row] for row in dict.fromkeys([*chosen, *state.seen.tolist()])]
    exported["pending"] = (
        {"id": number, "time": time, "action": {"item": ids[row], "place": place}}
        for number, time, row, place in ledger.pending_of(user)
    )
    exported["earlier_ids"] = list(state.earlier_ids or ())
    exported["attributes"] = dict(state.attributes or {})
    exported["likes"] = [ids[row] for row in dict.fromkeys(chosen)]
    return exported
