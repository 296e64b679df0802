"""Learning a table of past feedback: which rows count, what they mean, and showing how far it has got."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamrep.agent import Agent
from streamrep.core.errors import InputError
from streamrep.core.types import Indices, Vector
from streamrep.ledger.eviction import REGULAR
from streamrep.policies.catalogue.history import Progress, learn_history
from streamrep.recommender.shop import CatalogueState
from streamrep.recommender.state import RecommenderState
from streamrep.tables import History
from streamrep.tables.kinds import worths_of
from streamrep.tables.matching import is_identifier, match_items

_LOG = logging.getLogger("streamrep")
#: On a terminal, progress is shown for a table of this many rows.
_LONG = 100_000


class Learned(int):
    """How many rows `warm_start` learned.

    Attributes:
        dropped: Rows that equalled an earlier one in every field, time included.
        skipped: Rows whose item was not on offer.
        notes: What was assumed of the table.
    """

    dropped: int
    skipped: int
    notes: list[str]


def learn(
    state: RecommenderState, agent: Agent, table: History, skip_unknown: bool, show: bool | None
) -> Learned:
    """Nothing is learned unless the whole table is sound."""
    if isinstance(state, CatalogueState) and not all(state.offers(str(item)) for item in table.items):
        rows = state.catalogue.rows
        identifiers = state.catalogue.attributes.select(list(rows.values()), is_identifier)
        table = match_items(table, list(rows), identifiers)
    notes = list(table.notes)
    rewards, weights = _meaning(table, state.kinds if isinstance(state, CatalogueState) else {}, notes)
    if not state.has_had_items:
        state.add(table.items, None)
    # An item that is hidden or retired still tells what its buyers like.
    has = state.catalogue.rows.__contains__ if isinstance(state, CatalogueState) else state.offers
    known = np.array([has(str(item)) for item in table.items])
    if not known.all() and not skip_unknown:
        raise InputError(
            f"the table has {np.count_nonzero(~known):,} items that are not on offer, such as "
            f"{str(table.items[int(np.argmin(known))])!r}; add them, or pass skip_unknown=True"
        )
    kept = np.flatnonzero(known[table.item])
    with _progress(
        len(kept), len(kept) >= _LONG and sys.stderr.isatty() if show is None else show
    ) as progress:
        if isinstance(state, CatalogueState):
            _learn_at_once(
                state, table, kept if weights is None else kept[weights[kept] > 0], rewards, weights, progress
            )
        else:
            for count, row in enumerate(kept.tolist()):
                if table.user[row] < 0:
                    continue
                user, item = str(table.users[table.user[row]]), str(table.items[table.item[row]])
                state.learn(agent, user, item, 1.0 if table.reward is None else float(table.reward[row]))
                if not count % 4_096:
                    progress(f"row {count:,}")
    if table.dropped:
        notes.append(
            f"{table.dropped:,} rows were dropped, since each equalled an earlier one in every field."
        )
    for note in notes:
        _LOG.warning("warm_start: %s", note)
    learned = Learned(len(kept))
    learned.dropped, learned.skipped, learned.notes = table.dropped, len(table) - len(kept), notes
    return learned


def _meaning(
    table: History, kinds: dict[str, float], notes: list[str]
) -> tuple[Vector | None, Vector | None]:
    """The rows' rewards; or, if they are likes, None and how much of a like each is."""
    rewards = table.reward
    if table.kind is not None and (kinds or rewards is None):
        sizes = np.array(worths_of(table.kinds, kinds))[table.kind]
        return None, sizes / (sizes.max() if sizes.max() > 0 else 1.0)
    if rewards is None or 0 < rewards.min() == rewards.max():
        return None, None
    low, median, high = np.quantile(rewards, [0, 0.5, 0.999])
    if low > 0 and median < low + (high - low) / 5 and ((low < rewards) & (rewards < high)).any():
        notes.append(
            "The rewards look like counts or amounts, so each row is a like, the larger the stronger."
        )
        return None, 1 + np.log(np.maximum(rewards / median, 1))
    return rewards, None


def _learn_at_once(
    state: CatalogueState,
    table: History,
    kept: Indices,
    rewards: Vector | None,
    weights: Vector | None,
    progress: Progress,
) -> None:
    if not len(kept):
        return
    ledger, owners = state.ledger, table.user[kept]
    names: list[str | None] = [*map(str, table.users), *[None] * np.count_nonzero(owners < 0)]
    owners[owners < 0] = np.arange(len(table.users), len(names))
    last = np.full(len(names), -1)
    last[owners] = np.arange(len(owners))
    present = np.argsort(last)[np.count_nonzero(last < 0) :]
    last[present] = np.arange(len(present))
    ledger.tick()
    tasks = [state.task(names[user]) for user in present.tolist()]
    rows = np.array([state.catalogue.rows.get(str(item), -1) for item in table.items])[table.item[kept]]
    rewards, weights = (None if column is None else column[kept] for column in (rewards, weights))
    users = [task.state for task in tasks]
    learn_history(
        state.learner, users, last[owners], rows, rewards, weights, table.time is not None, progress
    )
    for task, user in zip(tasks, users, strict=True):
        if not task.listed and len(user.entries) >= REGULAR:
            task.uses = REGULAR
    ledger.touch_many([task for task in tasks if not task.closed])
    ledger.rewards += len(kept)


@contextmanager
def _progress(rows: int, show: bool) -> Iterator[Progress]:
    if not show:
        yield lambda stage: None
        return
    from rich import progress
    from rich.console import Console

    columns: tuple[Any, ...] = progress.SpinnerColumn(), "{task.description}", progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=Console(stderr=True)) as bar:
        task = bar.add_task(f"Learning {rows:,} rows")
        yield lambda stage: bar.update(task, description=f"Learning {rows:,} rows: {stage}")
        bar.update(task, description=f"Learned {rows:,} rows")
