"""One placement's slates, which all have the same wait, and so time out in their order."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np

from streamrep.recommender.slate_records import OPEN, Slate, Slates
from streamrep.storage.schema import Scope, Within, require

#: The usual age of a reward is the mean of about this many. It starts as a twentieth of the wait.
_AGES = 500.0


@dataclass(slots=True, eq=False)
class SlateQueue:
    slates: Slates = field(default_factory=Slates)
    #: The placement's own `reward_timeout`, if it has one.
    wait: Annotated[float | None, Within(0)] = None
    waiting: Annotated[int, Within(0)] = 0
    #: No decision before the first of these still waits, and none before the second is still uncounted.
    closed: Annotated[int, Within(0)] = 0
    counted: Annotated[int, Within(0)] = 0
    #: The usual age of a reward, as a share of the wait, and how many rewards stand behind that.
    usual_age: Annotated[float, Within(0, 1)] = 0.05
    ages: Annotated[float, Within(0)] = 0.1
    #: Its slates and impressions so far, and its rewards with their sum.
    served: Annotated[int, Within(0)] = 0
    impressions: Annotated[int, Within(0)] = 0
    rewards: Annotated[int, Within(0)] = 0

    def after_loading(self, scope: Scope) -> None:
        waiting = sum(np.count_nonzero(page.places["flags"] & OPEN) for page in self.slates.pages)
        require(waiting == self.waiting, "its count of pending decisions is wrong")

    @property
    def oldest(self) -> Slate | None:
        """The first slate whose wait has not been ended."""
        return self.slates.from_decision(self.closed)

    def note_age(self, age: float) -> None:
        self.ages = min(self.ages + 1, _AGES)
        self.usual_age += (age - self.usual_age) / self.ages
