"""Online representation learning and transfer (Qin, Menara, Oymak, Ching and Pasqualetti, 2021)."""

import math
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from streamrep.core.action_set import Ellipsoid
from streamrep.core.records import Event, Representation
from streamrep.core.types import Matrix, Vector
from streamrep.detectors.moving_window import RewardWindow
from streamrep.detectors.outlier_detection import complement_probes, is_outlier
from streamrep.estimators.rank_selection import Scatter
from streamrep.policies.base import Events
from streamrep.policies.papers.exploration import Exploration, root_rounds
from streamrep.policies.papers.repl import RankSelectingPolicy
from streamrep.policies.papers.staged import Count, Episode, Positive, StagedLearner
from streamrep.storage.schema import Shape, Shared, Within, stored


@stored("orlt")
class ORLT(RankSelectingPolicy):
    """Cycle c plays L tasks by RepL and then c tasks by RepT. Both kinds of switch are detected.

    Each task is first probed outside the representation. An outlier is played by RepL, apart from the cycle,
    and L outliers in a row replace the representation. It plays one task at a time; `end_task` is optional.

    Args:
        horizon: N, about how many rounds a task lasts. Unlike the baselines, it ends no task by the clock.
        noise: δ, the standard deviation of reward noise.
        explore_rounds: N₁; by default d√N.
        transfer_scale: c in N₂ = c·r̂·√N.
        learn_tasks: L. The paper wants L tasks to span a representation, so a little above the largest rank.
        cutoff: Drop the eigenvalues of W below this share of the largest, beside those that noise explains.
        probes: n_rsd, the rounds of outlier detection; at most d − r̂ are used.
        tolerance: γ₁: a task is an outlier if the size of the probes' rewards is not within this share of δ.
            Below 1, rewards that are too small count too, so `noise` must not be overstated.
        window: n_tsd, the rounds in the moving window.
        threshold: ξ₁ and ξ₂, in standard errors. By default √(2 ln 3N) and at least 4, so that false
            alarms do not grow with N.

    >>> import streamrep
    >>> agent = streamrep.Agent(dim=2, policy=ORLT(horizon=100, noise=0.1))
    >>> for theta in [(1, 0)] * 100 + [(0, 1)] * 100:
    ...     decision = agent.choose()
    ...     for event in agent.observe(decision.id, decision.action @ theta):
    ...         print(event.kind, event.step)
    task_switch 103
    """

    sequential: ClassVar[bool] = True

    transfer_scale: Positive = 1.0
    learn_tasks: Count = 6
    probes: Count = 16
    tolerance: Positive = 0.6
    window: int = Field(default=20, ge=1, le=1_000_000)
    threshold: Positive | None = None

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "ORLTLearner":
        rounds, variance, dim = self.rounds_to_explore(space), self._variance(space), space.dim
        return ORLTLearner(
            space, rng, self, rounds, variance, Scatter.empty(dim), Scatter.empty(dim), np.zeros((dim, 0))
        )


@stored("orlt.learner")
@dataclass(eq=False)
class ORLTLearner(StagedLearner):
    """`learned` is the paper's W, `outliers` its P, `basis` its B̂ and `cycle` its c."""

    settings: Annotated[ORLT, Shared("policy")]
    explore_rounds: Annotated[int, Within(1)]
    variance: float
    learned: Scatter
    outliers: Scatter
    basis: Annotated[Matrix, Shape("dim", None)]
    cycle: int = 1
    #: The RepL tasks that this cycle has had, and the RepT tasks that are still to come before the next.
    learning: int = 0
    transfers: int = 0

    def begin(self, task: Episode) -> None:
        settings = self.settings
        threshold = settings.threshold or max(4.0, math.sqrt(2 * math.log(3 * settings.horizon)))
        task.window = RewardWindow.of(settings.window, threshold * settings.noise)
        if not 0 < self.basis.shape[1] < self.space.dim:
            return self._take_turn(task)
        probes = complement_probes(self.basis, settings.probes, self.rng)
        task.enter("probe", self.within(probes.T, len(probes)))

    def explored(self, task: Episode, exploration: Exploration) -> Events:
        if task.role != "probe":
            return super().explored(task, exploration)
        # A probe that was repeated, because rewards were late, is scaled to the noise of one round.
        tried = exploration.counts > 0
        rewards = exploration.sums[tried] / np.sqrt(exploration.counts[tried])
        if is_outlier(rewards, self.settings.noise, self.settings.tolerance):
            task.enter("outlier", self.whole_space(self.explore_rounds))
        else:
            if self.outliers.count:
                self.outliers = Scatter.empty(self.space.dim)
            self._take_turn(task)
        return ()

    def study(self, task: Episode, estimate: Vector) -> Events:
        if task.role == "outlier":
            self.outliers.add(estimate)
            return self._switch() if self.outliers.count == self.settings.learn_tasks else ()
        self.learned.add(estimate)
        self.learning += 1
        if self.learning == self.settings.learn_tasks:
            self.basis = self.learned.basis(self.variance, self.settings.cutoff)
            self.learning, self.transfers, self.cycle = 0, self.cycle, self.cycle + 1
        return ()

    def representation(self) -> Representation:
        return self.spanned_by(self.basis)

    def _take_turn(self, task: Episode) -> None:
        rank = self.basis.shape[1]
        if self.transfers and rank:
            self.transfers -= 1
            rounds = root_rounds(rank, self.settings.horizon, self.settings.transfer_scale)
            task.enter("transfer", self.within(self.basis, rounds))
        else:
            task.enter("learn", self.whole_space(self.explore_rounds))

    def _switch(self) -> Events:
        self.learned, self.outliers = self.outliers, Scatter.empty(self.space.dim)
        self.basis = self.learned.basis(self.variance, self.settings.cutoff)
        self.learning, self.transfers, self.cycle = 0, 0, 1
        evidence: dict[str, float] = {"outliers": self.learned.count, "rank": self.basis.shape[1]}
        return (Event("representation_switch", "several tasks in a row were outliers", evidence),)
