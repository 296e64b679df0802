"""The default policy's learner: it calls the kernels, and attends to the rare things that they report."""

from collections import deque
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated

import numpy as np

from streamrep.core.inputs import bad_entries
from streamrep.core.records import Event, Representation
from streamrep.core.types import Action, Candidates, Indices, SparseRows, Vector, count_of, densify, row_of
from streamrep.detectors import Detector, cusum
from streamrep.estimators.scales import QUIET_BEGUN
from streamrep.native.untracked import untracked
from streamrep.policies.adaptive import choosing, scoring, shared_statistics, updating
from streamrep.policies.adaptive.buffers import SCALES, SPARE
from streamrep.policies.adaptive.mixture_changes import Population
from streamrep.policies.adaptive.model import Model
from streamrep.policies.adaptive.preprocessing import Conditioning
from streamrep.policies.adaptive.scoring import BLOCK
from streamrep.policies.adaptive.task_likelihoods import guides, log_density
from streamrep.policies.adaptive.tasks import NOTHING, Task
from streamrep.policies.base import Events, Learner
from streamrep.policies.selection import select
from streamrep.storage.schema import Shape, stored, transient

#: How many tasks may wait to contribute when a new one begins: at first, and later; and at any time.
_FIRST_QUEUE, _QUEUE, _LONGEST_QUEUE = 8, 256, 16_384
#: The queue gains a place for this many rewards, so that only a small share of the evidence waits in it.
_QUEUE_GROWTH = 256
#: This many contributions bring the refit forward, so that a crowd in step does not hold them all at once.
_LARGEST_BATCH = 512
#: A quiet task contributes once this share of its rewards is new.
_NEWS = 1 / 8
#: After a task switch, the new task keeps this many of the rewards since the change at most.
_MOST_KEPT = 24


