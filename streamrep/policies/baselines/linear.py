"""What LinUCB and linear Thompson sampling share: a ridge regression for each task, or one for all."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from streamrep.core.action_set import Ellipsoid
from streamrep.core.errors import InputError
from streamrep.core.records import Representation
from streamrep.core.types import Action
from streamrep.estimators.least_squares import MAX_SQUARE_DIM
from streamrep.estimators.ridge import Ridge
from streamrep.policies.base import Events, Learner, Policy
from streamrep.storage.schema import Shared, Within


def check_square(policy: Policy, space: Ellipsoid) -> None:
    """Refuse a space too wide for a policy that holds dim × dim matrices."""
    if space.dim > MAX_SQUARE_DIM:
        raise InputError(
            f"dim is {space.dim:,}, but {type(policy).__name__} holds dim × dim matrices "
            f"and its limit is {MAX_SQUARE_DIM:,}"
        )


class LinearPolicy(Policy):
    pooled: bool = False
    penalty: float = Field(default=1.0, ge=1e-12, le=1e12)

    def _pool(self, space: Ellipsoid) -> Ridge | None:
        check_square(self, space)
        return Ridge.empty(space.dim, self.penalty) if self.pooled else None


@dataclass(eq=False)
class LinearLearner(Learner[Annotated[Ridge, Shared("pool")]]):
    pool: Annotated[Ridge | None, Shared("pool")]
    penalty: Annotated[float, Within(1e-12)]

    def open(self) -> Ridge:
        return self.pool or Ridge.empty(self.space.dim, self.penalty)

    def learn(self, state: Ridge, action: Action, reward: float) -> Events:
        state.update(action, reward)
        return ()

    def learn_late(self, state: Ridge, action: Action, reward: float) -> Events | None:
        return self.learn(state, action, reward) if self.pool else None

    def forget(self, column: int) -> None:
        if self.pool:
            self.pool.forget(column, self.penalty)

    def representation(self) -> Representation:
        dim = self.space.dim
        return Representation(np.zeros((dim, 0)), self.pool.mean.copy() if self.pool else np.zeros(dim))
