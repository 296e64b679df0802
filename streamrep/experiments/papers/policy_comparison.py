"""An experiment in which several policies play the same streams."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from streamrep import policies
from streamrep.adapters.synthetic import Scenario, Stream
from streamrep.agent import Agent
from streamrep.agent.agent import decisions_of
from streamrep.core.text import fold
from streamrep.core.types import Vector
from streamrep.evaluation.loop import Run, Visit, run, subspace_error
from streamrep.experiments.candidate_policies import (
    CandidatePolicy,
    Changes,
    Sweep,
    described,
    named_by,
    vary,
)
from streamrep.experiments.comparison import column_of, provenance
from streamrep.experiments.papers.outcome import Curve, Outcome, Row, Source, summary
from streamrep.experiments.parallel import Advance, run_all
from streamrep.experiments.simulation import resized
from streamrep.policies.base import Policy
from streamrep.policies.papers.staged import Episode

#: One run's measures, and its policy's settings.
Played = tuple[dict[str, Vector], Changes]

AVERAGE, CUMULATIVE = "regret per task", "cumulative regret"
SUBSPACE, ESTIMATE = "subspace error", "error of the task estimate"

_CHECKPOINTS = 200
_DRAWS = 16
_QUICK = "A quick run has fewer tasks to learn from, so no published values stand beside it."
_CHANGED = "This is not the paper's scenario, so no published values stand beside it."
#: Roughly how much longer the default policy takes than one that plays whole stages at once.
_DEFAULT_COST = 100


@dataclass(frozen=True, slots=True)
class FigurePolicy:
    """`told` gives it the task boundaries, even where they are hidden. `swept` is its value in a sweep."""

    policy: str
    source: Source
    build: Callable[[Stream], Policy]
    published: float | None = None
    told: bool = False
    swept: Changes = field(default_factory=dict)


DEFAULT = FigurePolicy("Adaptive", "default", lambda _: policies.Adaptive())


@dataclass(frozen=True, slots=True)
class Contest:
    """`compared` is a function, so that it can be sent to another process. `added` are the user's."""

    scenario: Scenario
    compared: Callable[[], list[FigurePolicy]]
    seeds: int
    quick_tasks: int
    measures: tuple[str, ...] = (AVERAGE,)
    notes: tuple[str, ...] = ()
    added: tuple[FigurePolicy, ...] = ()
    as_published: bool = True

    def on(self, scenario: Scenario, tasks: int | None) -> "Contest":
        """The contest on another scenario, or with another number of tasks.

        The tuned settings and the notes hold for the figure's own scenario only, so another goes without.
        """
        contest, shape = self, resized(scenario, tasks=tasks)
        if scenario != self.scenario:
            contest = replace(self, compared=partial(_untuned, self.compared), notes=())
        quick_tasks = tasks or min(self.quick_tasks, shape.tasks)
        return replace(contest, scenario=shape, quick_tasks=quick_tasks, as_published=shape == self.scenario)

    def joined(
        self, compared: Sequence[CandidatePolicy], settings: Changes, sweep: Sweep, told: bool
    ) -> "Contest":
        """Add the user's policies, and a changed copy of each of the figure's own that a key is for.

        A key with no policy's name in front is for the user's policies, or if there are none the figure's.
        """
        keys = [*settings, *sweep]
        unclaimed = [key for key in keys if not any(named_by(key, each.name) for each in compared)]
        own = {
            each.policy: (CandidatePolicy(each.policy, partial(_build, self.compared, place)), each.told)
            for place, each in enumerate(self.compared())
            if each.source != "tuned"
            and (not compared or any(named_by(key, each.policy) for key in unclaimed))
        }
        added, everyone = [], [*compared, *(candidate_policy for candidate_policy, _ in own.values())]
        for candidate_policy in vary(everyone, self.scenario.stream(0), settings, sweep):
            if candidate_policy.name in own and not candidate_policy.changes:
                continue
            label = (
                replace(candidate_policy, shown=tuple(candidate_policy.changes)).label
                if candidate_policy.name in own
                else candidate_policy.label
            )
            if fold(label) in [fold(each.policy) for each in self.compared()]:
                label += " (added)"
            knows = (
                own[candidate_policy.name][1]
                if candidate_policy.name in own
                else told or candidate_policy.told
            )
            swept = {column_of(key): candidate_policy.changes[key] for key in candidate_policy.shown}
            added.append(FigurePolicy(label, "custom", candidate_policy.build, None, knows, swept))
        return replace(self, added=tuple(added))

    def __call__(self, quick: bool, seeds: int, default_seeds: int, jobs: int, advance: Advance) -> Outcome:
        """Play it. `advance` is told what share of the work was just done."""
        shape = resized(self.scenario, tasks=self.quick_tasks) if quick else self.scenario
        contest, compared = replace(self, scenario=shape), [*self.compared(), *self.added]
        for candidate_policy in self.added if self.as_published else compared:
            CandidatePolicy(candidate_policy.policy, candidate_policy.build).check(shape)
        counts = [default_seeds if candidate_policy is DEFAULT else seeds for candidate_policy in compared]
        # The longest runs go first, so that no process is left to finish one alone.
        runs = [(place, seed) for place, count in enumerate(counts) for seed in range(count)][::-1]
        costs = np.array(
            [_DEFAULT_COST if compared[at].source in ("default", "custom") else 1 for at, _ in runs]
        )
        shares = costs / costs.sum() / shape.tasks
        calls = [
            partial(contest._play, *run, share) for run, share in zip(runs, shares.tolist(), strict=True)
        ]
        results = dict(zip(runs, run_all(calls, jobs, advance), strict=True))
        played = [[results[place, seed] for seed in range(count)] for place, count in enumerate(counts)]
        return contest._outcome(compared, played, quick)

    def _outcome(self, compared: list[FigurePolicy], played: list[list[Played]], quick: bool) -> Outcome:
        shape, x = self.scenario, _checkpoints(self.scenario.tasks).astype(float)
        rows, curves = [], []
        runs: list[Row] = []
        for candidate_policy, own in zip(compared, played, strict=True):
            if not own:
                continue
            finals = np.array([measures[AVERAGE][-1] for measures, _ in own])
            published = candidate_policy.published if self.as_published and not quick else None
            rows.append(
                summary(candidate_policy.policy, candidate_policy.source, finals, published)
                | {"settings": own[0][1]}
            )
            runs += [
                {
                    "policy": candidate_policy.policy,
                    "source": candidate_policy.source,
                    **candidate_policy.swept,
                    "seed": seed,
                }
                | {"regret": float(finals[seed])}
                | provenance(settings, shape)
                for seed, (_, settings) in enumerate(own)
            ]
            for name in self.measures:
                if all(name in measures for measures, _ in own):
                    values = np.array([measures[name] for measures, _ in own])
                    curves.append(Curve(candidate_policy.policy, candidate_policy.source, name, x, values))
        notes = (*self.notes, *([_QUICK] if quick else [] if self.as_published else [_CHANGED]))
        switch = "the subspace grows" if shape.grows else "new representation"
        return Outcome(
            shape.sizes, AVERAGE, "task", rows, curves, runs, notes, shape.stream(0).switches, switch
        )

    def _play(self, place: int, seed: int, share: float, advance: Advance) -> Played:
        own, stream = self.compared(), self.scenario.stream(seed)
        candidate_policy = [*own, *self.added][place]
        policy = candidate_policy.build(stream)
        # Added policies share their seeds, so that adding one changes no other's figures.
        agent = Agent(self.scenario.dim, 1_000 * (min(place, len(own)) + 1) + seed, policy=policy)
        marks = _checkpoints(self.scenario.tasks)
        marked, missed, errors = set(marks.tolist()), [], []

        def watch(visit: Visit, _: Run) -> None:
            if ESTIMATE in self.measures and (estimate := _estimate(agent, policy, visit)) is not None:
                errors.append(np.linalg.norm(estimate - visit.theta))
            if SUBSPACE in self.measures and visit.number + 1 in marked:
                lost = subspace_error(agent.representation.basis, visit.basis)
                missed.append((lost * visit.basis.shape[1]) ** 0.5)  # ‖B̂⊥ᵀB‖_F
            if candidate_policy.told or self.scenario.announce:
                agent.end_task(visit.name)
            advance(share)

        visits = (replace(visit, announce=False) for visit in in_step(stream, policy))
        totals = np.cumsum(run(agent, visits, watch).regret)[marks - 1]
        measures = {CUMULATIVE: totals, AVERAGE: totals / marks}
        if missed and agent.representation.rank:
            measures[SUBSPACE] = np.array(missed)
        if len(errors) == self.scenario.tasks:
            measures[ESTIMATE] = np.diff(np.cumsum(errors)[marks - 1], prepend=0) / np.diff(marks, prepend=0)
        return measures, described(policy)


