"""The agent: it checks input, keeps its ledger under a lock, and delegates to a policy."""

import operator
import os
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamrep.agent.decision_ledger import DecisionLedger
from streamrep.core import inputs
from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError, StateError
from streamrep.core.inputs import FLOAT, MAX_CANDIDATES, MAX_MAGNITUDE
from streamrep.core.records import Decision, Event
from streamrep.core.settings_table import MAX_TASKS
from streamrep.core.types import Action, Candidates, TaskId, Vector, count_of, row_of
from streamrep.ledger import saving
from streamrep.ledger.base_agent import BaseAgent
from streamrep.ledger.interrupts import interruptible, repair
from streamrep.ledger.settings import AgentSettings
from streamrep.ledger.tasks import Task
from streamrep.policies import Adaptive
from streamrep.policies.base import Policy
from streamrep.policies.selection import distribution, select_several
from streamrep.storage import files, statefile

_NAMES = frozenset({str, int, type(None)})
_interruptible = interruptible(lambda agent: (agent._ledger, agent._lock))


class Agent(BaseAgent):
    """Choose actions for many tasks, and learn from one reward at a time. Threads may share one agent.

    Args:
        dim: The number of features of an action.
        seed: The same seed and the same calls give the same decisions.
        policy: One of `streamrep.policies`; by default `Adaptive()`.
        ellipsoid: The matrix Q of the action set {x : xᵀQ⁻¹x ≤ 1}; by default the unit ball.
        min_exploration: Each of K candidates has probability at least `min_exploration / K`.
        max_pending: Past this many decisions without a reward, the oldest expires. By default 100,000, or
            with a `reward_timeout` 10,000,000.
        max_tasks: Past this many open tasks, an idle one is evicted: one-off visitors before regulars.
        reward_timeout: Seconds after which a decision expires.
        task_timeout: Seconds without a decision after which a task is evicted.
        default_reward: What an expired decision earned; by default nothing is learned from it.

    >>> agent = Agent(dim=2, seed=0)
    >>> decision = agent.choose([[1, 0], [0, 1]], task="ana")
    >>> agent.observe(decision.id, 1.0)
    ()
    """

    _ledger: DecisionLedger

    def __init__(
        self,
        dim: int,
        seed: int | None = None,
        *,
        policy: Policy | None = None,
        ellipsoid: ArrayLike | None = None,
        min_exploration: float = 0.0,
        max_pending: int | None = None,
        max_tasks: int = MAX_TASKS,
        reward_timeout: float | None = None,
        task_timeout: float | None = None,
        default_reward: float | None = None,
    ) -> None:
        settings = AgentSettings.of(
            dim=dim,
            seed=seed,
            min_exploration=min_exploration,
            max_pending=max_pending,
            max_tasks=max_tasks,
            reward_timeout=reward_timeout,
            task_timeout=task_timeout,
            default_reward=default_reward,
        )
        if settings.dim is None:
            raise InputError("dim must be the number of features of an action, not None")
        policy = Adaptive() if policy is None else policy
        if not isinstance(policy, Policy):
            raise InputError(f"policy must be an instance of one of streamrep.policies, not {policy!r}")
        learner = policy.build(Ellipsoid.of(settings.dim, ellipsoid), np.random.default_rng(settings.seed))
        self._attach(DecisionLedger(settings, policy, learner, wall_clock=settings.timed))

    def _attach(self, ledger: DecisionLedger) -> None:
        super().__init__(ledger)
        self._dim = ledger.learner.space.dim

    @property
    def dim(self) -> int:
        return self._dim

    def choose(self, candidates: Any = None, task: TaskId = None) -> Decision:
        """Choose a row of `candidates` (K × dim, dense or SciPy sparse), or a point of the ellipsoid."""
        # This and `observe` are the hot path: the usual case is tested for in place, and interrupts are
        # caught in place, because each further Python call is a twentieth of a step.
        ledger, dim = self._ledger, self._dim
        if candidates is not None and not (
            type(candidates) is np.ndarray
            and candidates.dtype is FLOAT
            and candidates.flags.carray
            and len(shape := candidates.shape) == 2
            and shape[1] == dim
            and 0 < shape[0] <= MAX_CANDIDATES
        ):
            candidates = inputs.as_candidates(candidates, dim)
        try:
            with self._lock:
                record = ledger.tasks.get(task) if type(task) in _NAMES else None
                if record is None or ledger.wall_clock or ledger.behind:
                    record = self._task(task, candidates)
                action: Action
                if candidates is None:
                    index, propensity, action = None, 1.0, ledger.learner.aim(record.state)
                else:
                    index, propensity, action = ledger.learner.pick(
                        record.state, candidates, self._ledger.settings.min_exploration
                    )
                ledger.touch(record)
                return Decision(ledger.issue(record, action), index, propensity, record.name, action, dim)
        except BaseException as error:
            repair(ledger, self._lock, error)
            raise

    def observe(self, decision_id: int, reward: float) -> tuple[Event, ...]:
        """Learn what a decision earned. Rewards may come late and in any order."""
        if type(reward) is np.float64:
            reward = float(reward)
        if type(reward) is not float or not abs(reward) <= MAX_MAGNITUDE:
            reward = inputs.as_number(reward, "reward")
        ledger = self._ledger
        try:
            with self._lock:
                if type(decision_id) is not int or not 0 <= decision_id < ledger.next_id:
                    decision_id = ledger.issued(decision_id)
                if ledger.wall_clock:
                    ledger.tick()
                ledger.settle(decision_id, reward)
                return ledger.drain() if ledger.unread else ()
        except BaseException as error:
            repair(ledger, self._lock, error)
            raise

    @_interruptible
    def learn(self, action: Any, reward: float, task: TaskId = None) -> tuple[Event, ...]:
        """Learn from an interaction that this agent did not choose."""
        action, reward = inputs.as_action(action, self._dim), inputs.as_number(reward, "reward")
        with self._lock:
            record = self._task(task)
            self._ledger.update_task(record, action, reward, self._ledger.next_id)
            self._ledger.touch(record)
            return self._ledger.drain()

    @_interruptible
    def end_task(self, task: TaskId = None) -> tuple[Event, ...]:
        """Free a task; its part in the representation stays. Ending an unknown task does nothing."""
        name = inputs.as_task(task)
        with self._lock:
            self._ledger.close(name)
            return self._ledger.drain()

    @_interruptible
    def choose_slate(self, candidates: Any, size: int, task: TaskId = None) -> list[Decision]:
        """Choose up to `size` different candidates, best first, each a decision with its own reward.

        A decision's propensity is its probability among the candidates that earlier places left.
        """
        if not inputs.is_integer(size) or size < 1:
            raise InputError(f"size must be a positive integer, not {size!r}")
        ledger, rows = self._ledger, inputs.as_candidates(candidates, self._dim)
        size = inputs.slate_size(size, count_of(rows))
        with self._lock:
            record, scores = self._score(rows, task)
            ledger.touch(record)
            uniforms, slate = ledger.learner.rng.random(size), []
            for index, propensity in select_several(scores, self._ledger.settings.min_exploration, uniforms):
                action = row_of(rows, index)
                number = ledger.issue(record, action)
                slate.append(Decision(number, index, propensity, record.name, action, self._dim))
            return slate

    @_interruptible
    def probabilities(self, candidates: Any, task: TaskId = None) -> Vector:
        """Each candidate's chance under one fresh posterior draw, for off-policy evaluation.

        No decision is made and no task is opened, but the random generator moves on.
        """
        rows = inputs.as_candidates(candidates, self._dim)
        with self._lock:
            return distribution(self._score(rows, task)[1], self._ledger.settings.min_exploration)

    @_interruptible
    def choose_many(self, candidates: Any, tasks: Iterable[TaskId]) -> list[Decision]:
        """One decision for each of `tasks`, from one set for all (K × dim) or one each (tasks × K × dim).

        Sets of different sizes come as a list. One bad set or task refuses the whole batch.
        """
        names = inputs.as_tasks(tasks)
        sets, ledger = inputs.as_candidate_sets(candidates, len(names), self._dim), self._ledger
        if not names:
            return []
        if isinstance(sets, list) and all(map(operator.is_, sets, repeat(sets[0]))):
            shared: Any = sets[0][None] if isinstance(sets[0], np.ndarray) else sets[:1]
            sets = shared
        with self._lock:
            if ledger.policy.sequential and len(set(names)) > 1:
                raise InputError("tasks: this policy plays one task at a time")
            if ledger.wall_clock or ledger.behind:
                for rows in sets:
                    inputs.check_entries(rows)
                ledger.tick()
            find, new = ledger.find if ledger.behind else ledger.tasks.get, dict[TaskId, Task]()
            records = [find(name) or new.setdefault(name, ledger.new_task(name)) for name in names]
            picks = ledger.learner.pick_many(
                [record.state for record in records], sets, self._ledger.settings.min_exploration
            )
            ledger.touch_many(records)
            numbers = ledger.issue_many(records, picks[2])
            return list(map(Decision, numbers, picks[0], picks[1], names, picks[2], repeat(self._dim)))

    @_interruptible
    def observe_many(self, decision_ids: Iterable[int], rewards: ArrayLike) -> tuple[Event, ...]:
        """`observe` each pair, a task's own in order. One bad pair refuses the whole batch."""
        ledger, numbers = self._ledger, inputs.as_list(decision_ids, "decision_ids")
        values = inputs.as_floats(rewards, "rewards")
        if values.shape != (len(numbers),):
            raise InputError(f"rewards has shape {values.shape}, for {len(numbers):,} decision_ids")
        inputs.check_entries(values, "rewards")
        with self._lock:
            if numbers and (
                set(map(type, numbers)) != {int} or min(numbers) < 0 or max(numbers) >= ledger.next_id
            ):
                numbers = [ledger.issued(number) for number in numbers]
            ledger.tick()
            ledger.settle_many(numbers, values.tolist())
            return ledger.drain()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state atomically. A loaded agent goes on exactly as this one would."""
        files.write_atomically(path, self._chunks(), self._lock)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote, or the agent within the file of a recommender that was given a policy.

        Raises `StateError` if the file is damaged or too new.
        """
        if not isinstance(ledger := saving.restore(statefile.read(path))["agent"], DecisionLedger):
            raise StateError(
                f"{os.fspath(path)} holds a recommender with the default model; use Recommender.load"
            )
        return cls._from_ledger(ledger)

    @classmethod
    def _from_ledger(cls, ledger: DecisionLedger) -> Self:
        agent = cls.__new__(cls)
        agent._attach(ledger)
        return agent

    def __getstate__(self) -> bytes:
        with self._lock:
            return b"".join(self._chunks())

    def _chunks(self) -> Iterator[bytes | memoryview]:
        yield from statefile.chunks(saving.sections(self._ledger))

    def __setstate__(self, state: bytes) -> None:
        self._attach(saving.restore(statefile.loads(state))["agent"])

    def __repr__(self) -> str:
        return f"Agent(dim={self._dim}, policy={type(self._ledger.policy).__name__})"

    def _task(self, task: TaskId, unchecked: Candidates | None = None) -> Task:
        """The task's record, new if need be. Timeouts run first, once the call can no longer be refused."""
        ledger = self._ledger
        if type(task) not in _NAMES:
            task = inputs.as_task(task)
        if ledger.wall_clock or ledger.behind:
            inputs.as_task(task)
            if unchecked is not None:
                inputs.check_entries(unchecked)
            ledger.tick()
        return ledger.find(task) or ledger.new_task(inputs.as_task(task))

    def _score(self, rows: Candidates, task: TaskId) -> tuple[Task, Vector]:
        record = self._task(task, rows)
        return record, self._ledger.learner.checked_score(record.state, rows)


def decisions_of(agent: Agent) -> DecisionLedger:
    """For the package's own layers. Where threads may share the agent, hold its lock while using this."""
    return agent._ledger


def agent_over(ledger: DecisionLedger) -> Agent:
    """An agent that keeps that very ledger."""
    return Agent._from_ledger(ledger)


def replace_ledger(agent: Agent, ledger: DecisionLedger) -> None:
    """Give an agent another ledger. Its lock and its clock stay, since callers may hold them."""
    lock, ledger.now, ledger.wall_clock = agent._lock, agent._ledger.now, agent._ledger.wall_clock
    vars(agent).update(vars(agent_over(ledger)), _lock=lock)
