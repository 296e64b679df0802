"""What the signals that count pairs of items have in common: a bounded list for each item."""

from dataclasses import dataclass

from streamrep.core.types import Indices
from streamrep.recommender.model.neighbour_lists import Lists, NeighbourLists, Sums
from streamrep.recommender.model.signals.base import Signal
from streamrep.storage.schema import Scope, transient


@dataclass(slots=True, eq=False)
class PairSignal(Signal):
    lists: NeighbourLists
    _sums: Sums = transient()
    _view: Lists = transient()

    def after_loading(self, scope: Scope) -> None:
        self.reserve(len(self.lists.totals))

    def reserve(self, items: int) -> None:
        self.lists.reserve(items)
        self._sums, self._view = Sums.for_items(items), self.lists.view

    def clear(self, rows: Indices) -> None:
        self.lists.clear(rows)

    def fade(self, kept: float) -> None:
        self.lists.fade(kept)
