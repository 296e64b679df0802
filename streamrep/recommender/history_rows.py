"""What the rows of a table of past feedback mean to the default model."""

from typing import TYPE_CHECKING

import numpy as np

from streamrep.core.text import fold
from streamrep.core.types import Indices, Vector
from streamrep.ledger.eviction import REGULAR
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.model import learning
from streamrep.recommender.model.arrays import Mask
from streamrep.recommender.model.history import Past, Progress, learn_choices, learn_responses
from streamrep.recommender.model.model import Model
from streamrep.recommender.model.response.impressions import FOUND, KNOWN
from streamrep.recommender.model.response.units import FINDINGS
from streamrep.recommender.model.user import User
from streamrep.recommender.slate_ledger import SlateLedger

if TYPE_CHECKING:
    from streamrep.tables import History


def learn_at_once(
    ledger: SlateLedger, items: Items, table: "History", kept: Indices, notes: list[str], progress: Progress
) -> None:
    """Learn those rows of the table. A row counts as the same event would live."""
    if not len(kept):
        return
    model, owners = ledger.learner, table.user[kept]
    # Users in the order of their last rows, so that the latest are evicted last. -1 is an anonymous visitor.
    last = np.full(len(table.users) + 1, -1)
    last[owners], last[-1] = np.arange(len(owners)), -1
    present = np.argsort(last, kind="stable")[np.count_nonzero(last < 0) :]
    last[present] = np.arange(len(present))
    ledger.tick()
    tasks = [ledger.task(str(table.users[user])) for user in present.tolist()]
    users: list[User] = [task.state for task in tasks]
    for user in users:
        model.refresh(user)
    rows = np.array([items.rows.get(str(item), -1) for item in table.items])[table.item[kept]]
    past = Past(last[owners], rows, None if table.time is None else table.time[kept], np.ones(len(kept)))
    rewards = None if table.reward is None else table.reward[kept]
    if table.kind is not None and (model.settings.rewards or rewards is None):
        _learn_kinds(model, users, past, table.kinds, table.kind[kept], ledger.now, progress)
    elif rewards is None:
        learn_choices(model, users, past, False, ledger.now, progress)
    elif (weights := as_likes(rewards, notes)) is not None:
        learn_choices(model, users, past._replace(values=weights), False, ledger.now, progress)
    else:
        _learn_rewards(model, users, past._replace(values=rewards), ledger.now, progress)
    for task, user in zip(tasks, users, strict=True):
        task.shown_only = False
        if not task.listed and len(user.choices) + len(user.seen) >= REGULAR:
            task.uses = REGULAR
    ledger.touch_many(tasks)
    ledger.rewards += len(kept)
    model.response.refit()
    model.response.solve(np.arange(model.count))
    model.response.stale = 0


def as_likes(rewards: Vector, notes: list[str]) -> Vector | None:
    """How much of a like each row is, if the rewards are all equal or look like counts."""
    if 0 < rewards.min() == rewards.max():
        return np.ones(len(rewards))
    low, median, high = np.quantile(rewards, [0, 0.5, 0.999])
    if low > 0 and median < low + (high - low) / 5 and ((low < rewards) & (rewards < high)).any():
        notes.append(
            "The rewards look like counts or amounts, so each row is a like, the larger the stronger."
        )
        return np.sqrt(1 + np.log(np.maximum(rewards / median, 1)))  # type: ignore[no-any-return]
    return None


def _learn_kinds(
    model: Model,
    users: list[User],
    past: Past,
    names: list[str],
    kind: Indices,
    now: float,
    progress: Progress,
) -> None:
    """Where no kinds have been given a worth, they have their usual ones."""
    from streamrep.tables.kinds import worths_of

    declared = model.settings.rewards
    worths = dict(zip(names, worths_of(names, declared), strict=True))
    largest, numbers = (
        max(map(abs, [*worths.values(), *declared.values()])),
        list(map(fold, model.settings.kinds or declared)),
    )
    shares = learning.kind_worths(declared | worths)
    past = past._replace(values=np.array([shares[name] for name in names])[kind])
    if declared:
        past = past._replace(kinds=np.array([1 + numbers.index(fold(name)) for name in names])[kind])
    _learn_chosen(model, users, past, False, now, progress)
    if (values := np.array(list(worths.values()))[kind]).min() < 0:
        unit = model.units.unit if declared else largest
        learn_responses(
            model, users, past._replace(values=values / unit).where(values < 0), None, now, progress
        )


def _learn_rewards(model: Model, users: list[User], past: Past, now: float, progress: Progress) -> None:
    """Two values are impressions and their clicks.

    More are ratings, of which a user's last for an item counts.
    """
    rated, keys = len(np.unique(past.values)) > 2, np.array([*(user.key for user in users), 0])
    if rated:
        pairs = np.where(
            past.owners < 0, -1 - np.arange(len(past.rows)), past.owners * len(model.offered) + past.rows
        )
        past = past.where(np.sort(len(pairs) - 1 - np.unique(pairs[::-1], return_index=True)[1]))
        some = past.where(np.arange(0, len(past.rows), len(past.rows) // FINDINGS + 1))
        model.units.findings.extend(zip(keys[some.owners].tolist(), some.values.tolist(), strict=True))
        for number in np.unique(past.owners[past.owners >= 0]).tolist():
            if len(users[number].responses):
                learning.unrate(model, users[number], past.rows[past.owners == number])
    values, change = model.units.admit_all(past.values, keys[past.owners])
    learning.admit_change(model, change)
    worths = (
        learning.rating_worths(values, float(values.mean()), model.units.least)
        if rated
        else (values > 0).astype(np.float64)
    )
    _learn_chosen(model, users, past._replace(values=worths), not rated, now, progress)
    learn_responses(model, users, past._replace(values=values), FOUND if rated else KNOWN, now, progress)


def _learn_chosen(
    model: Model, users: list[User], past: Past, clicked: bool, now: float, progress: Progress
) -> None:
    """Rows of some worth are choices. The others are only seen."""
    chosen: Mask = past.values > 0
    if chosen.any():
        learn_choices(model, users, past.where(chosen), clicked, now, progress)
    others = past.where(~chosen & (past.owners >= 0))
    order = np.argsort(others.owners, kind="stable")
    owners, starts = np.unique(others.owners[order], return_index=True)
    for owner, rows in zip(owners.tolist(), np.split(others.rows[order], starts[1:]), strict=False):
        users[owner].see(np.array([*dict.fromkeys(rows[::-1].tolist())][:1_000][::-1], np.int32))
