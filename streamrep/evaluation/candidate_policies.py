"""The policies that a replay compares, behind one interface. Their input is checked already."""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from streamrep.agent import Agent
from streamrep.agent.agent import decisions_of
from streamrep.core.records import Event
from streamrep.core.types import Candidates, Indices, Matrix, TaskId, Vector, row_of
from streamrep.ledger.tasks import Task
from streamrep.native.compiled import kernel
from streamrep.recommender import Recommender
from streamrep.recommender.catalogue.named_values import Values

_MAX_EVENTS = 100
_WEIGH_EVERY = 4_096
_TASK_OVERHEAD = 600  # bytes of Python objects
#: Before an item's own rewards, a typical item's mean counts as this many.
PRIOR_WEIGHT = 10.0
#: Full Thompson draws waste a large catalogue's few ratings, and no draws stick to early favourites.
_SPREAD = 0.5
#: A call that changes a recommender's items or users.
Change = Callable[[Recommender], object]


class RequestContext(NamedTuple):
    """What is known of a row beside its user and its candidates.

    Attributes:
        position: Its place in a slate, from 0.
        depth: In a slate's first row, how many places must be ranked. In its other rows, 0.
        rest: The candidates are those that the places above left, so the row is one choice among them.
        found: The item was not shown; the user found it.
        changes: What has happened since the row before.
    """

    context: Values | None = None
    position: int | None = None
    depth: int = 1
    rest: bool = False
    found: bool = False
    changes: tuple[Change, ...] = ()


PLAIN = RequestContext()


class Rows(NamedTuple):
    """Consecutive rows of a bandit log, by column.

    Attributes:
        items: A number for each candidate, the same throughout the log.
        indices: Which candidate was shown.
        weights: How many events a row stands for. A row of weight 0 is learned, and not scored.
        scenes: Empty if the log has no context and no positions.
        ended: Tasks that end after these rows.
    """

    tasks: Sequence[TaskId]
    candidates: Sequence[Candidates]
    items: Sequence[Indices]
    indices: Sequence[int]
    rewards: Sequence[float]
    propensities: Sequence[float]
    weights: Sequence[float]
    request_contexts: Sequence[RequestContext] = ()
    ended: Sequence[TaskId] = ()


class CandidatePolicy(Protocol):
    """`items` numbers each candidate, the same way throughout the log."""

    def scores(
        self, task: TaskId, candidates: Candidates, items: Indices, request_context: RequestContext = PLAIN
    ) -> Vector:
        """A number for each candidate. The policy would choose the highest, and break ties at random."""

    def learn(
        self,
        task: TaskId,
        candidates: Candidates,
        items: Indices,
        index: int,
        reward: float,
        request_context: RequestContext = PLAIN,
    ) -> None:
        """Take the reward of one candidate."""

    def end(self, task: TaskId) -> None:
        """The task will not be seen again."""


