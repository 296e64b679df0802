"""Slates, impressions and rewards, by placement and arm. A reward is credited to the time of its slate."""

from dataclasses import dataclass, field
from typing import NamedTuple

from streamrep.core.ids import Id
from streamrep.serving.figures.events import EventCounts
from streamrep.serving.figures.items import SHOWN, ItemCounts
from streamrep.serving.figures.series import Key, Table

#: What a series counts: slates, with their impressions as its sum; slates' rewards of one kind, with their
#: worth; or what users did elsewhere, with no sum, since an order's amount must go when its user is erased.
SLATES, REWARDS, ELSEWHERE = "slates", "rewards", "elsewhere"
#: The kinds of a reward that is a plain number, and of a refund.
POSITIVE, NOT_POSITIVE, REFUND = "reward", "reward of 0 or less", "{} refund"
#: Past this many series, further placements are counted together.
MAX_SERIES, OTHER = 1_000, "(other placements)"
#: A placement, an experiment and an arm, for what has none.
NOWHERE = None, None, None


class Cell(NamedTuple):
    """The key of a series."""

    placement: str | None
    experiment: str | None
    arm: str | None
    measure: str
    kind: str | None


@dataclass(slots=True, eq=False)
class SlateTable(Table):
    def admitted(self, key: Key) -> Key:
        return key if key in self.series or len(self.series) < MAX_SERIES else (OTHER, *key[1:])


@dataclass(slots=True, eq=False)
class Figures:
    slates: SlateTable = field(default_factory=SlateTable)
    items: ItemCounts = field(default_factory=ItemCounts)
    events: EventCounts = field(default_factory=EventCounts)
    #: Requests by their result, and by their latency. They are not logged, so a kill loses the latest.
    requests: Table = field(default_factory=Table)

    def served(self, time: float, where: Key, places: int, items: list[Id] | None = None) -> None:
        """`where` is a placement, an experiment and an arm."""
        self.slates.add(time, (*where, SLATES, None), 1, places)
        if items:
            self.items.add(time, SHOWN, items)

    def rewarded(self, time: float, where: Key, kind: str, worth: float, item: Id | None = None) -> None:
        self.slates.add(time, (*where, REWARDS, kind), 1, worth)
        if item is not None:
            self.items.add(time, kind, [item])

    def withdraw(self, time: float, where: Key, kind: str, worth: float) -> None:
        """Take a reward's worth out of the sums. It is still counted."""
        self.slates.flush()
        self.slates.add(time, (*where, REWARDS, kind), 0, -worth)

    def found(self, time: float, kind: str) -> None:
        self.slates.add(time, (*NOWHERE, ELSEWHERE, kind), 1, 0.0)

    def totals(self) -> dict[Cell, tuple[float, float]]:
        return {Cell._make(key): sums for key, sums in self.slates.totals().items()}


def label(kind: str | None, worth: float, is_refund: bool = False) -> str:
    """What a reward is counted as."""
    if kind is None:
        return POSITIVE if worth > 0 else NOT_POSITIVE
    return REFUND.format(kind) if is_refund else kind
