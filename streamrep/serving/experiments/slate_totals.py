"""A holdout's reward for each slate, which is what release 0.2 measured. One that it began keeps this figure.

Users are hashed to buckets. A user's slates are far from independent, but buckets are, and the variance of an
arm's reward for each slate is taken between them.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from streamrep.serving.experiments import intervals
from streamrep.storage.schema import FINITE, Shape, Within

BUCKETS = 512


def _sums() -> NDArray[np.float64]:
    return np.zeros((2, BUCKETS))


@dataclass(slots=True, eq=False)
class SlateTotals:
    """A row for the control, and one for the model."""

    slates: Annotated[NDArray[np.float64], Shape(2, BUCKETS), FINITE, Within(0)] = field(
        default_factory=_sums
    )
    rewards: Annotated[NDArray[np.float64], Shape(2, BUCKETS), FINITE] = field(default_factory=_sums)

    def report(self, names: list[str]) -> dict[str, Any]:
        slates, rewards = self.slates.sum(axis=1).tolist(), self.rewards.sum(axis=1).tolist()
        arms = [
            {"name": name, "slates": int(slates[n]), "reward": rewards[n]} for n, name in enumerate(names)
        ]
        if np.count_nonzero(self.slates * self.rewards, axis=1).min() < intervals.LEAST_REWARDED:
            return {"arms": arms, "difference": None, "relative": None}
        control, model = (self._mean(arm, intervals.multiplier(min(slates))) for arm in range(2))
        share = intervals.relative(model, control)
        difference = intervals.difference(model, control)._asdict()
        return {"arms": arms, "difference": difference, "relative": share and share._asdict()}

    def _mean(self, arm: int, z: float) -> intervals.Interval:
        slates, rewards = self.slates[arm], self.rewards[arm]
        mean = float(rewards.sum() / slates.sum())
        # How far leaving out each bucket moves the mean: the jackknife.
        moves = (rewards - mean * slates) / (slates.sum() - slates)
        return intervals.around(mean, float(np.sum(moves**2)), float(np.sum(moves**3)), z)
