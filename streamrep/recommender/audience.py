"""The users who are most likely to want an item. Other calls go on between one user and the next."""

import heapq
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from streamrep.core.results import Prospect
from streamrep.ledger.tasks import Task
from streamrep.native.threads import in_turns
from streamrep.recommender.model.model import audience_of

if TYPE_CHECKING:
    from streamrep.recommender.default_state import CatalogueState


def audience(state: "CatalogueState", lock: threading.RLock, item: str, k: int) -> list[Prospect]:
    with lock:
        rows = np.array([state.catalogue.row_of(item)], np.int32)
    scored = (
        None if task is None else Prospect(str(task.name), _score(state, task, rows))
        for task in _users(state)
    )
    best = heapq.nlargest(k, in_turns(scored, lock), key=lambda prospect: prospect.score)
    # Some may have been erased meanwhile.
    return list(in_turns((each if state.ledger.tasks.get(each.user) else None for each in best), lock))


def _users(state: "CatalogueState") -> Iterator[Task | None]:
    """Each user once, as they are when they are reached. None stands for one who has gone."""
    if (cache := state.ledger.user_cache) is None:
        yield from map(state.ledger.tasks.get, list(state.ledger.tasks))
    else:
        yield from (task for _, task in cache.rows())


def _score(state: "CatalogueState", task: Task, rows: np.ndarray) -> float:
    model, ask = state.model, state.ask_of(task.state)
    shown = model.assess(ask, rows)[0]
    logits = model.choice.scores[: len(model.choice.query.rows)]
    share = 1 / np.exp(np.minimum(logits - logits[0], 60), dtype=np.float64).sum()
    engagement = model.response.level(ask.user, audience_of(ask.user)) / model.response.baseline.level(
        audience_of(ask.user)
    )
    return float(share**model.response.reach * shown["lift"] * engagement)