def _untuned(compared: Callable[[], list[FigurePolicy]]) -> list[FigurePolicy]:
    return [each for each in compared() if each.source != "tuned"]


def _build(compared: Callable[[], list[FigurePolicy]], place: int, stream: Stream) -> Policy:
    return compared()[place].build(stream)


def in_step(stream: Stream, policy: Policy) -> Iterator[Visit]:
    """The stream as the policy expects it: E²TC has every task's first stage before any task's second."""
    if not isinstance(policy, policies.E2TC):
        yield from stream
        return
    visits, cut = list(stream), policy.rounds_to_explore(stream.scenario.dim)
    yield from (replace(visit, name=visit.number, noise=visit.noise[:cut], last=False) for visit in visits)
    yield from (replace(visit, name=visit.number, noise=visit.noise[cut:]) for visit in visits)


def _checkpoints(tasks: int) -> np.ndarray[tuple[int], np.dtype[np.int64]]:
    """Evenly spaced numbers of finished tasks, the last among them."""
    return np.arange(tasks, 0, -max(10, tasks // _CHECKPOINTS))[::-1]


def _estimate(agent: Agent, policy: Policy, visit: Visit) -> Vector | None:
    """θ̂ of the task that has just had its last round. The default policy has only posterior draws."""
    state, dim = decisions_of(agent).tasks[visit.name].state, agent.dim
    if isinstance(state, Episode):
        return state.estimate
    if not isinstance(policy, policies.Adaptive | policies.Independent | policies.Oracle):
        return None
    # The offset and the bonus for exploring count alike for an axis and its opposite, and so cancel.
    axes = np.vstack([np.eye(dim), -np.eye(dim)])
    scores = np.mean([decisions_of(agent).learner.score(state, axes) for _ in range(_DRAWS)], axis=0)
    estimate: Vector = (scores[:dim] - scores[dim:]) / 2
    return estimate
