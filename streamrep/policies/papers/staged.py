"""The frame of the papers' algorithms: a task explores with fixed actions, fits θ̂, and commits to it.

An algorithm says how a task begins (`begin`) and what an estimate updates (`study`). Within a stage no action
depends on a reward, so the run loop may play a stage at once, through `plan` and `absorb`.
"""

import sys
from abc import abstractmethod
from dataclasses import dataclass, field, fields
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from streamrep.core.errors import InputError
from streamrep.core.records import Event, Representation
from streamrep.core.types import Action, Candidates, Indices, Matrix, Vector, densify
from streamrep.detectors.moving_window import RewardWindow
from streamrep.estimators.least_squares import NormalEquations, least_squares
from streamrep.policies.base import Events, Learner
from streamrep.policies.papers.exploration import Exploration
from streamrep.storage.schema import Shape, Shared

Count = Annotated[int, Field(ge=1, le=10**9)]
Positive = Annotated[float, Field(gt=0, le=1e30)]
#: `learn` and `outlier` explore the whole space and `transfer` a subspace; `probe` comes before them.
Role = Literal["learn", "outlier", "transfer", "probe"]

NEVER = sys.maxsize


@dataclass(slots=True, eq=False)
class Episode:
    """One task, as the algorithm sees it. It is committed once it has a `target`."""

    role: Role = "learn"
    exploration: Exploration | None = None
    estimate: Annotated[Vector | None, Shape("dim")] = None
    target: Annotated[Vector | None, Shape("dim")] = None
    #: Rounds until `StagedLearner.expire`.
    left: int = NEVER
    #: Decisions that await a reward which no estimate will use.
    strays: int = 0
    #: What `Agent.learn` brought.
    logged: NormalEquations | None = None
    window: RewardWindow | None = None

    def enter(self, role: Role, exploration: Exploration | None) -> None:
        """Start a stage. Without an exploration, `StagedLearner.begin` is asked for one at the next round."""
        self.release()
        self.role, self.exploration = role, exploration

    def restart(self) -> None:
        """Become a new task."""
        self.release()
        fresh = Episode(strays=self.strays)
        for member in fields(self):
            setattr(self, member.name, getattr(fresh, member.name))

    def release(self) -> None:
        """Wait no longer for the rewards that the present stage is owed."""
        stage = self.exploration
        if stage is not None and stage.issued > stage.answered:
            self.strays += stage.issued - stage.answered
            stage.issued, stage.owed[:] = stage.answered, 0


@dataclass(eq=False)
class StagedLearner(Learner[Episode]):
    #: λ₀ times the identity: the probes of the whole space.
    axes: Annotated[Matrix, Shared("axes"), Shape("dim", "dim")] = field(init=False)

    def __post_init__(self) -> None:
        self.axes = self.space.inner_radius * np.eye(self.space.dim)

    @abstractmethod
    def begin(self, task: Episode) -> None:
        """Give a new task its first stage, and set `task.left` if it is to end by the clock."""

    def study(self, task: Episode, estimate: Vector) -> Events:
        """Learn from the θ̂ of a task that explored the whole space."""
        return ()

    def explored(self, task: Episode, exploration: Exploration) -> Events:
        """All rewards of a stage are in: commit."""
        estimate, determined = self._commit(task, exploration)
        return self.study(task, estimate) if determined and task.role != "transfer" else ()

    def expire(self, task: Episode) -> None:
        """The task has had its rounds, and nobody ended it: the next round belongs to another."""
        self.close(task)
        task.restart()

    def whole_space(self, length: int, grouped: bool = False) -> Exploration:
        return Exploration.of(self.axes, length, grouped)

    def within(self, basis: Matrix, length: int, grouped: bool = False) -> Exploration:
        return Exploration.of(self.space.inner_radius * basis.T, length, grouped)

    def spanned_by(self, basis: Matrix) -> Representation:
        return Representation(basis.copy(), np.zeros(self.space.dim))

    def open(self) -> Episode:
        return Episode()

    def aim(self, state: Episode) -> Vector:
        exploration = self._stage(state)
        state.left -= 1
        if state.target is None:
            return exploration.issue()
        state.strays += 1
        return state.target.copy()

    def score(self, state: Episode, candidates: Candidates) -> Vector:
        raise InputError(
            "candidates: the papers' algorithms choose on an ellipsoid only. Call choose() without "
            "candidates, or use Adaptive, LinUCB or LinTS"
        )

    def learn(self, state: Episode, action: Action, reward: float) -> Events:
        x = densify(action, self.space.dim) if isinstance(action, tuple) else action
        exploration = state.exploration or self._stage(state)
        if state.target is None and exploration.answer(x, reward):
            return self.explored(state, exploration) if exploration.answered >= exploration.length else ()
        if state.strays:
            state.strays -= 1
            if state.window is not None and (x == state.target).all():
                return self._watch(state, state.window, np.array([reward]))[1]
            return ()
        state.logged = state.logged or NormalEquations.empty(self.space.dim)
        state.logged.add(x, reward)
        if state.target is not None:
            self._commit(state, exploration)
        return ()

    def close(self, state: Episode) -> Events:
        """A task that ends while exploring still counts, if it has tried every direction."""
        exploration = state.exploration
        if exploration is None or state.target is not None or state.role not in ("learn", "outlier"):
            return ()
        determined = least_squares(exploration.probes, exploration.counts, exploration.sums, state.logged)[1]
        return self.explored(state, exploration) if determined else ()

    def learn_late(self, state: Episode, action: Action, reward: float) -> Events | None:
        exploration = state.exploration
        if exploration is None or state.target is not None or state.role not in ("learn", "outlier"):
            return None
        if not exploration.answer(densify(action, self.space.dim), reward):
            return None
        return self.close(state) if exploration.answered == exploration.issued else ()

    def plan(self, task: Episode, limit: int) -> tuple[Matrix, Indices]:
        """Up to `limit` coming rounds, as the distinct actions and the row that each round plays."""
        exploration = self._stage(task)
        limit = min(limit, task.left)
        if task.target is None:
            return exploration.probes, exploration.upcoming(limit)
        return task.target[None], np.zeros(limit, np.int64)

    def absorb(self, task: Episode, rows: Indices, rewards: Vector) -> tuple[int, Events]:
        """Play a plan, as `aim` and `learn` would. Return how many rounds were played: an alarm stops it."""
        exploration = self._stage(task)
        task.left -= len(rows)
        if task.target is not None:
            return (len(rows), ()) if task.window is None else self._watch(task, task.window, rewards)
        exploration.answer_upcoming(rows, rewards)
        return len(rows), self.explored(
            task, exploration
        ) if exploration.answered >= exploration.length else ()

    def _stage(self, task: Episode) -> Exploration:
        if task.left <= 0:
            self.expire(task)
        if task.exploration is None:
            self.begin(task)
        assert task.exploration is not None
        return task.exploration

    def _commit(self, task: Episode, exploration: Exploration) -> tuple[Vector, bool]:
        estimate, determined = least_squares(
            exploration.probes, exploration.counts, exploration.sums, task.logged
        )
        task.release()
        task.estimate, task.target = estimate, self.space.best(estimate)
        if task.window is not None:  # its rewards were for another action
            task.window = RewardWindow.of(len(task.window.recent), task.window.unit)
        return estimate, determined

    def _watch(self, task: Episode, window: RewardWindow, rewards: Vector) -> tuple[int, Events]:
        used, shift = window.scan(rewards)
        if not shift:
            return used, ()
        task.restart()
        return used, (Event("task_switch", "the mean reward left its interval", {"shift": shift}),)
