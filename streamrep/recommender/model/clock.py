"""The time by which the model ages choices. It is the agent's clock, made to fit the history."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.core.types import Vector
from streamrep.storage.schema import FINITE, Within


@dataclass(slots=True)
class Clock:
    """An agent that has no clock is at 0. Time then passes with each choice, at the history's pace.

    Attributes:
        latest: The time of the latest choice.
        offset: How far the history ran past the agent's clock.
        pace: The seconds between two choices.
        first_given, last_given: The span of the histories that were learned in bulk.
    """

    latest: Annotated[float, FINITE] = 0.0
    offset: Annotated[float, Within(0)] = 0.0
    pace: Annotated[float, Within(0)] = 60.0
    first_given: Annotated[float, FINITE] = 0.0
    last_given: Annotated[float, FINITE] = 0.0

    def now(self, agent: float) -> float:
        return max(agent + self.offset, self.latest) if agent else self.latest

    def stamp(self, agent: float, time: float | None = None) -> float:
        """The model's time for a choice that is made now, or was at `time` on the agent's clock."""
        if agent:
            self.offset = max(self.offset, self.latest - agent)
            time = min(agent, agent if time is None else time) + self.offset
        elif time is None:
            time = self.latest + self.pace
        self.latest = max(self.latest, time)
        return time

    def take(self, agent: float, times: Vector) -> Vector:
        """The model's times for a history's, which are in order. A few far in the future are pulled in."""
        first, middle, late = np.quantile(times, [0.25, 0.5, 0.995], method="lower").tolist()
        times = np.minimum(
            times + self.offset * (late <= agent), max(late + (late - first) / 4, agent) + self.offset
        )
        if times[-1] >= self.latest:
            self.pace = (late - middle) / (len(times) / 2) or self.pace
        self.latest = max(self.latest, float(times[-1]))
        self.first_given = min(self.first_given or math.inf, float(times[0]))
        self.last_given = max(self.last_given, float(times[-1]))
        self.offset = max(self.offset, self.latest - agent) if agent else self.offset
        return np.asarray(times)
