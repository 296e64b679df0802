"""The frame that BARON, SeqRepL and BOSS share: each task is either meta-exploration or meta-exploitation."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar, Generic, Self, TypeVar

from pydantic import Field, model_validator

from streamrep.core.action_set import Ellipsoid
from streamrep.core.types import Matrix
from streamrep.policies.base import Policy
from streamrep.policies.baselines.linear import check_square
from streamrep.policies.papers.exploration import check_rank, check_rounds, root_rounds
from streamrep.policies.papers.staged import Count, Episode, StagedLearner
from streamrep.storage.schema import Shared, Within

Probability = Annotated[float, Field(ge=0, le=1)]


class BilevelPolicy(Policy):
    sequential: ClassVar[bool] = True

    horizon: Count
    rank: Count
    explore_rounds: Count | None = None
    transfer_rounds: Count | None = None

    @model_validator(mode="after")
    def _exploration_fits(self) -> Self:
        check_rounds("explore_rounds", self.explore_rounds, self.horizon, 1)
        check_rounds("transfer_rounds", self.transfer_rounds, self.horizon, self.rank)
        return self

    def check_space(self, space: Ellipsoid) -> None:
        check_square(self, space)
        check_rank(self.rank, space.dim)
        check_rounds("explore_rounds", self.explore_rounds, self.horizon, space.dim)

    @abstractmethod
    def chance_to_explore(self, number: int, dim: int) -> float:
        """The probability that this task, counted from 1, is meta-exploration."""

    def rounds_to_explore(self, number: int, dim: int) -> int:
        return self.explore_rounds or root_rounds(dim, self.horizon)


class RandomBilevelPolicy(BilevelPolicy):
    """Tasks explore at random, and what is left out comes from Theorem 8."""

    p: Probability | None = None
    tasks: Count | None = None

    def chance_to_explore(self, number: int, dim: int) -> float:
        """p = min((τd/N²)^⅓, 1)."""
        if self.p is not None:
            return self.p
        return min(math.cbrt(self.horizon * dim / (self.tasks or number) ** 2), 1.0)

    def rounds_to_explore(self, number: int, dim: int) -> int:
        """τ₁ = d⌊min(d√(dτ/p), τ)/d⌋."""
        p = self.chance_to_explore(number, dim)
        rounds = min(dim * math.sqrt(dim * self.horizon / p), self.horizon) if p else self.horizon
        return self.explore_rounds or dim * int(rounds / dim)


_Settings = TypeVar("_Settings", bound=BilevelPolicy)


@dataclass(eq=False)
class BilevelLearner(StagedLearner, Generic[_Settings]):
    settings: Annotated[_Settings, Shared("policy")]
    tasks: Annotated[int, Within(0)]

    @abstractmethod
    def subspace(self) -> Matrix | None:
        """B̂ for the next task; None until some task has been estimated."""

    def begin(self, task: Episode) -> None:
        settings, dim = self.settings, self.space.dim
        self.tasks += 1
        task.left = settings.horizon
        basis = self.subspace()
        if self.rng.random() < settings.chance_to_explore(self.tasks, dim) or basis is None:  # Algorithm 2
            task.enter("learn", self.whole_space(settings.rounds_to_explore(self.tasks, dim), grouped=True))
        else:  # Algorithm 3
            rounds = settings.transfer_rounds or root_rounds(settings.rank, settings.horizon)
            task.enter("transfer", self.within(basis, rounds, grouped=True))