class Learning:
    """An agent, driven as by `probabilities` and `learn` but without their checks.

    Args:
        memory: About how many bytes its open tasks may take. Past that the least recently used are evicted.

    Attributes:
        events: The first events of each kind, each with the number of rewards given by then.
    """

    def __init__(self, agent: Agent, memory: float = math.inf) -> None:
        self.agent, self._memory = agent, memory
        self.events: dict[str, list[tuple[int, Event]]] = {}
        self._ledger = decisions_of(agent)
        self._given = 0

    def meet(self, task: TaskId) -> Task:
        """Open the task if it is new. `scores` does that too."""
        ledger = self._ledger
        record = ledger.tasks.get(task) or ledger.new_task(task)
        ledger.touch(record)
        return record

    def scores(
        self, task: TaskId, candidates: Candidates, items: Indices, request_context: RequestContext = PLAIN
    ) -> Vector:
        return self._ledger.learner.score(self.meet(task).state, candidates)

    def learn(
        self,
        task: TaskId,
        candidates: Candidates,
        items: Indices,
        index: int,
        reward: float,
        request_context: RequestContext = PLAIN,
    ) -> None:
        ledger = self._ledger
        ledger.update_task(ledger.tasks[task], row_of(candidates, index), reward, ledger.next_id)
        self._given += 1
        if not self._given % _WEIGH_EVERY:
            self._shed()
        if ledger.unread:
            self._keep(ledger.drain())

    def end(self, task: TaskId) -> None:
        self._keep(self.agent.end_task(task))

    def study(self, log: Iterable[Rows]) -> None:
        """Learn every row, and choose nothing."""
        for rows in log:
            for task, candidates, items, index, reward in zip(*rows[:5], strict=True):
                self.meet(task)
                self.learn(task, candidates, items, index, reward)
            for task in rows.ended:
                self.end(task)

    def _shed(self) -> None:
        tasks = self._ledger.tasks
        sample = [_weight(task.state) for task in islice(tasks.values(), 0, None, 1 + len(tasks) // 256)]
        room = max(self._memory * len(sample) / sum(sample), 1)
        while len(tasks) > room:
            self._ledger.evict(next(iter(tasks)))

    def _keep(self, events: tuple[Event, ...]) -> None:
        for event in events:
            kept = self.events.setdefault(event.kind, [])
            if len(kept) < _MAX_EVENTS:
                kept.append((self._given, event))


def _weight(state: object) -> int:
    parts = (getattr(state, name) for name in getattr(state, "__dataclass_fields__", ()))
    return _TASK_OVERHEAD + sum(part.nbytes for part in parts if isinstance(part, np.ndarray))


class Uniform:
    """Every candidate is as likely as any other."""

    def scores(
        self, task: TaskId, candidates: Candidates, items: Indices, request_context: RequestContext = PLAIN
    ) -> Vector:
        return np.zeros(len(items))

    def learn(
        self,
        task: TaskId,
        candidates: Candidates,
        items: Indices,
        index: int,
        reward: float,
        request_context: RequestContext = PLAIN,
    ) -> None:
        pass

    def end(self, task: TaskId) -> None:
        pass


class Popularity(Uniform):
    """Thompson sampling on each item's mean reward, at half the spread, the same for every user."""

    def __init__(self, items: int, rng: np.random.Generator) -> None:
        self._means = new_means(items)
        self._rng = rng

    def scores(
        self, task: TaskId, candidates: Candidates, items: Indices, request_context: RequestContext = PLAIN
    ) -> Vector:
        return _draw(self._means, items, self._rng.normal(0.0, _SPREAD, len(items)))

    def learn(
        self,
        task: TaskId,
        candidates: Candidates,
        items: Indices,
        index: int,
        reward: float,
        request_context: RequestContext = PLAIN,
    ) -> None:
        add_reward(self._means, items[index], reward)


def new_means(items: int) -> Matrix:
    """Count, mean and summed squared deviation of each item's rewards.

    One more row is for each item's first few rewards, whose mean is a typical item's however much the best
    ones are shown. The last is for all rewards.
    """
    return np.zeros((items + 2, 3))


@kernel
def add_reward(means: Matrix, item: int, reward: float) -> None:
    for row in (item, -2, -1):
        if row != -2 or means[item, 0] <= PRIOR_WEIGHT:
            step = reward - means[row, 1]
            means[row, 0] += 1
            means[row, 1] += step / means[row, 0]
            means[row, 2] += step * (reward - means[row, 1])


@kernel
def expected(means: Matrix, item: int) -> float:
    """An item's mean reward, drawn towards a typical item's while it has few."""
    typical = means[-2, 1]
    return float(typical + (means[item, 1] - typical) * means[item, 0] / (means[item, 0] + PRIOR_WEIGHT))


@kernel
def _draw(means: Matrix, items: Indices, noise: Vector) -> Vector:
    variance = means[-1, 2] / max(means[-1, 0], 1.0)
    for i in range(len(items)):
        doubt = np.sqrt(variance / (means[items[i], 0] + PRIOR_WEIGHT))
        noise[i] = expected(means, items[i]) + doubt * noise[i]
    return noise
