"""What an agent and a recommender both offer: the counters, the representation and the clock."""

import threading

from streamrep.core import inputs
from streamrep.core.records import Event, Representation, Stats
from streamrep.ledger.interrupts import interruptible
from streamrep.ledger.ledger import Ledger
from streamrep.ledger.reconfiguring import hand_over_clock

#: How many timed-out decisions or tasks one `advance` may learn from.
_ADVANCE_BUDGET = 2_000
_interruptible = interruptible(lambda agent: (agent._ledger, agent._lock))


class BaseAgent:
    """A ledger under its lock. A recommender's `agent` is one, and `Agent` adds the calls on vectors."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lock = threading.RLock()  # reentrant, so that a logging handler may read the agent

    @_interruptible
    def advance(self, now: float) -> tuple[Event, ...]:
        """Set the time in seconds, and apply the timeouts. From then on the system clock is not read.

        One call learns from 2,000 timed-out decisions or tasks at most, and leaves the rest to later calls.
        """
        now = inputs.as_number(now, "now")
        with self._lock:
            if self._ledger.wall_clock:
                hand_over_clock(self._ledger, now)
            self._ledger.advance(now, _ADVANCE_BUDGET)
            return self._ledger.drain()

    @property
    def representation(self) -> Representation:
        """A copy of the representation that most new tasks are now expected to follow."""
        with self._lock:
            return self._ledger.learner.representation()

    @property
    def stats(self) -> Stats:
        ledger = self._ledger
        with self._lock:
            return Stats(
                decisions=ledger.next_id - ledger.skipped,
                rewards=ledger.rewards,
                pending=ledger.waiting,
                tasks=len(ledger.tasks),
                expired_decisions=ledger.counts.get("expired_decisions", 0),
                evicted_tasks=ledger.counts.get("evicted_tasks", 0),
                ignored_rewards=ledger.counts.get("ignored_reward", 0),
                outlier_rewards=ledger.counts.get("outlier_reward", 0),
                task_switches=ledger.counts.get("task_switch", 0),
                representation_switches=ledger.counts.get("representation_switch", 0),
                rank=ledger.learner.representation_rank(),
                representations=ledger.learner.representations(),
                noise=ledger.learner.noise(),
                overflowed_decisions=ledger.counts.get("overflowed_decisions", 0),
            )

    def __repr__(self) -> str:
        decisions, rewards = self._ledger.next_id - self._ledger.skipped, self._ledger.rewards
        return f"{type(self).__name__}(decisions={decisions}, rewards={rewards})"


# For the package's own layers. They are functions, so that they stay out of the public class.


def ledger_of(agent: BaseAgent) -> Ledger:
    """Where threads may share the agent, hold `lock_of(agent)` while using this."""
    return agent._ledger


def lock_of(agent: BaseAgent) -> threading.RLock:
    return agent._lock
