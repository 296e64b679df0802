"""The users who are most likely to want an item. Other calls go on between one user and the next."""

import heapq
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from streamrep.ledger.tasks import Task
from streamrep.recommender.model.model import audience_of

if TYPE_CHECKING:
    from streamrep.recommender.default_state import CatalogueState

#: The lock is held for this many seconds at a time, and is then left to other threads for that many.
_TURN, _PAUSE = 0.002, 0.0005


class Prospect(NamedTuple):
    """`score` is about the chance that the item is the user's next choice."""

    user: str
    score: float


def audience(state: "CatalogueState", lock: threading.RLock, item: str, k: int) -> list[Prospect]:
    with lock:
        rows, users = np.array([state.catalogue.row_of(item)], np.int32), _users(state)
    best: list[tuple[float, str]] = []
    done = False
    while not done:
        with lock:
            end, done = time.perf_counter() + _TURN, True
            for task in users:
                if task is not None:
                    entry = _score(state, task, rows), str(task.name)
                    heapq.heappush(best, entry) if len(best) < k else heapq.heappushpop(best, entry)
                if time.perf_counter() > end:
                    done = False
                    break
        time.sleep(_PAUSE)
    return [
        Prospect(name, score) for score, name in sorted(best, reverse=True) if _is_known(state, lock, name)
    ]


def _users(state: "CatalogueState") -> Iterator[Task | None]:
    """Each user once, as they are when they are reached. None stands for one who was passed over."""
    ledger, cache = state.ledger, state.ledger.user_cache
    names = dict.fromkeys([*ledger.tasks, *(task.name for task in (cache.resident() if cache else ()))])
    for name in names:
        task = ledger.tasks.get(name)
        yield cache.whole(task) if cache is not None and task is not None else task
    for task in cache.rows() if cache is not None else ():
        yield None if task is None or task.name in names else task


def _score(state: "CatalogueState", task: Task, rows: np.ndarray) -> float:
    model, ask = state.model, state.ask_of(task.state)
    shown = model.assess(ask, rows)[0]
    logits = model.choice.scores[: len(model.choice.query.rows)]
    share = 1 / np.exp(np.minimum(logits - logits[0], 60), dtype=np.float64).sum()
    engagement = model.response.level(ask.user, audience_of(ask.user)) / model.response.baseline.level(
        audience_of(ask.user)
    )
    return float(share**model.response.reach * shown["lift"] * engagement)


def _is_known(state: "CatalogueState", lock: threading.RLock, name: str) -> bool:
    """They may have been erased meanwhile."""
    with lock:
        return state.ledger.tasks.get(name) is not None
