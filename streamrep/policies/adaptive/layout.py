"""How the default policy's state lies in flat buffers.

A call from Python into compiled code pays for each array that it passes, so a step passes few: the shared
buffer, a workspace that holds the priors, and the task's memory and filters. The functions here name their
parts. The shared buffer and a task's memory are saved as they are, so their layout is part of the format.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import carray

from streamrep._compiled import inlined, integer, kernel, pointer, view
from streamrep._types import Indices, Matrix, Vector
from streamrep.detectors.cusum import BINS, TESTS
from streamrep.estimators.posterior import FACTOR, Filter, History

#: Slot 0 is the broad prior, for tasks that fit no representation. The others hold representations.
SLOTS = 9
BROAD = 0

SHARED = np.dtype(
    [
        ("position", "i8"),  # of the next random number
        ("size", "i8"),  # dim + 1
        ("epoch", "i8"),  # counts fresh starts after a change of units
        ("era", "i8"),  # counts changes to the set of representations in force
        ("first", "i8"),  # the slots in use are first to slots - 1
        ("slots", "i8"),
        ("top_rank", "i8"),
        (
            "nursery",
            "i8",
        ),  # a young or vague representation that is also taught the tasks that fit none; or 0
        ("young", "i8"),  # 1 while it is young, when a run of such tasks is no sign of a switch
        ("rewards", "i8"),  # in this epoch
        ("due", "i8"),  # the reward count at which to refit
        ("patience", "i8"),  # how many rewards a task gathers before it teaches them; 0 while warming up
        ("run_start", "i8"),  # the reward count when the odds on the broad prior last left their floor
        ("noise", "f8"),
        ("horizon", "f8"),  # how many rewards a task is expected to last
        ("begun", "f8"),  # tasks since the last refit
        ("threshold", "f8"),
        ("residual", "f8"),  # the latest, standardised
        ("actions", "f8"),  # how many went into the feature sizes
        ("moments", "f8", 2),  # the rewards' mean and sum of squared deviations
        ("range", "f8", 5),
        ("noise_sums", "f8", 3),
        ("drifts", "f8", TESTS),
        ("histogram", "f8", BINS),
        ("rank", "i8", SLOTS),
        ("mass", "f8", SLOTS),  # tasks recently explained by each slot
        ("share", "f8", SLOTS),
        ("log_odds", "f8", SLOTS),
        ("log_belief", "f8", SLOTS),
    ]
)

TASK = np.dtype(
    [
        ("capacity", "i4"),
        ("width", "i4"),
        ("count", "i4"),  # rows in use
        ("used", "i4"),  # columns in use
        ("raw", "i4"),  # the last rows, which are still single rewards
        ("taught", "i4"),  # the first rows, which the representation has learned from
        ("suspect", "i4"),  # the last rows, which may belong to a new task
        ("dropped", "i4"),  # a bit for each slot that this task has ruled out
        ("voted", "i8"),  # the shared reward count at its last vote
        ("epoch", "i8"),
        ("era", "i8"),
        ("rounds", "i8"),
        ("base", "f8"),
        ("loudness", "f8", 2),  # a sum of squared innovations, and their number
        ("tests", "f8", (2, TESTS)),
        ("weight", "f4", SLOTS),  # the posterior over slots at its last vote
        ("evidence", "f4", SLOTS),  # its votes so far
        ("credited", "f4", SLOTS),  # the weight at which each slot has been taught it
    ],
    align=True,
)
_SHARED_BYTES, _TASK_BYTES = SHARED.itemsize, TASK.itemsize

# Rows of the table that follows the shared record.
SQUARES, COUNTS, SCALES = range(3)


class Model(NamedTuple):
    """The shared buffer and the workspace, by part. All but the first three are scratch space."""

    shared: Any
    features: Matrix
    priors: Matrix
    theta: Vector
    doubts: Matrix
    places: Indices
    likelihoods: Vector
    weights: Vector
    votes: Vector
    spare: Vector


@kernel
def scratch_size(size: int, top_rank: int) -> int:
    """The length of the workspace before the priors. It begins with `theta` and `doubts`."""
    return (6 + top_rank) * size + 3 * SLOTS + 256 + top_rank**2


def memory_size(capacity: int, width: int) -> int:
    return _TASK_BYTES // 8 + capacity + (width * (capacity + 1) + 1) // 2


def record(buffer: Vector, kind: np.dtype[Any]) -> Any:
    """The record at the head of a buffer, for use from Python."""
    return np.ndarray((), kind, buffer)


@view
def model_of(buffer: Vector, workspace: Vector) -> Model:
    address, scratch = integer(buffer.ctypes.data), integer(workspace.ctypes.data)
    shared = carray(pointer(address), 1, SHARED)[0]
    size, top = shared.size, shared.top_rank
    small = scratch + 8 * (5 + top) * size
    return Model(
        shared,
        carray(pointer(address + _SHARED_BYTES), (3, size), np.float64),
        carray(
            pointer(scratch + 8 * scratch_size(size, top)), (shared.slots, size, FACTOR + top), np.float64
        ),
        carray(pointer(scratch), size, np.float64),
        carray(pointer(scratch + 8 * size), (top + 3, size), np.float64),
        carray(pointer(small - 8 * size), size, np.int64),
        carray(pointer(small), shared.slots, np.float64),
        carray(pointer(small + 8 * SLOTS), shared.slots, np.float64),
        carray(pointer(small + 16 * SLOTS), shared.slots, np.float64),
        carray(pointer(small + 24 * SLOTS), size + 256 + top**2, np.float64),
    )


@view
def task_at(address: int) -> Any:
    return carray(pointer(address), 1, TASK)[0]


@inlined
def history_at(address: int) -> History:
    task = task_at(address)
    capacity, width = integer(task.capacity), integer(task.width)
    rewards = address + _TASK_BYTES
    columns = rewards + 8 * capacity
    return History(
        carray(pointer(columns + 4 * width), (capacity, width), np.float32),
        carray(pointer(columns), width, np.int32),
        carray(pointer(rewards), capacity, np.float64),
        task.base,
    )


@inlined
def progress_at(address: int) -> Any:
    """Filters begin with the number of rows that each slot has taken in."""
    return carray(pointer(address), SLOTS, np.int64)


@inlined
def filter_start(shared: Any, capacity: int, slot: int) -> int:
    """Where a slot's filter begins; for `shared.slots`, the length of them all."""
    start = SLOTS
    for earlier in range(shared.first, slot):
        start += capacity * (capacity + 1) // 2 + capacity * (2 + 2 * shared.rank[earlier])
    return start


