"""The policy that learns nothing."""

from dataclasses import dataclass

import numpy as np

from streamrep.core.action_set import Ellipsoid
from streamrep.core.types import Action, Candidates, Vector, count_of
from streamrep.policies.base import Events, Learner, Policy
from streamrep.storage.schema import stored


@stored("random")
class Random(Policy):
    """Choose a candidate, or a direction, uniformly at random.

    >>> import streamrep
    >>> streamrep.Agent(dim=2, policy=Random()).choose([[1, 0], [0, 1]]).propensity
    0.5
    """

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "RandomLearner":
        return RandomLearner(space, rng)


@stored("random.learner")
@dataclass(eq=False)
class RandomLearner(Learner[None]):
    def open(self) -> None:
        return None

    def aim(self, state: None) -> Vector:
        return self.space.best(self.rng.standard_normal(self.space.dim))

    def score(self, state: None, candidates: Candidates) -> Vector:
        return np.zeros(count_of(candidates))

    def learn(self, state: None, action: Action, reward: float) -> Events:
        return ()
