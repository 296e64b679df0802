"""On a shard, the choices that the other shards have yet to count."""

from dataclasses import dataclass, field
from typing import Annotated

from streamrep.recommender.model.arrays import Records, Rows
from streamrep.recommender.model.choices import CHOICE, Choices
from streamrep.storage.schema import Scope, Shape, Within, require


@dataclass(slots=True, eq=False)
class Batch:
    """One user's choices from `start` on, to be counted with that sign. The rest came before them."""

    rows: Annotated[Records, Shape(None, dtype=CHOICE)]
    segments: Annotated[Rows, Shape(None), Within(0)]
    start: Annotated[int, Within(0)]
    sign: Annotated[float, Within(-1, 1)]
    #: Whether it is only for the signals that count by segments, of which only a user's own shard knows.
    segmented: bool


@dataclass(slots=True, eq=False)
class Outbox:
    """Batches are numbered, so that those which a shard sends again after a crash count once."""

    shard: Annotated[int, Within(0)]
    #: How many batches each other shard has given, and how many this one has.
    counts: list[int]
    batches: list[Batch] = field(default_factory=list)

    def after_loading(self, scope: Scope) -> None:
        require(self.shard < len(self.counts), "it is not one of its shards")

    def add(self, choices: Choices, sign: float, segmented: bool) -> None:
        self.batches.append(Batch(choices.rows.copy(), choices.segments[0], choices.start, sign, segmented))

    def erase(self, key: int) -> None:
        """Only what the segments need is still sent, and it names nobody."""
        for batch in self.batches:
            if (batch.rows["user"] == key).any():
                rows = batch.rows[batch.start : len(batch.rows) * bool(len(batch.segments))].copy()
                rows["user"] = rows["time"] = rows["decision"] = 0
                batch.rows, batch.start, batch.segmented = rows, 0, True

    def empty(self) -> tuple[int, list[Batch]]:
        """The batches, after the number of the first."""
        start, batches, self.batches = self.counts[self.shard], self.batches, []
        self.counts[self.shard] += len(batches)
        return start, batches

    def news(self, shard: int, start: int, batches: list[Batch]) -> list[Batch]:
        """Those of another shard's batches that it has not given before."""
        had, self.counts[shard] = self.counts[shard], max(self.counts[shard], start + len(batches))
        return batches[max(had - start, 0) :]
