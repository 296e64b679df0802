"""A user's responses: for each of the items that they were last shown or rated, what it earned from them.

The n-th impression of one item within a day or so counts 1 / (1 + 0.2·n)² in what everyone is shown.
That adds up to about five, so no user decides an item's quality, however often they click.
"""

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import lean, monomorphic
from streamrep.recommender.model.arrays import Records
from streamrep.recommender.model.choices import DAY
from streamrep.recommender.model.response.impressions import CROSSES, RIDGE

#: A user keeps this many items, and this many impressions of each.
KEPT, _MEMORY = 128, 200.0
REPEAT_CORRELATION = 0.2

RESPONSE = np.dtype(
    [
        ("item", np.int32),
        # Its impressions in all; and those of late, as of that day.
        ("shown", np.float32),
        ("lately", np.float32),
        ("day", np.float32),
        # Its clicks, and those that were expected apart from the item's quality and this user's engagement
        # and taste.
        ("clicks", np.float32),
        ("exposure", np.float32),
        # What the item's quality holds of it, and what the item's factors do, so that it can be taken out.
        ("quality_clicks", np.float32),
        ("quality_exposure", np.float32),
        ("factor_weight", np.float32),
        ("factor_residual", np.float32),
        # Its weight α in the user's Gaussian process.
        ("alpha", np.float32),
    ]
)
_IN_CLICKS = list(RESPONSE.names or ()).index("clicks")
NO_RESPONSES: Records = np.zeros(0, RESPONSE)


def scale(responses: Records, factor: float) -> None:
    """Multiply all that is counted in clicks, which is every field from `clicks` on."""
    responses.view(np.float32).reshape(-1, RESPONSE.itemsize // 4)[:, _IN_CLICKS:] *= factor


def updated(
    responses: Records, impressions: Records, now: float, weights: Vector, engagement: float
) -> Records:
    """The responses with those impressions last, whose `influence` is filled in.

    `weights` are those of the lift's terms.
    More than `KEPT` impressions must be of different items.
    """
    room = np.empty(len(responses) + len(impressions), RESPONSE)
    count = _update(responses, impressions, now / DAY, weights, engagement, room)
    return room[max(count - KEPT, 0) : count]


@monomorphic
@lean
def _update(
    responses: Records,
    impressions: Records,
    day: float,
    weights: Vector,
    engagement: float,
    room: Records,
) -> int:
    count = earlier = len(responses)
    for e in range(count):
        room[e] = responses[e]
    for n in range(len(impressions)):
        shown, found = impressions[n], count
        for e in range(earlier if len(impressions) > KEPT else count):
            found = e if room[e]["item"] == shown["row"] else found
        if found < count:
            room[count], earlier = room[found], earlier - 1
            for e in range(found, count):
                room[e] = room[e + 1]
        else:
            new, count = room[count], count + 1
            new["item"], new["day"] = shown["row"], day
            new["shown"] = new["lately"] = new["clicks"] = new["exposure"] = new["alpha"] = 0
            new["quality_clicks"] = new["quality_exposure"] = new["factor_weight"] = new[
                "factor_residual"
            ] = 0
        entry, context = room[count - 1], 1.0
        entry["lately"] *= np.exp2(min(entry["day"] - np.float32(day), np.float32(0)))
        entry["day"], entry["lately"] = day, entry["lately"] + shown["exposed"]
        influence = shown["influence"] = (
            0.5 ** shown["promotion"] / (1 + REPEAT_CORRELATION * max(entry["lately"] - 1, 0)) ** 2
        )
        for term in CROSSES, RIDGE:
            context += weights[term] * shown["terms"][term]
        kept, exposure = min(_MEMORY / max(entry["shown"], 1), 1.0), shown["base"] * shown["chance"]
        entry["shown"] = kept * entry["shown"] + shown["exposed"]
        entry["clicks"] = kept * entry["clicks"] + shown["clicks"]
        entry["exposure"] = kept * entry["exposure"] + exposure * max(context, 0.1) / engagement
        entry["quality_clicks"] += influence * shown["clicks"]
        entry["quality_exposure"] += influence * exposure
    return count
