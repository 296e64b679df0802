"""What the model has noticed. Equal events are one entry with a count, and none names its user."""

from dataclasses import dataclass, field

from streamrep.core.records import Event
from streamrep.ledger.ledger import Ledger
from streamrep.recommender.slate_ledger import FOR_ANOTHER_SHARD

SWITCH = "representation_switch"
#: Each kind has its own room, so that a flood of one does not push out a rare switch.
_OF_A_KIND = 20
#: Equal events that are further apart than this many seconds are counted apart.
_APART = 86_400.0


@dataclass(slots=True)
class Noticed:
    kind: str
    reason: str
    #: The dates of the first and the last.
    first: float
    last: float
    count: int = 1


@dataclass(slots=True, eq=False)
class EventCounts:
    #: By kind, the latest last.
    kinds: dict[str, list[Noticed]] = field(default_factory=dict)

    def note(self, ledger: Ledger, event: Event) -> None:
        if event.kind != FOR_ANOTHER_SHARD:
            self.add(Noticed(event.kind, event.reason, ledger.date, ledger.date))

    def add(self, new: Noticed) -> None:
        """Each switch stays an entry of its own, since the charts mark it."""
        held = self.kinds.setdefault(new.kind, [])
        for old in reversed(held) if new.kind != SWITCH else ():
            if old.reason == new.reason and new.first - old.last < _APART and old.first - new.last < _APART:
                held.remove(old)
                first, last = min(old.first, new.first), max(old.last, new.last)
                new = Noticed(new.kind, new.reason, first, last, old.count + new.count)
                break
        held[:] = [*held, new][-_OF_A_KIND:]

    def entries(self) -> list[Noticed]:
        """The latest first."""
        return sorted((each for held in self.kinds.values() for each in held), key=lambda each: -each.last)
