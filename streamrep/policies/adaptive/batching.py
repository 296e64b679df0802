"""Kernels that serve many tasks in one call. `places` has each task's address above that of its filters."""

from streamrep._compiled import lean
from streamrep._types import Indices, Matrix, Vector
from streamrep.policies.adaptive.choosing import pick
from streamrep.policies.adaptive.layout import model_of
from streamrep.policies.adaptive.updating import update


@lean
def pick_many(
    buffer: Vector,
    workspace: Vector,
    places: Indices,
    sets: Matrix,
    floor: float,
    indices: Indices,
    propensities: Vector,
    actions: Matrix,
) -> bool:
    """`sets` has one set for all tasks, or one each. After False, for a bad entry, nothing has changed."""
    shared = model_of(buffer, workspace).shared
    position = shared.position
    for i in range(len(indices)):
        rows, checked = sets[i % len(sets)], i >= len(sets)
        indices[i], propensities[i] = pick(
            buffer, workspace, places[0, i], places[1, i], rows, checked, floor, actions[i]
        )
        if indices[i] < 0:
            shared.position = position
            return False
    return True


@lean
def update_many(
    buffer: Vector,
    workspace: Vector,
    places: Indices,
    actions: Matrix,
    rewards: Vector,
    statuses: Indices,
    residuals: Vector,
) -> None:
    """No task may come twice, since its status must be attended to before its next reward."""
    model = model_of(buffer, workspace)
    for i in range(len(rewards)):
        statuses[i] = update(
            buffer, workspace, places[0, i], places[1, i], model.every, actions[i], rewards[i]
        )
        residuals[i] = model.shared.residual
