"""Any mix of choosing, observing, expiry and reloading agrees with a plain model of the ledger."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from streamrep import Agent, InputError

TASKS = st.sampled_from([None, "ana", "bo", 7, "7"])
MAX_PENDING, MAX_TASKS, REWARD_TIMEOUT, TASK_TIMEOUT = 4, 3, 10, 25
SEGMENTS = range(1, 2), range(2, 4), range(4, 8)


class Ledgers(RuleBasedStateMachine):
    """`agent` is saved and loaded at will. `twin` never is, and must answer every call alike."""

    @initialize(default=st.sampled_from([None, 0.0]))
    def start(self, default):
        self.agent, self.twin = (
            Agent(
                3,
                0,
                min_exploration=0.2,
                max_pending=MAX_PENDING,
                max_tasks=MAX_TASKS,
                reward_timeout=REWARD_TIMEOUT,
                task_timeout=TASK_TIMEOUT,
                default_reward=default,
            )
            for _ in range(2)
        )
        self.rng = np.random.default_rng(0)
        self.pending, self.tasks = {}, {}  # to the time of the decision, or of the last use
        self.uses, self.ghosts = {}, set()
        self.now = self.issued = self.expired = self.evicted = 0
        self.both("advance", 0)

    def both(self, method, *arguments):
        mine, theirs = (getattr(agent, method)(*arguments) for agent in (self.agent, self.twin))
        assert repr(mine) == repr(theirs)
        return mine

    def book(self, task, decisions):
        first = 8 if task in self.ghosts else 1
        self.uses[task] = first if self.tasks.pop(task, None) is None else self.uses[task] + 1
        self.ghosts.discard(task)
        self.tasks[task] = self.now
        for decision in decisions:
            assert decision.id == self.issued
            self.pending[decision.id] = self.now
            self.issued += 1
        if len(self.tasks) > MAX_TASKS:
            segments = ([name for name in self.tasks if self.uses[name] in span] for span in SEGMENTS)
            victim = next((names for names in segments if len(names) > 1), list(self.tasks))[0]
            self.ghosts.add(victim)
            self.keep(list(self.pending), [name for name in self.tasks if name != victim])
        self.keep(list(self.pending)[-MAX_PENDING:], list(self.tasks))

    def keep(self, pending, tasks):
        self.expired += len(self.pending) - len(pending)
        self.evicted += len(self.tasks) - len(tasks)
        self.pending = {number: self.pending[number] for number in pending}
        self.tasks = {task: self.tasks[task] for task in tasks}

    @rule(task=TASKS, count=st.integers(0, 4))
    def choose(self, task, count):
        self.book(task, [self.both("choose", self.rng.normal(size=(count, 3)) if count else None, task)])

    @rule(task=TASKS, size=st.integers(1, 6))
    def choose_slate(self, task, size):
        slate = self.both("choose_slate", self.rng.normal(size=(5, 3)), size, task)
        assert len({decision.index for decision in slate}) == min(size, 5)
        self.book(task, slate)

    @precondition(lambda self: self.issued)
    @rule(age=st.integers(1, 7), reward=st.floats(-3, 3))
    def observe(self, age, reward):
        number, before = max(self.issued - age, 0), self.agent.stats.rewards
        events = self.both("observe", number, reward)
        ignored = any(e.kind == "ignored_reward" and e.evidence["decision"] == number for e in events)
        learned = self.agent.stats.rewards - before
        assert learned == 1 or (learned == 0 and ignored)
        if self.pending.pop(number, None) is None:
            assert learned == 0

    @rule(task=TASKS, reward=st.floats(-3, 3))
    def learn(self, task, reward):
        self.both("learn", self.rng.normal(size=3), reward, task)
        self.book(task, [])

    @rule(task=TASKS)
    def end_task(self, task):
        self.both("end_task", task)
        self.tasks.pop(task, None)

    @rule(seconds=st.sampled_from([1, 5, 10, 25]))
    def wait(self, seconds):
        self.now += seconds
        self.both("advance", self.now)
        self.keep(
            [number for number, made in self.pending.items() if self.now - made < REWARD_TIMEOUT],
            [task for task, used in self.tasks.items() if self.now - used < TASK_TIMEOUT],
        )

    @rule(task=TASKS)
    def make_mistakes(self, task):
        with pytest.raises(InputError):
            self.agent.choose(np.full((2, 3), np.nan), task)
        with pytest.raises(InputError):
            self.agent.observe(self.issued, 1.0)

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.agent.save(Path(folder, "state"))
            self.agent = Agent.load(Path(folder, "state"))

    @invariant()
    def the_books_agree(self):
        stats = self.agent.stats
        assert stats == self.twin.stats
        assert (stats.decisions, stats.expired_decisions) == (self.issued, self.expired)
        assert (stats.pending, stats.tasks) == (len(self.pending), len(self.tasks))
        assert stats.evicted_tasks == self.evicted


TestLedgers = Ledgers.TestCase
TestLedgers.settings = settings(
    max_examples=40,
    stateful_step_count=40,
    deadline=None,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # shrinking a failure takes minutes
    suppress_health_check=[HealthCheck.too_slow],
)
