"""How a request's context moves the items' rewards, in a catalogue of any size.

Each pair of a context's term with an item's feature, or with the item itself, has a weight and a variance,
which a diagonal Kalman filter moves (Graepel et al., 2010). The term of the lift is the sum of those weights.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from streamrep.core.types import Indices
from streamrep.native.compiled import integer, lean, monomorphic, unsigned
from streamrep.native.growable import lengthened
from streamrep.recommender.model.arrays import Floats, Records, add_scaled, dot, zeros
from streamrep.recommender.model.item_features import FeatureRows, entries
from streamrep.recommender.model.query import CANDIDATES, Arrays, Query
from streamrep.storage.schema import FINITE, Scope, Shape, require, transient

#: A context's terms share this many slots. An item's own effects fold them into fewer.
SLOTS, ITEM_SLOTS = 256, 32
#: Items' features past this many share their crosses.
CROSSED = 2_048
#: One term of a context. `smooth` is its value as an input of a kernel, which skips bins.
TERM = np.dtype([("slot", np.int32), ("value", np.float32), ("smooth", np.float32)])
NO_CONTEXT: Records = np.zeros(0, TERM)

#: The prior variance of an item's own effect, and of a cross, as shares of the rewards' relative variance.
_OWN, _SHARED = 0.05, 0.1
#: Each click that is expected returns this share of a weight's prior variance, so that effects may drift.
_DRIFT = 1e-4


@dataclass(slots=True, eq=False)
class Crosses:
    """Each weight comes with the share of its prior variance that rewards have removed. Zeros are the prior.

    The arrays have only as many slots as have been learned from.
    """

    shared: Annotated[Floats, Shape(None, 2, None), FINITE] = zeros(0, 2, 0)
    own: Annotated[Floats, Shape(None, 2, ITEM_SLOTS), FINITE] = zeros(0, 2, ITEM_SLOTS)
    _folded: Floats = transient(factory=lambda: np.zeros(ITEM_SLOTS + CROSSED, np.float32))

    def after_loading(self, scope: Scope) -> None:
        width = min(scope["features"], CROSSED)
        fits = (
            len(self.shared) <= SLOTS
            and self.shared.shape[2] == width
            and len(self.own) in (0, scope["items"])
        )
        require(fits, "its context effects do not fit its items")

    def reserve(self, items: int) -> None:
        self.own = lengthened(self.own, items * bool(len(self.own)))

    def describe(self, features: int, anew: bool) -> None:
        self.shared = np.ascontiguousarray(
            lengthened(self.shared[:, :, : 0 if anew else None], min(features, CROSSED), axis=2)
        )

    def clear(self, rows: Indices) -> None:
        self.own[rows if len(self.own) else rows[:0]] = 0

    def fade(self, kept: float) -> None:
        """Move every weight and variance toward its prior."""
        self.shared *= kept
        self.own *= kept

    def doubt(self) -> None:
        """A number's scale has changed, so the weights must be free to follow."""
        self.shared[:, 1] *= 0.9
        self.own[:, 1] *= 0.9

    def update(
        self, impressions: Records, context: Records, x: FeatureRows, items: int, variance: float
    ) -> None:
        """`x` has a row for each impression."""
        self.own = lengthened(self.own, items)
        self.shared = lengthened(self.shared, int(context["slot"].max()) + 1)
        _update(impressions, context, x, variance, self.shared, self.own)

    def score(self, query: Query, context: Records, out: Floats) -> None:
        if len(self.own):
            _score(query.arrays, context, query.x, self.shared, self.own, self._folded, out)


@monomorphic
@lean
def _score(
    q: Arrays, context: Records, x: FeatureRows, shared: Floats, own: Floats, folded: Floats, out: Floats
) -> None:
    slots, features = folded[:ITEM_SLOTS], folded[ITEM_SLOTS : ITEM_SLOTS + shared.shape[2]]
    for k in range(ITEM_SLOTS + shared.shape[2]):
        folded[k] = 0
    for t in range(len(context)):
        slot, value = context[t]["slot"], context[t]["value"]
        slots[slot % ITEM_SLOTS] += value
        if slot < len(shared):
            add_scaled(features, value, shared[slot, 0])
    for n in range(q.sizes[CANDIDATES]):
        total = dot(slots, own[unsigned(q.rows[n]), 0])
        for place in entries(x, integer(q.rows[n])):
            total += x.values[place] * features[unsigned(x.columns[place]) % CROSSED]
        out[n] = total


@monomorphic
@lean
def _update(
    impressions: Records, context: Records, x: FeatureRows, variance: float, shared: Floats, effects: Floats
) -> None:
    for n in range(len(impressions)):
        shown = impressions[n]
        row, weight = shown["row"], shown["influence"] * shown["base"] * shown["chance"] * shown["quality"]
        own, mean, doubt, step, gain = effects[row], 0.0, 0.0, 0.0, 0.0
        # The first pass sums the prediction and its variance, and the second moves the weights.
        for moving in range(2):
            for t in range(len(context)):
                slot, value = context[t]["slot"], context[t]["value"]
                for place in range(x.spans[n, 0] - 1, x.spans[n, 1]):
                    if place < x.spans[n, 0]:
                        table, k, size, prior = own, integer(slot % ITEM_SLOTS), value, variance * _OWN
                    else:
                        table, k = shared[slot], integer(x.columns[place] % CROSSED)
                        size, prior = value * x.values[place], variance * _SHARED
                    left = 1 - table[1, k]
                    if moving:
                        table[0, k] += step * prior * left * size
                        table[1, k] = max(1 - _DRIFT * weight * min(variance, 1.0), 0.0) * (
                            table[1, k] + prior * (left * size) ** 2 * gain
                        )
                    else:
                        mean, doubt = mean + size * table[0, k], doubt + size**2 * prior * left
            step = (shown["influence"] * shown["clicks"] - weight * (1 + mean)) / (1 + weight * doubt)
            gain = weight / (1 + weight * doubt)
