"""One representation of the mixture."""

from dataclasses import dataclass, field

import numpy as np

from streamrep.core.types import Vector
from streamrep.estimators.covariance import IncrementalCovariance
from streamrep.estimators.evidence import Contribution, Evidence
from streamrep.estimators.posterior import ROW
from streamrep.storage.schema import Scope, require, transient

#: The most tasks that an estimate remembers.
_MEMORY = 5_000
#: Early tasks were read without the subspace. Once there is one, weights fall as this power of the count.
_FADING = 0.2

#: How many numbers a block of tables has.
_BLOCK = 2**18


@dataclass(slots=True, eq=False)
class Component:
    """It is in units in which an action has a norm near 1.

    Attributes:
        number: Its name in events.
        batch: Read under its present prior, and not yet learned.
        age: Tasks since it was founded or last grew.
        used: The last regime in which it was in force.
        full_length: The estimate's, as of the last `install`; too slow to work out for every task.
    """

    number: int
    estimate: IncrementalCovariance
    batch: list[Contribution] = field(default_factory=list)
    age: float = 0.0
    used: int = 0
    full_length: float = transient(0.0)
    _room: Vector = transient(factory=lambda: np.zeros(0))

    def after_loading(self, scope: Scope) -> None:
        for columns, table, _ in self.batch:
            width = scope["dim"] + 1 if columns is None else len(columns)
            require(table.shape[1] == ROW + width, "a contribution's table is not as wide as its columns")

    def add(self, contribution: Contribution) -> None:
        """Put a contribution in the batch. Tables share large blocks, or they would fragment the heap."""
        columns, table, tasks = contribution
        if len(self._room) < table.size:
            self._room = np.empty(max(table.size, _BLOCK))
        kept, self._room = self._room[: table.size].reshape(-1, table.shape[1]), self._room[table.size :]
        kept[:] = table
        self.batch.append((columns, kept, tasks))

    def learn(self, scales: Vector, broad: float, limit: int, rng: np.random.Generator) -> None:
        """Take one Fisher scoring step on the batch. `limit` is the highest rank."""
        evidence, estimate = Evidence.of(self.batch, scales), self.estimate
        keep = (estimate.tasks / (estimate.tasks + evidence.tasks)) ** (
            _FADING * bool(estimate.prior.factor.size)
        )
        estimate.update(evidence, min(keep, _MEMORY / estimate.tasks), broad, limit, rng)
        self.age += evidence.tasks
        self.batch = []
