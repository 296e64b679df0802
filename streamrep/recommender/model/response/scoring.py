"""From the parts' values for each candidate to the best few, as impressions.

    score = chance · quality · (lift + bonus)

With p an item's share of the choice model's softmax over that of the likeliest candidate, its chance is
1 − r + r · p^β. The reach r is 1 for clicks, and less for ratings, of which the choice decides little.
"""

import math

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import integer, lean, monomorphic
from streamrep.recommender.model import query as queries
from streamrep.recommender.model.arrays import Floats, Records, Rows
from streamrep.recommender.model.query import CANDIDATES, Arrays
from streamrep.recommender.model.response.impressions import TERMS, lift_of

#: A table of candidates has a row for each term, and then these. The last two are the bonus that grows with
#: the lift and the one that does not, and then the score.
QUALITIES, BONUSES, EXTRAS, SCORES, ROWS = range(TERMS, TERMS + 5)


@monomorphic
@lean
def empty(q: Arrays, table: Floats) -> None:
    for part in range(ROWS):
        values, start = table[part], np.float32(part == QUALITIES)
        for n in range(q.sizes[CANDIDATES]):
            values[n] = start


@monomorphic
@lean
def combine(
    q: Arrays,
    logits: Floats,
    table: Floats,
    weights: Vector,
    exponent: float,
    reach: float,
    curious: bool,
    reference: float,
) -> float:
    """Fill in the scores. `reference` is the log of what the chances are divided by, or NaN to find it.

    Returns that reference.
    """
    count, beta = q.sizes[CANDIDATES], np.float32(exponent)
    if math.isnan(reference):
        top = np.float32(-np.inf)
        for n in range(count):
            top = max(top, logits[n])
        reference = float(beta * top) if count else 0.0
    scores, shift = table[SCORES], np.float32(reference)
    for term in range(TERMS):
        values, weight = table[term], np.float32(weights[term])
        for n in range(count):
            scores[n] += weight * values[n]
    for n in range(count):
        lift = lift_of(np.float64(scores[n]))
        worth = max(lift * (1 + table[BONUSES, n]) + table[EXTRAS, n], 0.01 * lift) if curious else lift
        scores[n] = (
            (1 - reach + reach * np.exp(min(max(beta * logits[n] - shift, np.float32(-60)), np.float32(3))))
            * table[QUALITIES, n]
            * worth
        )
    return reference


@monomorphic
@lean
def best(q: Arrays, table: Floats, chosen: Rows, scores: Floats) -> None:
    """From 1 on, `chosen` gets the places of the best candidates, best first. There must be that many."""
    most = len(chosen) - 1
    for n in range(1, most + 1):
        scores[n] = -np.inf
    for n in range(q.sizes[CANDIDATES]):
        if table[SCORES, n] > scores[1]:
            queries.keep(chosen, scores, most, n, table[SCORES, n])
    for size in range(most, 1, -1):
        lowest = chosen[1]
        queries.keep(chosen, scores, size - 1, integer(chosen[size]), scores[size])
        chosen[size] = lowest


@monomorphic
@lean
def describe(
    q: Arrays, logits: Floats, table: Floats, weights: Vector, exponent: float, reach: float,
    reference: float, chosen: Rows, out: Records,
) -> None:  # fmt: skip
    """The impressions of the candidates in those places."""
    for place in range(len(chosen)):
        n, shown, total = chosen[place], out[place], 0.0
        for term in range(TERMS):
            shown["terms"][term] = table[term, n]
            total += weights[term] * table[term, n]
        shown["row"], shown["place"], shown["score"] = q.rows[n], place, table[SCORES, n]
        shown["chance"] = 1 - reach + reach * math.exp(min(max(exponent * logits[n] - reference, -60.0), 3.0))
        shown["quality"], shown["lift"] = table[QUALITIES, n], lift_of(total)
