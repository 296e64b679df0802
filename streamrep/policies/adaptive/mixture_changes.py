"""Changes to the set of representations: a switch, a return, growth, a minority or a split."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from streamrep.core.records import Event
from streamrep.estimators import clusters
from streamrep.estimators.pca import Prior
from streamrep.estimators.posterior import INFORMATION, ROW
from streamrep.policies.adaptive.buffers import BROAD, COMPONENTS, SCALES
from streamrep.policies.adaptive.model import Model
from streamrep.policies.adaptive.shared_statistics import CERTAIN, LOG_HAZARD
from streamrep.policies.adaptive.task_likelihoods import fit, read
from streamrep.policies.adaptive.tasks import Task
from streamrep.policies.base import Events
from streamrep.storage.schema import transient

#: How many of the latest tasks are kept whole, and of the latest outliers.
_RECENT, _OUTLIERS = 96, 32
#: A representation has taken over once it has this share of at least that many recent tasks.
_MAJORITY, _QUORUM = 0.7, 24.0
#: This many outliers among the recent tasks earn a representation of their own.
_MINORITY = 14
#: A rise of the rank is growth if it had been steady for this many tasks.
_STEADY = 200
#: Arrivals between two looks for a split, at least and at most.
_SOON, _SELDOM = 24, 512
#: A vague representation is beaten by the broad prior now and then, and a rival founded on that would last.
_CERTAIN_IF_VAGUE = 3 * CERTAIN
_SPLIT_GAIN = 0.5  # in log likelihood, for each task
_GROWTH_ODDS = 5.0  # log odds; two unrelated subspaces often overlap enough by chance to reach 1 or 2


@dataclass(slots=True, eq=False)
class Population:
    """The few tasks kept whole, from which a new representation can be fitted.

    Attributes:
        outliers: Tasks that fitted no representation.
        review_at: The value of `arrivals` at which to look for splits.
        leader: The number of the representation that was in force at the last event.
        rank: The leader's highest rank so far, and the value of `arrivals` when it reached it.
    """

    recent: deque[Task] = transient(factory=lambda: deque(maxlen=_RECENT))
    outliers: deque[Task] = transient(factory=lambda: deque(maxlen=_OUTLIERS))
    arrivals: int = 0
    review_at: int = _SOON
    leader: int = 1
    rank: tuple[int, int] = (0, 0)

    def switch(self, model: Model) -> Events:
        """Act on odds that have become certain."""
        shared = model.shared
        c, old = int(shared["log_odds"].argmax()), model.current
        log_odds = float(shared["log_odds"][c])
        if log_odds <= (_CERTAIN_IF_VAGUE if c == BROAD and shared["catch_all"] else CERTAIN):
            return ()
        outliers = _members(model, self.outliers, BROAD)
        run = [task for task in outliers if task.head["assigned_at"] >= shared["run_start"]]
        if c == model.dominant or (c == BROAD and (len(run) < 2 or model.mode != "shared")):
            shared["log_odds"][c] = LOG_HAZARD
            model.install()
            return ()
        model.refit()
        evidence: dict[str, float | int] = {"log_odds": log_odds, "previous": old.number}
        if c != BROAD:
            model.hand_over(c, young=False)
            kind, reason = "representation_switch", "an earlier representation has returned"
        elif self._extends(model, run):
            self._grow(model, run)
            kind, reason = "representation_growth", f"{len(run)} tasks add a direction to the representation"
        else:
            model.hand_over(self._found(model, run), young=True)
            kind, reason = "representation_switch", f"{len(run)} tasks in a run fit no known representation"
        return self._announce(model, kind, reason, evidence)

    def note_arrival(self, model: Model, task: Task) -> Events:
        """Count a task's first assignment, and now and then look for what no run of tasks would show."""
        self.recent.append(task)
        self.arrivals += 1
        if self.arrivals % 4:
            return ()
        if len(model.components) > 1 and model.current.number != self.leader:
            mass = model.shared["mass"]
            if (share := float(mass[model.dominant] / max(mass.sum(), _QUORUM))) > _MAJORITY:
                evidence = {"share": share, "previous": self.leader}
                reason = "most tasks now follow another representation"
                return self._announce(model, "representation_switch", reason, evidence)
        if model.mode != "shared":
            return ()
        return self._review(model) if self.arrivals >= self.review_at else self._note_rank(model)

    def _note_rank(self, model: Model) -> Events:
        """A faint new direction makes no outliers. It shows as a rise of a rank that had long been steady."""
        component, (before, since) = model.current, self.rank
        if component.number != self.leader or component.estimate.prior.clear <= before:
            return ()
        rank = component.estimate.subspace().shape[1]
        if rank <= before:
            return ()
        self.rank = rank, self.arrivals
        if before == 0 or self.arrivals - since < max(_STEADY, component.age / 4):
            return ()
        evidence: dict[str, float | int] = {"representation": self.leader, "rank": rank}
        return (Event("representation_growth", f"the rank has risen from {before} to {rank}", evidence),)

    def _review(self, model: Model) -> Events:
        self.review_at = self.arrivals + min(max(self.arrivals // 2, _SOON), _SELDOM)
        if model.shared["young"]:
            return ()
        model.refit()
        mass, outliers = model.shared["mass"], _members(model, self.outliers, BROAD)
        if min(mass[BROAD], len(outliers)) >= _MINORITY and not model.shared["catch_all"]:
            c = self._found(model, outliers)
            mass[[c, BROAD]] = mass[BROAD], 0.0
            model.new_regime(c, young=True)
            reason = "a lasting share of tasks fitted nothing, and now has a representation of its own"
            return self._announce(model, "representation_split", reason, {"representation": model.founded})
        for c in range(1, 1 + len(model.components)):
            if len(model.components) < COMPONENTS - 1 and (events := self._split(model, c)):
                return events
        return ()

    def _split(self, model: Model, c: int) -> Events:
        component = model.components[c - 1]
        prior = component.estimate.prior
        tasks = _members(model, self.recent, c)
        rank = prior.factor.shape[1]
        if rank < 2 or len(tasks) < max(16, 3 * rank):
            return ()
        batch, factor = read(model, tasks, prior)[0], prior.factor / model.features[SCALES, :, None]
        loadings = [table[:, ROW:] @ factor[columns] for columns, table, _ in batch]
        # A task's posterior over w has mean Lᵀa, and has lost LᵀAL of the prior's unit covariance.
        known = np.mean([batch[t][1][:, INFORMATION] @ np.sum(z**2, axis=1) for t, z in enumerate(loadings)])
        side, gain = clusters.split(np.array([z[0] for z in loadings]), 1 - float(known) / rank, model.rng)
        if gain < _SPLIT_GAIN:
            return ()
        groups = [[tasks[index] for index in np.flatnonzero(chosen)] for chosen in (~side, side)]
        component.estimate = fit(model, groups[0])
        new, mass = self._found(model, groups[1]), model.shared["mass"]
        mass[[c, new]] = mass[c] * np.array([1 - side.mean(), side.mean()])
        model.new_regime(new, young=False)
        self.review_at = self.arrivals + 8
        reason = "the tasks of one representation come from two smaller ones"
        evidence = {"gain": gain, "previous": component.number, "representation": model.founded}
        return self._announce(model, "representation_split", reason, evidence)

    def _extends(self, model: Model, tasks: list[Task]) -> bool:
        """Whether the tasks are likelier as the current representation plus anything, than as anything."""
        prior, broad = model.current.estimate.prior, model.broad_prior()
        half = 0.5**0.5
        grown = Prior(prior.mean, prior.factor * half, broad.variance / 2, broad.unsure)
        gain = read(model, tasks, grown)[1] - read(model, tasks, broad)[1]
        return gain > max(_GROWTH_ODDS, 0.5 * len(tasks))

    def _grow(self, model: Model, tasks: list[Task]) -> None:
        c, component = model.dominant, model.current
        estimate = component.estimate
        estimate.fade(min(1.0, estimate.enough(model.broad) / estimate.tasks))  # so that exploring resumes
        component.batch = read(model, tasks, component.estimate.prior)[0]
        self._assign(tasks, c)
        mass = model.shared["mass"]
        mass[c], mass[BROAD] = mass[c] + mass[BROAD], 0.0
        model.new_regime(c, young=True)
        model.refit()

    def _found(self, model: Model, tasks: list[Task]) -> int:
        c = model.add_component(fit(model, tasks))
        self._assign(tasks, c)
        return c

    def _assign(self, tasks: list[Task], c: int) -> None:
        for task in tasks:
            head = task.head
            head["weight"] = head["credited"] = np.arange(COMPONENTS) == c
            head["contributed"] = head["count"]

    def _announce(self, model: Model, kind: str, reason: str, evidence: dict[str, float | int]) -> Events:
        self.outliers.clear()
        self.leader = model.current.number
        self.review_at, self.rank = min(self.review_at, self.arrivals + _SOON), (0, self.arrivals)
        model.install()
        return (Event(kind, reason, {"representation": self.leader} | evidence),)

    def replace(self, task: Task, earlier: Task) -> None:
        """After a task switch, what was kept of the task is the part before it."""
        for pool in (self.recent, self.outliers):
            while task in pool:
                pool[pool.index(task)] = earlier


def _members(model: Model, tasks: Iterable[Task], c: int) -> list[Task]:
    """Those that belong mostly to component c, and have rewards in the present units."""
    usable = (task for task in dict.fromkeys(tasks) if task.head["restarts"] == model.shared["restarts"])
    return [task for task in usable if task.head["count"] and task.head["weight"][c] > 0.5]
