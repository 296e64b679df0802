"""Play one policy on a synthetic scenario, and record it against the truth."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from streamrep.adapters.synthetic import Scenario, scenario
from streamrep.agent import Agent
from streamrep.core.errors import InputError
from streamrep.core.types import Vector
from streamrep.evaluation.detection import score_representation_switches, score_task_switches
from streamrep.evaluation.loop import Run, Visit, run, subspace_error
from streamrep.evaluation.trial import Trial
from streamrep.experiments.candidate_policies import CandidatePolicy, described
from streamrep.experiments.importing import imported, is_path

DEFAULT_POLICIES = ("adaptive", "independent", "oracle")

_CHECKPOINTS = 200
_LARGE_DROP = 3  # in standard deviations of the noise
_MAX_CELLS = 100_000_000  # of one basis, or of one round's candidates


def name_of(source: str | Scenario) -> str:
    return source if isinstance(source, str) else type(source).__name__


def resized(source: str | Scenario, rank: int | None = None, **changes: Any) -> Scenario:
    """A scenario, by name or import path, changed where a setting is not None.

    Stages of growth scale with the stream.
    """
    base: Any = source
    if isinstance(source, str):
        base = imported(source) if is_path(source) else scenario(source)
    given = {key: value for key, value in changes.items() if value is not None}
    if isinstance(base, type) and issubclass(base, Scenario):
        needed = {name for name, field in base.model_fields.items() if field.is_required()}
        base = base(**{key: given[key] for key in needed & given.keys()})
    if not isinstance(base, Scenario):
        raise InputError(f"{name_of(source)} is not a Scenario, nor a subclass of it")
    if rank is not None and base.grows:
        given["ranks"] = tuple(math.ceil(rank * stage / max(base.ranks)) for stage in base.ranks)
    elif rank is not None:
        given["ranks"] = (rank,) * len(base.ranks)
    elif base.ranks == (base.dim,) and "dim" in given:
        given.setdefault("ranks", (given["dim"],))
    shape = base.but(**given)
    if shape.dim * max(*shape.ranks, shape.candidates or 1) > _MAX_CELLS:
        raise InputError(f"dim times the rank or the candidates may be at most {_MAX_CELLS:,}")
    return shape.but(stage=given.get("stage") or max(1, base.stage * shape.tasks // base.tasks))


class Recorder:
    """Plays one policy on one draw of a scenario. `trial` fills as tasks finish."""

    def __init__(self, shape: Scenario, policy: str | CandidatePolicy, seed: int) -> None:
        candidate_policy = CandidatePolicy.of(policy)
        if candidate_policy.told and not shape.open_tasks:
            shape = shape.but(announce=True)
        self.stream = shape.stream(seed)
        built = candidate_policy.build(self.stream)
        self.agent = Agent(shape.dim, seed, policy=built)
        self.trial = Trial(seed, described(built), switches=self.stream.switches)
        self.finished = 0
        self._segment_ends = {*self.trial.switches, shape.tasks}
        self._every = math.ceil(shape.tasks / _CHECKPOINTS)
        self._previous: Vector | None = None
        self._hidden: list[int] = []
        self._large: list[int] = []

    def play(self, watch: Callable[[Run], None] | None = None) -> Trial:
        """`watch` is called after each task."""

        def after_task(visit: Visit, so_far: Run) -> None:
            self._record(visit)
            if watch is not None:
                watch(so_far)

        return self.score(run(self.agent, self.stream, after_task))

    def score(self, so_far: Run) -> Trial:
        """The trial up to the last finished task."""
        seen = so_far.sightings
        passed = [task for task in self.trial.switches if task < self.finished]
        return replace(
            self.trial,
            regret=so_far.regret,
            alarms=[(s.event.kind, s.number) for s in seen if s.event.kind.startswith("representation_")],
            representation_switches=score_representation_switches(seen, passed, self.stream.scenario.grows),
            task_switches=score_task_switches(seen, self._hidden),
            large_task_switches=score_task_switches(seen, self._hidden, self._large),
        )

    def _record(self, visit: Visit) -> None:
        shape, trial = self.stream.scenario, self.trial
        self.finished += 1
        if self._previous is not None and visit.name is None and not visit.announce:
            self._hidden.append(visit.number)
            if _drop(self._previous, visit) >= _LARGE_DROP * shape.noise:
                self._large.append(visit.number)
        self._previous = visit.theta
        ends_segment = self.finished in self._segment_ends
        if self.finished % self._every and not ends_segment:
            return
        found = self.agent.representation
        truths = self.stream.bases if shape.order == "mixed" else [visit.basis]
        trial.checkpoints.append(self.finished)
        trial.errors.append(min(subspace_error(found.basis, truth) for truth in truths))
        trial.ranks.append(found.rank)
        trial.true_ranks.append(visit.basis.shape[1])
        if ends_segment:
            trial.segment_ranks.append(found.rank)
            trial.true_segment_ranks.append(visit.basis.shape[1])


def _drop(previous: Vector, visit: Visit) -> float:
    """How much less the previous task's best action earns on this task."""
    if visit.candidates is None:
        action = previous / np.linalg.norm(previous)
    else:
        action = visit.candidates[0][np.argmax(visit.candidates[0] @ previous)]
    return float(action @ (previous - visit.theta))
