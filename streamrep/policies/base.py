"""The policy protocol: frozen settings (`Policy`) that build the state which learns (`Learner`)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Annotated, Any, ClassVar

import numpy as np

from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError
from streamrep.core.inputs import check_entries
from streamrep.core.records import Events, Representation
from streamrep.core.settings import Settings
from streamrep.core.types import Action, Candidates, Indices, Vector, row_of
from streamrep.ledger.task_model import State, TaskModel
from streamrep.policies.selection import select
from streamrep.storage.schema import FINITE, Index, Scope, Shape

__all__ = ["Actions", "Events", "Learner", "Picks", "Policy"]

Actions = Sequence[Action]
#: The indices, propensities and actions of a batch.
Picks = tuple[Sequence[int], Sequence[float], Actions]

_DenseAction = Annotated[Vector, Shape("dim"), FINITE]
_SparseAction = tuple[
    Annotated[Indices, Shape("non-zeros"), Index("dim")], Annotated[Vector, Shape("non-zeros"), FINITE]
]


@dataclass(eq=False)
class Learner(TaskModel[State]):
    """All that a policy has learned. `State` is what it keeps for one task; the agent holds those.

    A subclass is a `@stored` dataclass, and is saved by its annotations, as `State` is.
    See docs/reference/state-format.md. A
    call that raises `InputError` must have changed nothing. The agent fills in each event's `task` and
    `step`.
    """

    #: The annotation by which the action of a pending decision is saved.
    action_type: ClassVar[Any] = _DenseAction | _SparseAction

    space: Ellipsoid
    rng: np.random.Generator

    @abstractmethod
    def aim(self, state: State) -> Vector:
        """A point of `space`, as a new array."""

    def score(self, state: State, candidates: Candidates) -> Vector:
        """A number for each candidate; the highest is chosen. Exploration is part of the score."""
        raise InputError("candidates: this policy chooses on an ellipsoid only; call choose() without them")

    @abstractmethod
    def learn(self, state: State, action: Action, reward: float) -> Events:
        """Take one reward."""

    def learn_late(self, state: State, action: Action, reward: float) -> Events | None:
        """Take a reward for a closed task. None means that the policy has no use for it."""
        return None

    def learn_before_switch(self, state: State, action: Action, reward: float) -> Events | None:
        """Like `learn_late`, for a decision made before the one that revealed the task's last switch."""
        return None

    def forget(self, column: int) -> None:
        """That feature now stands for something else: drop what was learned about it across tasks."""

    def representation(self) -> Representation:
        return Representation(np.zeros((self.space.dim, 0)), np.zeros(self.space.dim))

    def scope(self) -> Scope:
        return {"dim": self.space.dim, "learner": self, "rng": self.rng}

    def pick(self, state: State, candidates: Candidates, floor: float) -> tuple[int, float, Action]:
        """The chosen row, its probability and a copy of it. The entries arrive unchecked."""
        index, propensity = select(self.checked_score(state, candidates), floor, self.rng.random())
        return index, propensity, row_of(candidates, index)

    def checked_score(self, state: State, candidates: Candidates) -> Vector:
        """`score`, for entries that arrive unchecked."""
        check_entries(candidates)
        return np.ascontiguousarray(self.score(state, candidates), float)

    def pick_many(self, states: Sequence[State], sets: Sequence[Candidates], floor: float) -> Picks:
        """`pick` for each state, from one set for all or one each. One bad set refuses the whole batch."""
        for rows in sets:
            check_entries(rows)
        picks = [self.pick(state, rows, floor) for state, rows in zip(states, cycle(sets))]
        indices, propensities, actions = zip(*picks, strict=True)
        return indices, propensities, actions

    def learn_many(
        self, states: Sequence[State], actions: Actions, rewards: Sequence[float]
    ) -> list[tuple[int, Events]]:
        """`learn` for each of some different states. Events come with the place of their state."""
        return list(enumerate(map(self.learn, states, actions, rewards)))


class Policy(Settings, ABC):
    """A policy's settings. Pass one as `Agent(policy=...)`."""

    #: True for a policy that plays one task at a time, so that the agent refuses a second open task.
    sequential: ClassVar[bool] = False

    @abstractmethod
    def build(self, space: Ellipsoid, rng: np.random.Generator) -> Learner:  # type: ignore[type-arg]
        """A learner that knows nothing yet. Raises `InputError` if a setting does not suit `space`."""
