"""How much one visitor's choices count for everyone. That influence is bounded in any span of time.

A user's n-th choice of one item within a day counts 1/n², and past 200 choices in a day each counts less and
less. All anonymous visitors together count for about 50 choices an hour, and 2.5 for any one item.
Each of their choices counts for the share of both that is left, so busy items still stay ahead of quiet ones.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.core.types import Indices, Matrix
from streamrep.native.compiled import lean, monomorphic
from streamrep.native.growable import lengthened
from streamrep.recommender.model.arrays import Records, Rows, zeros
from streamrep.recommender.model.choices import DAY, HOUR, MAX_CHOICES
from streamrep.storage.schema import FINITE, Shape

_A_DAY, _AN_HOUR, _AN_ITEM = 200, 50.0, 2.5
_LEAST, _RANKER = 1e-6, 9.0


def for_ranker(choice: Records) -> float:
    """A choice's weight in the ranker. A user's first few repeats must count in full to be predicted."""
    return float(min(choice["worth"].item(), _RANKER * choice["weight"].item()))


@monomorphic
@lean
def weigh(choices: Records, previous: Rows, start: int) -> None:
    """From `start` on, make each choice's weight its worth times its user's influence."""
    for n in range(start, len(choices)):
        choice, back, count, same = choices[n], previous[n], 1, 1
        while back >= 0 and count < MAX_CHOICES and choices[back]["time"] > max(choice["time"] - DAY, -1e300):
            count, same, back = count + 1, same + (choices[back]["item"] == choice["item"]), previous[back]
        influence = min(_A_DAY / count, 1.0) ** 2 / same**2 if count < MAX_CHOICES else 0.0
        choice["weight"] = choice["worth"] * max(influence, _LEAST)


@dataclass(slots=True, eq=False)
class AnonymousInfluence:
    #: The influence that was used, and its time: first in all, and then for each item.
    used: Annotated[Matrix, Shape(None, 2), FINITE] = zeros(1, 2, dtype=float)

    def clear(self, rows: Indices) -> None:
        self.used[rows[rows + 1 < len(self.used)] + 1] = 0

    def take(self, row: int, items: int, now: float) -> float:
        self.used = lengthened(self.used, items + 1)
        used, times = self.used[[0, row + 1]].T
        used *= np.exp2(np.minimum(times - now, 0) / HOUR)
        influence = max(float(np.prod(1 - used / (_AN_HOUR, _AN_ITEM))), 0.0)
        self.used[[0, row + 1]] = np.column_stack([used + influence, (now, now)])
        return max(influence, _LEAST)
