"""Kernels that choose: weigh the slots, draw from the task's posterior under one, and score candidates."""

import math

import numpy as np
from numba import carray

from streamrep._compiled import dot, inlined, integer, kernel, pointer, routine
from streamrep._random import uniform
from streamrep._types import Indices, Matrix, Vector
from streamrep.estimators.posterior import doubt, draw, extend, log_likelihood
from streamrep.policies.adaptive.layout import Model, filter_at, history_at, model_of, progress_at, task_at
from streamrep.policies.adaptive.scoring import score_dense
from streamrep.policies.selection import select

_POSITIONS = 512  # random numbers that a draw may use, beyond one for each feature


@routine
def weigh_slots(model: Model, memory: int, filters: int, count: int) -> int:
    """Fill in each slot's log likelihood and posterior weight, given `count` rows. Return the likeliest."""
    shared, task, done = model.shared, task_at(memory), progress_at(filters)
    lead, top = shared.first, -math.inf
    for slot in range(shared.slots):
        model.likelihoods[slot] = 0.0
        if slot < shared.first or task.dropped >> slot & 1:
            model.likelihoods[slot] = -math.inf
        elif count:
            state = filter_at(filters, shared, task, slot)
            while done[slot] < count:
                extend(history_at(memory), model.priors[slot], shared.noise, state, done[slot], model.spare)
                done[slot] += 1
            model.likelihoods[slot] = log_likelihood(state, count)
        model.weights[slot] = model.likelihoods[slot] + shared.log_belief[slot]
        if model.weights[slot] > top:
            lead, top = slot, model.weights[slot]
    total = 0.0
    for slot in range(shared.slots):
        model.weights[slot] = math.exp(model.weights[slot] - top) if slot != lead else 1.0
        total += model.weights[slot]
    for slot in range(shared.slots):
        model.weights[slot] /= total
    return int(lead)


@inlined
def _exploration(rounds: int, horizon: float, on_ellipsoid: bool) -> tuple[float, float]:
    """The spread of a draw and the size of the bonus, each in posterior standard deviations.

    Exploring pays only while the task lasts. One that has outlived the usual horizon is expected to go on.
    """
    left = max(horizon - rounds, 0.25 * rounds, 1.0)
    ahead = left / (left + rounds)
    if on_ellipsoid:
        return 0.8 * math.sqrt(ahead), 0.0
    return 0.7 * left**2 / (left**2 + 150.0**2), 1.3 * ahead


@routine
def sample(model: Model, memory: int, filters: int, wanted: Indices, on_ellipsoid: bool) -> int:
    """Fill in `model.theta` and `model.doubts` for the wanted features. Return how many doubts there are.

    The generator does not move until `commit`.
    """
    shared, task = model.shared, task_at(memory)
    count = integer(task.count)
    slot = weigh_slots(model, memory, filters, count)
    chance = uniform(shared.position)
    for other in range(shared.slots):
        chance -= model.weights[other]
        if chance < 0:
            slot = other
            break
    prior, state, rank = model.priors[slot], filter_at(filters, shared, task, slot), shared.rank[slot]
    spread, bonus = _exploration(task.rounds, shared.horizon, on_ellipsoid)
    position = shared.position + 2
    draw(
        history_at(memory),
        count,
        prior,
        shared.noise,
        state,
        spread,
        position,
        wanted,
        model.theta,
        model.spare,
    )
    if on_ellipsoid:
        return 0
    doubts = model.doubts[: (rank + 3) // 4 * 4]
    root = carray(pointer(integer(model.spare.ctypes.data)), (rank, rank), np.float64)
    doubt(prior, state, count, bonus, wanted, doubts, root)
    return len(doubts)


@inlined
def commit(model: Model) -> float:
    """Move the generator past a draw, and return a uniform number for the choice."""
    position = model.shared.position
    model.shared.position = position + model.shared.size + _POSITIONS
    return uniform(position + 1)


@kernel
def pick(
    buffer: Vector, workspace: Vector, memory: int, filters: int, every: Indices, rows: Matrix, floor: float
) -> tuple[int, float]:
    """The chosen row and its propensity; or -1, with nothing changed, if an entry is out of bounds."""
    model, scores = model_of(buffer, workspace), np.empty(len(rows))
    doubts = sample(model, memory, filters, every, False)
    if not score_dense(rows, model.theta, model.doubts[:doubts], scores):
        return -1, 0.0
    return select(scores, floor, commit(model))


@kernel
def draw_theta(
    buffer: Vector, workspace: Vector, memory: int, filters: int, wanted: Indices, on_ellipsoid: bool
) -> tuple[float, int]:
    """Leave `theta` and `doubts` in the workspace; return a uniform number, and how many doubts there are.

    For the ellipsoid, `theta` has unit length.
    """
    model = model_of(buffer, workspace)
    doubts = sample(model, memory, filters, wanted, on_ellipsoid)
    if on_ellipsoid:
        theta = model.theta[1:]
        norm = math.sqrt(dot(theta, theta, len(theta)))
        for j in range(len(theta)):
            theta[j] = theta[j] / norm if norm > 0 else j == 0
    return commit(model), doubts
