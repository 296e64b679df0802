"""Noticing that rewards have fallen below their predictions: for an item, for a user, or for everyone.

One test serves all three: Page's CUSUM on standardised residuals. Its alternatives are a fall to what an
average item earns, a third of that fall, and a fall of two standard deviations. What has become better needs
no test, since it is found by exploring and kept by learning.
"""

import math

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import inlined, routine
from streamrep.policies.catalogue.crediting import forgetting
from streamrep.policies.catalogue.factors import fade
from streamrep.policies.catalogue.model import Arrays
from streamrep.policies.catalogue.records import CROWD, HELD, MISSED, SHIFTS, TAKE_UP, WAITING, Records

#: The log likelihood ratios that raise an alarm. A false one costs an item little, and all users much.
_ITEM_ALARM, _USER_ALARM, _SHARED_ALARM = 7.0, 10.0, 25.0
#: A shared alarm also needs this many users, and predictions made after this many outcomes since the last.
_WITNESSES, SETTLED = 10, 500
#: Showings that wait together share their model's errors, so each raises a threshold by this much.
_CROWDING = 0.03
#: No residual counts for more standard deviations toward a shared alarm.
_FARTHEST = 2.5
#: What an alarm keeps of the evidence that it doubts.
KEPT = 0.03
#: A user's likes wear away once they have promised this many best rewards more than twice what came.
_PATIENCE = 5.0
NO_SWITCH, USER_SWITCH, SHARED_SWITCH = range(3)


@inlined
def _drift(shift: float, depth: float, two_valued: float) -> float:
    """log E[exp(−shift · z)]: for a Gaussian z, a two-valued one whose low value is −depth, or a mix."""
    rare = 1 / (1 + depth**2)
    two = math.log(rare * math.exp(shift * depth) + (1 - rare) * math.exp(-shift / depth))
    return two_valued * two + (1 - two_valued) * shift**2 / 2


@routine
def _step(
    test: Vector, z: float, lift: float, depth: float, two_valued: float, waited: bool, early: bool
) -> float:
    """Take one residual, and return the largest sum, less a margin for showings that waited together.

    Clicks come before the silences of showings that were made with them, which alone would look like a fall.
    So what an `early` one adds is held back, and let out evenly as the waiting showings end. It may be let
    out too late, and so it also counts against an alarm while it is held.
    """
    test[WAITING] = max(test[WAITING] - waited, 0.0)
    test[CROWD] = max(test[WAITING], test[CROWD] - 0.25)
    share, largest = 1 / (test[WAITING] + 1), 0.0
    for k, shift in enumerate((lift, lift / 3, 2.0)):
        step = -shift * z - _drift(shift, depth, two_valued)
        test[HELD + k] += step * early
        test[k] = max(test[k] + step * (not early) + share * test[HELD + k], 0.0)
        test[HELD + k] *= 1 - share
        largest = max(largest, test[k] + min(test[HELD + k], 0.0))
    return float(largest - _CROWDING * test[CROWD])


@routine
def wait(m: Arrays, test: Vector, row: int) -> None:
    """A showing has begun to wait for its reward. `test` is its user's."""
    m.items[row]["test"][WAITING] += 1
    m.prior[0]["test"][WAITING] += 1
    test[WAITING] += 1


@routine
def doubt(m: Arrays, entries: Records, test: Vector, parts: Vector, exposure: float, earned: float) -> None:
    """Wear away the likes of a user who keeps ignoring what those likes suggest.

    The other parts would put that down to the user's mood, and go on ranking the same items first.
    """
    prior = m.prior[0]
    promised = exposure * prior["scale"] * prior["gains"][TAKE_UP] * max(parts[TAKE_UP], 0.0)
    missed = max(test[MISSED] + (promised - 2 * earned) / (prior["high"] - prior["low"]), 0.0)
    test[MISSED] = min(missed, _PATIENCE)
    if missed > _PATIENCE:
        kept = np.float32(math.exp(_PATIENCE - missed))
        for e in range(len(entries)):
            entries[e]["like"] *= kept


@routine
def judge(
    m: Arrays,
    entries: Records,
    test: Vector,
    key: int,
    row: int,
    predicted: float,
    reward: float,
    attention: float,
    waited: bool,
    early: bool,
    trusted: bool,
) -> int:
    """Compare a showing's whole reward with its prediction. An item or a user that has changed is faded.

    Args:
        entries, test, key: The user's.
        attention: The exposure of the showing's place.
        waited: Whether `wait` was called for it.
        early: Whether it ended before its time was up.
        trusted: Whether it was predicted by a settled model, with no shared alarm since.
    """
    prior = m.prior[0]
    low, high, mean = prior["low"], prior["high"], prior["mean"]
    predicted = low + attention * (min(max(predicted, low), high) - low)
    residual, error = reward - predicted, prior["error"]
    kept = forgetting(prior, 1.0) if prior["traffic"] > 200 else 1 - 1 / (prior["traffic"] + 5)
    # The error is that of a whole exposure. A low place varies less, which must not pass for knowledge.
    variance = error**2 + (1 - kept) * (residual**2 - attention * error**2)
    prior["error"] = max(math.sqrt(variance), 1e-3 * prior["scale"])
    # The variance of a click depends on its chance.
    widest = max((mean - low) * (high - mean), prior["scale"] ** 2)
    deviation = error * math.sqrt(max((predicted - low) * (high - predicted) / widest, attention))
    depth = min(max((predicted - low) / deviation, 0.01), 4.0)
    lift = min(max((predicted - prior["level"]) / deviation, min(depth / 2, 0.4)), depth)
    z, two_valued = max(residual / deviation, -4.0), prior["scale"] ** 2 / widest
    item = m.items[row]
    own, waiting = _step(item["test"], z, lift, depth, two_valued, waited, early), item["test"][WAITING]
    if own > _ITEM_ALARM:
        # Showings that wait keep their worth in exposure, or their rewards would come with none.
        fade(item, min(max(min(KEPT * item["exposure"], 2.0), waiting) / max(item["exposure"], 1e-9), 1.0))
        item["test"][:SHIFTS], item["established"] = 0.0, False
    shared = _step(prior["test"], max(z, -_FARTHEST), lift, depth, two_valued, waited, early)
    prior["witnesses"] = (prior["witnesses"] + (key != prior["witness"] or key == 0)) * (shared > 5)
    prior["witness"] = key
    if not trusted:
        prior["test"][:SHIFTS] = 0.0
    if _step(test, z, lift, depth, two_valued, waited, early) > _USER_ALARM:
        test[:SHIFTS] = 0.0
        for e in range(len(entries)):
            entry = entries[e]
            share = np.float32(KEPT / max(entry["exposure"], 1.0))
            entry["exposure"], entry["total"] = share * entry["exposure"], share * entry["total"]
            entry["excess"], entry["like"] = share * entry["excess"], KEPT * entry["like"]
        if prior["witnesses"] < 2:
            prior["test"][:SHIFTS] = 0.0
        return USER_SWITCH
    return SHARED_SWITCH if shared > _SHARED_ALARM and prior["witnesses"] >= _WITNESSES else NO_SWITCH
