"""The kernel that takes one reward: store it, update the posterior, and test for a task switch."""

import math
from typing import Any

from streamrep.core.types import Indices, Vector
from streamrep.detectors import cusum
from streamrep.estimators import scales
from streamrep.estimators.compression import row_limit
from streamrep.estimators.posterior import History, precision
from streamrep.native.compiled import inlined, integer, lean, routine
from streamrep.policies.adaptive import buffers
from streamrep.policies.adaptive.buffers import COUNTS, SCALES, SQUARES, Parts, history_in, parts_of, task_in
from streamrep.policies.adaptive.choosing import MARGIN, responsibilities

# What `update` asks Python to attend to. After NO_ROOM nothing has changed.
NO_ROOM, FAR, BROKEN, ALARM, FULL, CONTRIBUTE, ASSIGN, REFIT, BEGUN = (1 << bit for bit in range(9))

#: Rewards needed before the noise is known well enough to test against.
_FIRST_ALARM = 32
#: A reward this many standard deviations out may be wild, and is then pulled in to the second number.
_WILD, _PULLED_IN = 6.0, 3.0
#: Rounds at which a task is assigned early, so that a switch shows before any task has ended.
_FIRST_LOOK, _SECOND_LOOK = 8, 20
#: Rewards at the shared noise level with which a task's own starts.
_DISPERSION_PRIOR = 16
#: Once a feature has had `_SIZED` values, a square counts for at most `_MOST_RATIO` times their mean.
#: A first square that is `_HUGE` times the expected one calls for new scales.
_SIZED, _MOST_RATIO, _HUGE = 8, 100.0, 1e4


@lean
def update(
    buffer: Vector, workspace: Vector, memory: Vector, columns: Indices, values: Vector, reward: float
) -> int:
    """Returns the flags above. The arrays are buffers.py's, and the action has `values` in `columns`."""
    parts, task, history = parts_of(buffer, workspace), task_in(memory), history_in(memory)
    shared, row, used = parts.shared, integer(task.count), integer(task.used)
    if row == task.capacity or not _store(parts, task, history, columns, values):
        return NO_ROOM
    if used < task.used == shared.size:  # sums now run in another order, as they would after loading
        buffers.release(memory)
    status: int = _measure(parts, columns, values) | BEGUN * (task.rounds == 0)
    history.rewards[row] = reward - task.base
    task.count, task.raw, task.rounds = row + 1, task.raw + 1, task.rounds + 1
    shared.ages += task.rounds
    state = buffers.filter_in(parts, memory, responsibilities(parts, memory, row + 1, MARGIN))
    shared.residual = state.innovations[row]
    far = abs(shared.residual) > _WILD and scales.is_far(shared.range, shared.rewards, reward)
    if far:
        status |= FAR
        # The prediction is read from a trial reward of zero, since the far one would lose it to rounding.
        shared.residual = math.copysign(_PULLED_IN, shared.residual)
        _revise(parts, memory, 0.0)
        _revise(parts, memory, (shared.residual - state.innovations[row]) / precision(state, row))
    status |= _test(shared, task, state.innovations[: row + 1])
    status |= _count(shared, reward, far)
    if task.count >= row_limit(task.used):
        status |= FULL
    elif 0 < shared.batch_size <= task.count - task.contributed:
        status |= CONTRIBUTE
    elif task.rounds == _FIRST_LOOK or task.rounds == _SECOND_LOOK:
        status |= ASSIGN
    return status


@routine
def _revise(parts: Parts, memory: Vector, reward: float) -> None:
    """Replace the last reward."""
    count, done = integer(task_in(memory).count), buffers.progress_in(parts, memory)
    history_in(memory).rewards[count - 1] = reward
    for c in range(len(done)):
        done[c] = min(done[c], count - 1)
    responsibilities(parts, memory, count, math.inf)


@inlined
def _store(parts: Parts, task: Any, history: History, columns: Indices, values: Vector) -> bool:
    """Write the action into the next row, giving each feature that is new to the task a column."""
    places, used = parts.places, integer(task.used)
    for j in range(used):
        places[history.columns[j]] = j
    x = history.rows[task.count]
    for j in range(len(x)):
        x[j] = 0.0
    x[0] = 1.0
    for k in range(len(values)):
        if values[k] != 0:
            column = columns[k] + 1
            if places[column] >= used or history.columns[places[column]] != column:
                if used == task.width:
                    return False
                places[column], history.columns[used] = used, column
                used += 1
            x[places[column]] = values[k]
    task.used = used
    return True


@inlined
def _measure(parts: Parts, columns: Indices, values: Vector) -> int:
    """Add to each feature's size; a wild value counts for little. A huge new feature needs a refit now."""
    status, features = 0, parts.features
    parts.shared.actions += 1
    for k in range(len(values)):
        if values[k] != 0:
            j, square = columns[k] + 1, max(values[k] ** 2, 1e-70)
            if features[COUNTS, j] >= _SIZED:
                square = min(square, _MOST_RATIO * features[SQUARES, j] / features[COUNTS, j])
            elif features[COUNTS, j] == 0 and square > _HUGE * features[SCALES, j] ** 2:
                status = REFIT
            features[SQUARES, j] += square
            features[COUNTS, j] += 1
    return status


@inlined
def _count(shared: Any, reward: float, far: bool) -> int:
    seen = shared.range
    was_flat = seen[scales.HIGH] == seen[scales.LOW]
    scales.widen(seen, reward, far)
    scales.compare(seen, reward, shared.residual, shared.noise)
    shared.rewards += 1
    if not far:
        gap = reward - shared.moments[0]
        shared.moments[0] += gap / shared.rewards
        shared.moments[1] += gap * (reward - shared.moments[0])
    due = shared.rewards >= shared.due or (was_flat and seen[scales.HIGH] > seen[scales.LOW])
    return (REFIT if due else 0) | (BROKEN if scales.is_broken(seen, shared.rewards) else 0)


@inlined
def _test(shared: Any, task: Any, innovations: Vector) -> int:
    # A task that is noisier than most is tested against its own noise.
    dispersion = (task.dispersion[0] + _DISPERSION_PRIOR) / (task.dispersion[1] + _DISPERSION_PRIOR)
    shared.residual /= math.sqrt(max(dispersion, 1.0))
    if shared.threshold == 0 or shared.rewards < _FIRST_ALARM or shared.batch_size == 0:
        return 0
    clipped, task.excess = cusum.clip(shared.residual, task.excess)
    leader = cusum.step(task.tests, shared.drifts, clipped)
    if task.tests[cusum.SUM, leader] <= shared.threshold:
        return 0
    age = int(task.tests[cusum.AGE, leader])
    if age <= task.raw:
        task.tests[cusum.AGE, leader] = cusum.since_change(innovations[len(innovations) - age :])
    return ALARM