@stored("adaptive.learner")
@dataclass(eq=False)
class AdaptiveLearner(Learner[Task]):
    """Attributes:
    detector: A task-switch detector in place of the compiled one, or None.
    waiting: Open tasks in the order of the first reward that they have yet to contribute.
    outbox: For another shard, tasks as they were just before they contributed; None unless sharing.
    leading: False on a shard that leaves changes of representation to another.
    conditioning: What is done to features and rewards first. None once it is known that nothing need be.
    vacated: For each column, the count of `vacancies` when it was last forgotten. Tasks catch up when used.
    """

    model: Model
    detector: Detector | None = None
    population: Population = field(default_factory=Population)
    waiting: deque[Task] = transient(factory=deque)
    outbox: deque[Task] | None = None
    leading: bool = True
    conditioning: Conditioning | None = None
    vacancies: int = 0
    vacated: Annotated[Indices | None, Shape("dim+1")] = None
    every: Indices = transient()

    def open(self) -> Task:
        task = Task(checked=self.vacancies)
        return untracked(task) if self.detector is None else task

    def pick(self, state: Task, candidates: Candidates, floor: float) -> tuple[int, float, Action]:
        model = self.model
        rows = candidates if self.conditioning is None else self._conditioned(candidates)
        if isinstance(rows, SparseRows) or len(rows) > SPARE:
            uniform, scores = self._scores(state, rows)
            index, propensity = select(scores, floor, uniform)
            return index, propensity, row_of(candidates, index)
        if (memory := state.memory) is None or state.version != model.version:
            memory = self.prepare(state)
        action = np.empty(self.space.dim)
        index, propensity = choosing.pick(model.buffer, model.workspace, memory, rows, floor, action)
        if index < 0:
            raise bad_entries()
        return index, propensity, action if rows is candidates else row_of(candidates, index)

    def score(self, state: Task, candidates: Candidates) -> Vector:
        return self._scores(state, self._conditioned(candidates))[1]

    def checked_score(self, state: Task, candidates: Candidates) -> Vector:
        return self.score(state, candidates)

    def aim(self, state: Task) -> Vector:
        if not self.model.pinned and not (self.conditioning and self.conditioning.seen):
            self._adopt_ellipsoid()
        self._draw(state, None, True)
        theta = self.model.table(1)[0, 1:]
        return theta.copy() if self.space.matrix is None else self.space.best(theta)

    def learn(self, state: Task, action: Action, reward: float, conditioned: bool = False) -> Events:
        model = self.model
        if (conditioning := self.conditioning) is not None and not conditioned:
            if conditioning.note(reward):
                self._start_again()
            action, reward = conditioning.action(action), conditioning.reward(reward)
            self.conditioning = None if conditioning.is_idle else conditioning
        if state.version != model.version:
            self.prepare(state)
        if (memory := state.memory) is None:
            memory = self._make_room(state, action, reward)
        columns, values = action if isinstance(action, tuple) else (self.every, action)
        status = updating.update(model.buffer, model.workspace, memory, columns, values, reward)
        if status or not state.waiting or self.detector is not None:
            return self._attend(state, action, reward, status)
        return ()

    def close(self, state: Task) -> Events:
        return self.contribute(state)

    def learn_late(self, state: Task, action: Action, reward: float) -> Events:
        return self.learn(state, action, reward) + self.close(state)

    def learn_before_switch(self, state: Task, action: Action, reward: float) -> Events:
        """The reward goes to the task as it is now or as it was, whichever makes it the likelier."""
        self.prepare(state)
        if state.earlier is not None:
            x, y, earlier = action, reward, Task(state.earlier.copy(), checked=self.vacancies)
            if self.conditioning is not None:
                x, y = self.conditioning.action(x), self.conditioning.reward(y)
            density = partial(log_density, self.model, action=densify(x, self.space.dim), reward=y)
            if density(earlier) > density(state):
                events = self.learn_late(earlier, action, reward)
                return tuple(event for event in events if event.kind != "task_switch")
        return self.learn(state, action, reward)

    def erase(self, state: Task) -> None:
        super().erase(state)
        state.earlier = None
        if self.conditioning is not None and self.conditioning.first:
            self.conditioning.first = []  # some may be this task's

    def forget(self, column: int) -> None:
        if self.vacated is None:
            self.vacated = np.zeros(self.space.dim + 1, np.int64)
        self.vacancies += 1
        self.vacated[column + 1] = self.vacancies
        for task in (*self.population.recent, *self.population.outliers):
            task.purge(self.vacated, self.vacancies)
        self.model.forget(column)

    def repair(self) -> None:
        self.model.install()

    def representation(self) -> Representation:
        return self.model.representation()

    def representations(self) -> int:
        return len(self.model.components) if self.model.mode != "independent" else 0

    def noise(self) -> float | None:
        return float(self.model.noise.variance**0.5) if self.model.shared["batch_size"] else None

    def queues(self) -> dict[str, deque[Task]]:
        population = self.population
        return {"waiting": self.waiting, "recent": population.recent, "outliers": population.outliers}

    def prepare(self, task: Task) -> Vector:
        """The task's memory, once it has followed any fresh start or forgotten feature."""
        model = self.model
        if task.version != model.version:
            if self.every is None:
                model.install()
                self.every = np.arange(self.space.dim)
            if self.vacated is not None:
                task.purge(self.vacated, self.vacancies)
            if task.memory is not None and task.head["restarts"] != model.shared["restarts"]:
                task.memory = task.earlier = None
            task.version = model.version
        return NOTHING if task.memory is None else task.memory

    def contribute(self, task: Task, fully: bool = True, news: float = 0.0) -> Events:
        """Assign the task, if over that share of it is `news`; and if `fully`, hand in its contributions."""
        model, memory = self.model, self.prepare(task)
        if memory is NOTHING:
            return ()
        before = memory.copy() if self.outbox is not None and fully else None
        place = model.buffer, model.workspace, memory
        status = shared_statistics.assign(*place, fully, news)
        if model.mode != "known":
            for c, component in enumerate(model.components, 1):
                if status >> c & 1:
                    table, tasks, whole = shared_statistics.contribution_to(*place, c, component.full_length)
                    component.add((None if whole else task.history().columns.copy(), table, tasks))
                    if len(component.batch) >= _LARGEST_BATCH:
                        model.shared["due"] = 0
        if self.outbox is not None and status & shared_statistics.CONTRIBUTED:
            self.outbox.append(Task(before))
        return self._react(task, status) if status >= shared_statistics.OUTLIER else ()

    def absorb(self, tasks: list[Task]) -> Events:
        """Learn from tasks that another shard's outbox held."""
        model, events = self.model, list[Event]()
        outbox, self.outbox = self.outbox, None
        for task in tasks:
            head, shared = task.head, model.shared
            head["restarts"] = shared["restarts"]
            shared["due"] -= head["count"] - head["contributed"]
            events += self.contribute(task)
            if shared["rewards"] >= shared["due"]:
                model.refit()
        model.refit()
        self.outbox = outbox
        return tuple(events)

    def _conditioned(self, candidates: Candidates) -> Candidates:
        if (conditioning := self.conditioning) is None:
            return candidates
        if conditioning.look_at(candidates):
            # The candidates' own sizes take over from the ellipsoid's.
            pinned, self.model.pinned = self.model.pinned, False
            if self.model.shared["rewards"] and (pinned or conditioning.centre is not None):
                self._start_again()
        return conditioning.candidates(candidates)

    def _start_again(self, keep: bool = False) -> None:
        """Learn the units afresh. With `keep`, established representations stay, in case they return."""
        model = self.model
        if not keep:
            model.components = []
        model.restart()
        self.population.leader, self.population.rank = model.current.number, (0, 0)

    def _react(self, task: Task, status: int) -> Events:
        population, model = self.population, self.model
        if not self.leading or model.mode == "independent":
            return ()
        if status & shared_statistics.OUTLIER:
            population.outliers.append(task)
        events = population.switch(model) if status & shared_statistics.SWITCH else ()
        return events + population.note_arrival(model, task) if status & shared_statistics.FIRST else events

    def _attend(self, task: Task, action: Action, reward: float, status: int) -> Events:
        model, events = self.model, list[Event]()
        if status == updating.NO_ROOM:
            self._make_room(task, action, reward)
            return self.learn(task, action, reward, conditioned=True)
        if status & updating.BROKEN and model.mode != "known":
            self._start_again(keep=True)
            return (Event("outlier_reward", "the scale of rewards has changed; it is being learned afresh"),)
        if status & updating.FAR:
            events += [Event("outlier_reward", "far outside the usual range, so clipped", {"reward": reward})]
        if status & updating.ALARM or self.detector is not None:
            events += self._switch(task, status)
        if status & updating.REFIT:
            model.refit()
        if status & (updating.FULL | updating.CONTRIBUTE | updating.ASSIGN):
            events += self.contribute(task, not status & updating.ASSIGN)
        if status & updating.FULL:
            task.shorten(partial(guides, model, task))
        if not task.waiting:
            events += self._enqueue(task, bool(status & updating.BEGUN))
        return tuple(events)

    def _enqueue(self, task: Task, new: bool) -> Events:
        """Tasks may go quiet without ending, so new ones push the oldest of the queue to contribute."""
        task.waiting, events = True, list[Event]()
        self.waiting.append(task)
        room = min(_FIRST_QUEUE + self.model.settled[1] // _QUEUE_GROWTH, _QUEUE) if new else _LONGEST_QUEUE
        for _ in range(min(len(self.waiting) - room, 2)):
            quiet = self.waiting.popleft()
            quiet.waiting = False
            events += self.contribute(quiet, news=_NEWS)
        return tuple(events)

    def _make_room(self, task: Task, action: Action, reward: float) -> Vector:
        entries = int(np.count_nonzero(action[1] if isinstance(action, tuple) else action))
        if task.memory is not None:
            task.grow(entries, self.space.dim + 1)
        else:
            task.begin(self.model.buffer, entries, self.space.dim + 1, reward)
        return self.prepare(task)

    def _switch(self, task: Task, status: int) -> Events:
        """Ask the detector. After an alarm the task starts again from the rewards since the change."""
        shared, head = self.model.shared, task.head
        evidence: dict[str, float | int] = {"residual": float(shared["residual"])}
        if self.detector is None:
            leader = head["tests"][cusum.SUM].argmax()
            delay, rose = int(head["tests"][cusum.AGE, leader]), cusum.SHIFTS[leader] > 0
            evidence["statistic"] = float(head["tests"][cusum.SUM, leader])
        else:
            task.watch = task.watch or self.detector.start()
            delay = int(task.watch.update(evidence["residual"])) if shared["batch_size"] else 0
            rose = evidence["residual"] > 0
        if delay <= 0:
            return ()
        earlier = task.split(min(delay, int(head["raw"]), _MOST_KEPT), int(shared["regime"]))
        self.population.replace(task, earlier)
        events = self.contribute(earlier)
        task.earlier = self.prepare(earlier).copy()
        task.head["regime"] = shared["regime"]
        shared["begun"] += 1
        shared["range"][QUIET_BEGUN] = 1
        reason = f"rewards have been {'above' if rose else 'below'} their predictions for {delay} rounds"
        return (Event("task_switch", reason, evidence | {"delay": delay}), *events)

    def _draw(self, task: Task, wanted: Indices | None, on_ellipsoid: bool) -> tuple[float, int]:
        model, memory = self.model, self.prepare(task)
        wanted = self.every if wanted is None else wanted
        return choosing.draw_theta(model.buffer, model.workspace, memory, wanted, on_ellipsoid)

    def _scores(self, task: Task, candidates: Candidates) -> tuple[float, Vector]:
        """A uniform number for the choice, and the score of each candidate."""
        model, size, wanted = self.model, self.space.dim + 1, None
        if isinstance(candidates, SparseRows) and 8 * len(candidates.columns) < size:
            wanted = np.unique(candidates.columns)
        position = int(model.shared["position"])
        uniform, count = self._draw(task, wanted, False)
        scores, table = np.empty(count_of(candidates)), model.table(count)
        if isinstance(candidates, SparseRows):
            bounded = scoring.score_sparse(*candidates[:3], table, scores)
        else:
            bounded = scoring.score_dense(candidates, table, scores, np.empty((size + BLOCK) * (count + 1)))
        if not bounded:
            model.shared["position"] = position
            raise bad_entries()
        return uniform, scores

    def _adopt_ellipsoid(self) -> None:
        """Take the features' sizes from the ellipsoid, since those of chosen points follow the tasks."""
        model, space = self.model, self.space
        model.pinned = True
        model.features[SCALES, 1:] = 1.0 if space.matrix is None else np.sqrt(np.diag(space.matrix))
        model.install()
