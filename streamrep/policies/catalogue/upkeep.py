"""The work that no one reward causes. Each call does a bounded share of it, so none pauses for long."""

from collections import deque
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.policies.catalogue.model import Model
from streamrep.policies.catalogue.units import Units
from streamrep.policies.catalogue.users import User
from streamrep.storage.schema import Within, transient

#: A refit takes the items with the most exposure: this many, with this many features in all.
_REFIT_ITEMS, _REFIT_FEATURES = 4_096, 30_000
#: An item that proves good can expect as many showings as the most shown one has had, and at least these.
_LEAST_HORIZON = 2_000.0
#: After a refit, each call solves this many rows again.
_SWEEP = 1_024
#: The latest users are taught again in turn, from the rows as they now are: this many entries for a reward.
_REVISITED, _REVISIT_ENTRIES = 5_000, 12


@dataclass(slots=True, eq=False)
class Upkeep:
    #: How many rewards have been learned, and the count at which the next refit is due.
    rewards: Annotated[int, Within(0)] = 0
    due: Annotated[int, Within(0)] = 0
    #: The rows before this one have not been solved since the last refit.
    stale: Annotated[int, Within(0, "items")] = 0
    #: How many entries may be revisited now.
    allowance: int = 0
    revisits: deque[User] = transient(factory=deque)

    def count(self, user: User) -> None:
        self.rewards, self.allowance = self.rewards + 1, self.allowance + _REVISIT_ENTRIES
        self.queue(user)

    def queue(self, user: User) -> None:
        if user.key and not user.queued:
            user.queued = True
            self.revisits.append(user)
            if len(self.revisits) > _REVISITED:
                self.revisits.popleft().queued = False

    def refit(self, model: Model, units: Units) -> None:
        """Bring the prior up to date. Refits come at every reward at first, and then ever more seldom."""
        record, items = model.prior.record[0], model.items[: model.count]
        model.prior.rescale(_variance(record, units))
        exposure = np.ascontiguousarray(items["exposure"])
        chosen = np.flatnonzero(exposure > 1e-6)
        if len(chosen) > _REFIT_ITEMS:
            chosen = chosen[np.argpartition(-exposure[chosen], _REFIT_ITEMS)[:_REFIT_ITEMS]]
        chosen = model.features.within(chosen[np.argsort(-exposure[chosen], kind="stable")], _REFIT_FEATURES)
        record["horizon"] = items["traffic"][chosen].max(initial=_LEAST_HORIZON)
        model.prior.refit(items, chosen, model.features, self.rewards)
        model.prior.find_axes(model.rows[chosen, 1:], exposure[chosen])
        self.due = self.rewards + min(1 + self.rewards // 16, max(500, model.count // 100))
        self.stale = model.count

    def tend(self, model: Model) -> None:
        if self.stale:
            start = max(self.stale - _SWEEP, 0)
            model.solve(np.arange(start, self.stale))
            self.stale = start
        if not self.revisits:
            self.allowance = 0
        # Several users at a time, since solving their items' rows is one call.
        elif self.allowance >= 16 * _REVISIT_ENTRIES:
            rows = []
            for _ in range(len(self.revisits)):
                user = self.revisits[0]
                self.revisits.rotate(-1)
                model.teach(user)
                rows.append(user.entries["item"][user.entries["exposure"] > 0])
                self.allowance -= len(rows[-1]) + 4
                if self.allowance <= 0:
                    break
            self.allowance = min(self.allowance, 0)
            model.solve(np.unique(np.concatenate(rows)).astype(np.int64))


def _variance(record: np.void, units: Units) -> float:
    """Put the rewards' range and mean in the record. A tenth of the range's square counts as one reward."""
    count, total, squares = record["moments"].tolist()
    low, high = record["low"], record["high"] = units.span()
    record["varied"] = units.low < units.high
    if not record["varied"]:
        # While all rewards are equal, they count as one, and are taken to be better than none.
        count, total, squares = 1 + min(count, 1), total / max(count, 1), squares / max(count, 1)
    record["mean"] = mean = min(max(total / max(count, 1e-9), low), high)
    return float((max(squares - count * mean**2, 0.0) + 0.1 * (high - low) ** 2) / (count + 1))
