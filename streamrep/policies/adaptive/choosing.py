"""Kernels that choose: weigh the components, draw from the posterior under one, and score candidates.

`buffer`, `workspace` and `memory` are described in buffers.py. `wanted` lists the features to draw.
"""

import math

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.estimators.posterior import Filter, doubt, draw, extend, log_likelihood
from streamrep.native.compiled import inlined, integer, lean, routine, view
from streamrep.native.random import uniform
from streamrep.native.vectors import dot
from streamrep.native.views import part
from streamrep.policies.adaptive.buffers import Parts, claim, filter_in, parts_of, progress_in, task_in
from streamrep.policies.adaptive.scoring import score_dense
from streamrep.policies.selection import select

_POSITIONS = 512  # random numbers that a draw may use, beyond one for each feature
#: A task that has outlived the horizon is expected to last this share of its age again.
_OUTLIVED = 0.25
#: The most spread on an ellipsoid and among candidates, the rounds left at which the latter begins and
#: over which it grows, and the bonus. docs/research/method.md has them as s and b.
_ELLIPSOID_SPREAD, _SPREAD, _SPREAD_FROM, _SPREAD_OVER, _BONUS = 1.1, 0.7, 40, 100, 1.2
#: The bonus, which costs more than a draw, has faded out by this round.
_BONUS_ROUNDS = 128
#: Between a task's assignments, a component is passed over while the odds on it must be below about 1 in 10.
MARGIN = 2.3


@view
def _caught_up(parts: Parts, memory: Vector, c: int, count: int) -> Filter:
    """Component c's filter, once it has taken in `count` rows."""
    state, done = filter_in(parts, memory, c), progress_in(parts, memory)
    if count and done[c] < count:
        extend(state, done[c], count, parts.spare)
        done[c] = count
    return state


@routine
def responsibilities(parts: Parts, memory: Vector, count: int, margin: float) -> int:
    """Fill in log p(task | c) and p(c | task), given `count` rows. Return the likeliest c.

    The favourite of the task's last assignment is read first. A rival seldom gains a quarter of its excess
    of squared innovations, so one that would still trail by `margin` is not read, and gets no weight.
    """
    claim(parts, memory)
    shared, past, weights, lead = (
        parts.shared,
        task_in(memory).evidence,
        parts.work.weights,
        parts.shared.first,
    )
    for c in range(shared.first, shared.components):
        lead = c if shared.log_belief[c] + past[c] > shared.log_belief[lead] + past[lead] else lead
    innovations = _caught_up(parts, memory, lead, count).innovations
    excess = max(dot(innovations, innovations, count) - count, 0.0) / 4 if count else math.inf
    bar, top, total = shared.log_belief[lead] + past[lead] - margin - excess, -math.inf, 0.0
    for c in range(shared.components):
        read = c >= shared.first and shared.log_belief[c] + past[c] > bar
        likelihood = log_likelihood(_caught_up(parts, memory, c, count), count) if read else -math.inf
        parts.work.likelihoods[c], weights[c] = likelihood, likelihood + shared.log_belief[c]
        lead, top = (c, weights[c]) if weights[c] > top else (lead, top)
    for c in range(shared.components):
        weights[c] = math.exp(weights[c] - top) if c != lead else 1.0
        total += weights[c]
    for c in range(shared.components):
        weights[c] /= total
    return int(lead)


@inlined
def _exploration(rounds: int, horizon: float, on_ellipsoid: bool) -> tuple[float, float]:
    """The spread of a draw and the size of the bonus, each in posterior standard deviations.

    Exploring pays only while the task lasts.
    """
    left = max(horizon - rounds, _OUTLIVED * rounds, 1.0)
    ahead = left / (left + rounds)
    if on_ellipsoid:
        return _ELLIPSOID_SPREAD * ahead, 0.0
    spread = _SPREAD * max(left - _SPREAD_FROM, 0.0) / (left + _SPREAD_OVER)
    return spread, _BONUS * ahead * max(1 - rounds / _BONUS_ROUNDS, 0.0)


@view
def sample(parts: Parts, memory: Vector, wanted: Indices, on_ellipsoid: bool) -> int:
    """Put a draw and its doubts in `parts.table`, for the wanted features. Return how many rows that is.

    The generator does not move until `commit`.
    """
    shared, task = parts.shared, task_in(memory)
    count = integer(task.count)
    c = responsibilities(parts, memory, count, MARGIN)
    chance = uniform(shared.position)
    for other in range(shared.components):
        chance -= parts.work.weights[other]
        if chance < 0:
            c = other
            break
    state, rank = filter_in(parts, memory, c), shared.rank[c]
    spread, bonus = _exploration(task.rounds, shared.horizon, on_ellipsoid)
    draw(state, count, spread, shared.position + 2, wanted, parts.table[0], parts.spare)
    if bonus == 0 or rank == 0:
        return 1
    doubts = parts.table[1 : rank // 4 * 4 + 4]
    doubt(state, count, bonus, wanted, doubts, part(parts.spare, 0, (rank, rank), np.float64))
    return 1 + len(doubts)


@inlined
def commit(parts: Parts) -> float:
    """Move the generator past a draw, and return a uniform number for the choice."""
    position = parts.shared.position
    parts.shared.position = position + parts.shared.size + _POSITIONS
    return uniform(position + 1)


@lean
def pick(
    buffer: Vector, workspace: Vector, memory: Vector, rows: Matrix, floor: float, action: Vector
) -> tuple[int, float]:
    """The chosen row, copied to `action`, and its propensity.

    If an entry is out of bounds the row is -1, and nothing has changed. At most `SPARE` rows fit.
    """
    parts = parts_of(buffer, workspace)
    used, scores = sample(parts, memory, parts.every, False), parts.spare[: len(rows)]
    if not score_dense(rows, parts.table[:used], scores, parts.room):
        return -1, 0.0
    index, propensity = select(scores, floor, commit(parts))
    for j in range(len(action)):
        action[j] = rows[index, j]
    return index, propensity


@lean
def draw_theta(
    buffer: Vector, workspace: Vector, memory: Vector, wanted: Indices, on_ellipsoid: bool
) -> tuple[float, int]:
    """Leave the table in the workspace; return a uniform number, and how many rows the table has.

    For the ellipsoid, the draw has unit length.
    """
    parts = parts_of(buffer, workspace)
    used = sample(parts, memory, wanted, on_ellipsoid)
    if on_ellipsoid:
        theta = parts.table[0, 1:]
        norm = math.sqrt(dot(theta, theta, len(theta)))
        for j in range(len(theta)):
            theta[j] = theta[j] / norm if norm > 0 else j == 0
    return commit(parts), used
