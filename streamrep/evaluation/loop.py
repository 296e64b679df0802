"""The one run loop: an agent plays a stream whose truth is known, and its regret is counted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from streamrep.agent import Agent
from streamrep.agent.agent import decisions_of
from streamrep.core.records import Event
from streamrep.core.types import Matrix, TaskId, Vector
from streamrep.ledger.base_agent import lock_of
from streamrep.policies.papers.staged import StagedLearner


@dataclass(frozen=True, slots=True)
class Visit:
    """Consecutive rounds of one task. The agent sees `name`, the candidates, the rewards and `announce`.

    Attributes:
        number: The task's place in the stream, from 0.
        theta: The task's true vector.
        basis: The true representation that the task was drawn from.
        noise: The noise of each round.
        candidates: (rounds, K, dim), or None for the agent's ellipsoid.
        last: The task has no further visit.
        announce: Call `end_task` after its last visit.
    """

    number: int
    name: TaskId
    theta: Vector
    basis: Matrix
    noise: Vector
    candidates: Matrix | None = None
    last: bool = True
    announce: bool = True


@dataclass(frozen=True, slots=True)
class Sighting:
    """An event, with the task number and the round within that task (from 1) at which it came."""

    event: Event
    number: int
    round: int


@dataclass(slots=True)
class Run:
    """What happened. `regret[n]` is the pseudo-regret of task n."""

    regret: list[float] = field(default_factory=list)
    rounds: list[int] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)

    def seen(self, kind: str) -> list[Sighting]:
        return [sighting for sighting in self.sightings if sighting.event.kind == kind]


def run(agent: Agent, stream: Iterable[Visit], watch: Callable[[Visit, Run], None] | None = None) -> Run:
    """Play every visit. `watch` is called after each task's last one."""
    result = Run()
    for visit in stream:
        while len(result.regret) <= visit.number:
            result.regret.append(0.0)
            result.rounds.append(0)
        (_play_stages if _is_staged(agent, visit) else _play)(agent, visit, result)
        if visit.last and visit.announce:
            events = agent.end_task(visit.name)
            result.sightings += [
                Sighting(event, visit.number, result.rounds[visit.number]) for event in events
            ]
        if visit.last and watch is not None:
            watch(visit, result)
    return result


def _play(agent: Agent, visit: Visit, result: Run) -> None:
    choose, observe, theta, name, sets = (
        agent.choose,
        agent.observe,
        visit.theta,
        visit.name,
        visit.candidates,
    )
    if sets is None:
        best = len(visit.noise) * decisions_of(agent).learner.space.value(theta)
    else:
        best = float((sets @ theta).max(axis=1).sum())
    earned, before = 0.0, result.rounds[visit.number]
    for turn, noise in enumerate(visit.noise.tolist()):
        decision = choose(None if sets is None else sets[turn], name)
        value = float(theta.dot(decision.action))
        earned += value
        for event in observe(decision.id, value + noise):
            result.sightings.append(Sighting(event, visit.number, before + turn + 1))
    result.regret[visit.number] += best - earned
    result.rounds[visit.number] += len(visit.noise)


def _is_staged(agent: Agent, visit: Visit) -> bool:
    """A subclass may watch single calls, and a timeout reads the clock at each, so both go round by round."""
    ledger = decisions_of(agent)
    plain = type(agent) is Agent and not ledger.wall_clock
    return plain and visit.candidates is None and isinstance(ledger.learner, StagedLearner)


def _play_stages(agent: Agent, visit: Visit, result: Run) -> None:
    """`_play` for the papers' algorithms, whose actions within a stage are known in advance."""
    ledger, rounds = decisions_of(agent), len(visit.noise)
    learner = ledger.learner
    assert isinstance(learner, StagedLearner)
    earned, turn, before = 0.0, 0, result.rounds[visit.number]
    with lock_of(agent):
        task = ledger.tasks.get(visit.name) or ledger.new_task(visit.name)
        ledger.touch(task)
        while turn < rounds:
            actions, rows = learner.plan(task.state, rounds - turn)
            values = (actions @ visit.theta)[rows]
            played, events = learner.absorb(task.state, rows, values + visit.noise[turn : turn + len(rows)])
            earned += float(values[:played].sum())
            turn += played
            ledger.next_id += played
            ledger.rewards += played
            if events or ledger.unread:
                ledger.report(task, events, ledger.next_id - 1)
                result.sightings += [Sighting(event, visit.number, before + turn) for event in ledger.drain()]
    result.regret[visit.number] += rounds * learner.space.value(visit.theta) - earned
    result.rounds[visit.number] += rounds


def subspace_error(basis: Matrix, truth: Matrix) -> float:
    """The share of the true subspace that `basis` misses: 0 if it is contained, 1 if orthogonal."""
    return max(0.0, 1 - float(np.sum((basis.T @ truth) ** 2)) / truth.shape[1])
