"""The figures that are worked out from the store, each in this one place."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from streamrep.serving.figures.store import REWARDS, SLATES, Cell

#: Each series's count and sum, over some time.
Totals: TypeAlias = Mapping[Cell, tuple[float, float]]
_Group = TypeVar("_Group")


@dataclass(slots=True)
class Sums:
    slates: int = 0
    impressions: int = 0
    #: By kind, the count and the worth of the rewards for slates; and the count of what users did elsewhere.
    kinds: dict[str, tuple[int, float]] = field(default_factory=dict)
    elsewhere: Counter[str] = field(default_factory=Counter)

    def add(self, cell: Cell, count: float, total: float) -> None:
        if cell.measure == SLATES:
            self.slates, self.impressions = self.slates + round(count), self.impressions + round(total)
        elif count and cell.measure == REWARDS:
            before, worth = self.kinds.get(str(cell.kind), (0, 0.0))
            self.kinds[str(cell.kind)] = before + round(count), worth + total
        elif count:
            self.elsewhere[str(cell.kind)] += round(count)

    @property
    def rewards(self) -> int:
        return sum(count for count, _ in self.kinds.values())

    @property
    def earned(self) -> float:
        return sum((worth for _, worth in self.kinds.values()), 0.0)

    def figures(self) -> dict[str, Any]:
        """The most frequent kind comes first. A rate is for each impression."""
        kinds = [
            {
                "kind": kind,
                "count": n,
                "worth": worth,
                "rate": n / self.impressions if self.impressions else None,
            }
            for kind, (n, worth) in sorted(self.kinds.items(), key=lambda entry: (-entry[1][0], entry[0]))
        ]
        return {
            "slates": self.slates,
            "impressions": self.impressions,
            "earned": self.earned,
            "per_slate": self.earned / self.slates if self.impressions else None,
            "kinds": kinds,
            "elsewhere": self.elsewhere.most_common(),
        }


def grouped(totals: Totals, group_of: Callable[[Cell], _Group]) -> defaultdict[_Group, Sums]:
    groups = defaultdict[_Group, Sums](Sums)
    for cell, (count, total) in totals.items():
        groups[group_of(cell)].add(cell, count, total)
    return groups


def added(shards: Iterable[Totals]) -> Totals:
    found: dict[Cell, tuple[float, float]] = {}
    for totals in shards:
        for cell, (count, total) in totals.items():
            before = found.get(cell, (0.0, 0.0))
            found[cell] = before[0] + count, before[1] + total
    return found