@inlined
def filter_at(address: int, shared: Any, task: Any, slot: int) -> Filter:
    capacity = integer(task.capacity)
    start = address + 8 * filter_start(shared, capacity, slot)
    return Filter(
        carray(
            pointer(start + 16 * capacity * (1 + shared.rank[slot])),
            capacity * (capacity + 1) // 2,
            np.float64,
        ),
        carray(pointer(start), capacity, np.float64),
        carray(pointer(start + 8 * capacity), capacity, np.float64),
        carray(pointer(start + 16 * capacity), (capacity, shared.rank[slot]), np.float64),
        carray(
            pointer(start + 8 * capacity * (2 + shared.rank[slot])), (shared.rank[slot], capacity), np.float64
        ),
    )


@kernel
def address_of(buffer: Vector) -> int:
    """Four times quicker than asking NumPy."""
    return integer(buffer.ctypes.data)


@kernel
def filters_size(buffer: Vector, memory: int) -> int:
    """The length of a task's filters, or 0 if its history is from before a change of units."""
    shared, task = carray(pointer(integer(buffer.ctypes.data)), 1, SHARED)[0], task_at(memory)
    if task.dropped | (1 << shared.first) - 1 >= (1 << shared.slots) - 1:
        task.dropped = 0  # the slots that it had kept are gone
    stale = task.capacity and task.epoch != shared.epoch
    return 0 if stale else filter_start(shared, integer(task.capacity), shared.slots)
