"""SeqRepL: the second paper's version of the first paper's algorithm."""

import math
from typing import Literal

import numpy as np

from streamrep.core.action_set import Ellipsoid
from streamrep.policies.papers.baron import LeaderLearner
from streamrep.policies.papers.bilevel import BilevelPolicy
from streamrep.storage.schema import stored


@stored("seqrepl")
class SeqRepL(BilevelPolicy):
    """`BARON` with a fixed schedule of exploration, which an adversary can hide behind.

    Args:
        horizon: τ, the rounds of a task. After them a new task begins, even without `end_task`.
        rank: m.
        explore_rounds: τ₁; by default d√τ.
        transfer_rounds: τ₂; by default m√τ.
        schedule: `triangular` explores tasks 1, 3, 6, 10, … as the paper prints it. `squares` explores tasks
            0, 1, 4, 9, … counted from 0, as its authors ran it.

    >>> import streamrep
    >>> streamrep.Agent(dim=3, policy=SeqRepL(horizon=100, rank=1)).choose().action
    array([1., 0., 0.])
    """

    schedule: Literal["triangular", "squares"] = "triangular"

    def chance_to_explore(self, number: int, dim: int) -> float:
        return float(is_scheduled(self.schedule, number - 1))

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> LeaderLearner:
        return LeaderLearner.of(self, space, rng)


def is_scheduled(schedule: str, number: int) -> bool:
    """Whether SeqRepL explores this task, counted from 0. n is triangular if 8n + 1 is a square."""
    square = 8 * (number + 1) + 1 if schedule == "triangular" else number
    return math.isqrt(square) ** 2 == square
