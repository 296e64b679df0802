"""A first Bayesian policy: a diagonal shared mean, and a diagonal correction for each task."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from streamrep._records import Representation
from streamrep._space import Ellipsoid
from streamrep._types import Action, Candidates, Vector, densify
from streamrep.policies.base import Events, Learner, Policy
from streamrep.policies.selection import project
from streamrep.storage.codec import stored


class Adaptive(Policy):
    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "DiagonalLearner":
        return DiagonalLearner(space, rng, np.zeros(space.dim), np.ones(space.dim), 1.0)


class Independent(Policy):
    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "DiagonalLearner":
        return DiagonalLearner(space, rng, np.zeros(space.dim), np.ones(space.dim), 0.0)


class Oracle(Independent):
    means: Any
    factors: Any


@stored("policies.diagonal")
@dataclass(eq=False)
class DiagonalLearner(Learner[list[Vector]]):
    mean: Vector
    precision: Vector
    sharing: float

    def open(self) -> list[Vector]:
        return [np.zeros(self.space.dim), np.ones(self.space.dim)]

    def _draw(self, state: list[Vector]) -> Vector:
        return self.mean + state[0] + 0.2 * self.rng.standard_normal(self.space.dim) / np.sqrt(state[1])

    def aim(self, state: list[Vector]) -> Vector:
        return self.space.best(self._draw(state))

    def score(self, state: list[Vector], candidates: Candidates) -> Vector:
        return project(candidates, self._draw(state))

    def learn(self, state: list[Vector], action: Action, reward: float) -> Events:
        x = densify(action, self.space.dim)
        error = (reward - x @ (self.mean + state[0])) / (1 + x @ (x / state[1] + x / self.precision))
        state[0] += x / state[1] * error
        state[1] += x * x
        self.mean += self.sharing * x / self.precision * error
        self.precision += x * x
        return ()

    def representation(self) -> Representation:
        return Representation(np.zeros((self.space.dim, 0)), self.mean.copy())
