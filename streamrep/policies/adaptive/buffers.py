"""How the default policy's state lies in three flat arrays, and the views that name their parts.

A call from Python into compiled code pays for each array that it passes, so a step passes only these:

- `buffer` holds what all tasks share: a `SHARED` record, and the features' sizes.
- `memory` holds one task: a `TASK` record, and its `History`.
- `workspace` holds what is derived and never saved: a `WORK` record, the priors, and a cache of `Filter`s.

The first two records are saved by their fields' names, and a new field is zero in an older file.
"""

from typing import Any, NamedTuple

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.detectors.cusum import BINS, TESTS
from streamrep.estimators.compression import most_rows
from streamrep.estimators.posterior import Filter, History, filter_at, filter_size
from streamrep.estimators.prior_table import FACTOR
from streamrep.estimators.scales import QUIET_BEGUN, RANGE_SIZE
from streamrep.native.compiled import inlined, integer, lean, view
from streamrep.native.views import part
from streamrep.policies.adaptive.scoring import BLOCK

#: Component 0 of the mixture is the broad prior, for tasks that fit no representation.
COMPONENTS = 9
BROAD = 0

#: Scratch space beyond a number for each feature: enough for the longest history, and for a rank squared.
SPARE = 2_048

SHARED = np.dtype(
    [
        ("position", "i8"),  # of the next random number
        ("size", "i8"),  # dim + 1
        ("restarts", "i8"),  # counts fresh starts after a change of units
        ("regime", "i8"),  # counts changes to the set of representations in force
        ("first", "i8"),  # the components in use are first to components - 1
        ("components", "i8"),
        ("top_rank", "i8"),
        ("catch_all", "i8"),  # the representation that learns from the outliers too; or 0
        ("young", "i8"),  # 1 while it is young, when a run of such tasks is no sign of a switch
        ("rewards", "i8"),  # since the last fresh start
        ("due", "i8"),  # the reward count at which to refit
        ("batch_size", "i8"),  # the rewards that a task gathers before it contributes; 0 while warming up
        ("run_start", "i8"),  # the reward count when the odds on the broad prior last left their floor
        ("noise", "f8"),  # σ²
        ("horizon", "f8"),  # H, how many rewards a task is expected to last
        ("begun", "f8"),  # tasks since the last refit
        ("ages", "f8"),  # the sum of their tasks' rounds, over the rewards since the last refit
        ("faded", "f8"),  # the log of all the factors by which `mass` has faded
        ("threshold", "f8"),  # of the CUSUM tests; 0 if another detector is in use
        ("residual", "f8"),  # the latest, standardised
        ("actions", "f8"),  # how many went into the feature sizes
        ("moments", "f8", 2),  # the rewards' mean and sum of squared deviations
        ("range", "f8", RANGE_SIZE),
        ("noise_sums", "f8", 3),
        ("drifts", "f8", TESTS),  # log E[exp δz]
        ("histogram", "f8", BINS),  # of the residuals z
        ("rank", "i8", COMPONENTS),
        ("mass", "f8", COMPONENTS),  # tasks recently explained by each component
        ("share", "f8", COMPONENTS),  # π
        ("log_odds", "f8", COMPONENTS),  # λ
        ("log_belief", "f8", COMPONENTS),  # about a new task
    ]
)

TASK = np.dtype(
    [
        ("capacity", "i4"),
        ("width", "i4"),
        ("count", "i4"),  # rows in use
        ("used", "i4"),  # columns in use
        ("raw", "i4"),  # the last rows, which are still single rewards
        ("contributed", "i4"),  # the first rows, which the representation has learned from
        ("assigned_at", "i8"),  # the shared reward count at its last assignment
        ("restarts", "i8"),
        ("regime", "i8"),
        ("rounds", "i8"),
        ("base", "f8"),
        ("faded", "f8"),  # the shared record's, at its last assignment
        ("excess", "f8"),  # what was clipped from its recent residuals
        ("dispersion", "f8", 2),  # a sum of squared innovations, and their number
        ("tests", "f8", (2, TESTS)),
        ("weight", "f4", COMPONENTS),  # each component's responsibility for it, at its last assignment
        ("evidence", "f4", COMPONENTS),  # what it has added to λ so far
        ("credited", "f4", COMPONENTS),  # the weight at which each component has learned from it
    ],
    align=True,
)

WORK = np.dtype(
    [
        ("clock", "i8"),  # how many numbers the cache, which is a ring, has handed out
        ("since", "i8"),  # the clock when the priors last changed
        ("contributed", "i8"),  # the task's, before its latest assignment
        ("likelihoods", "f8", COMPONENTS),  # log p(task | c)
        ("weights", "f8", COMPONENTS),  # p(c | task)
        ("log_ratios", "f8", COMPONENTS),  # what the task adds to λ
    ]
)
#: A task's memory begins with the clock at which it claimed its place in the cache, and that place.
CLAIM = np.dtype([("clock", "i8"), ("start", "i8")])

#: The cache holds the filters of this many tasks, while they have the rows that a task starts with.
_CACHED_TASKS, FIRST_ROWS = 320, 32

_FEATURES, _SCRATCH, _HEAD = (kind.itemsize // 8 for kind in (SHARED, WORK, CLAIM))
_REWARDS = _HEAD + TASK.itemsize // 8

# Rows of the table that follows the shared record.
SQUARES, COUNTS, SCALES = range(3)


class Parts(NamedTuple):
    """The buffer and the workspace, by part."""

    shared: Any
    features: Matrix
    work: Any
    table: Matrix  # a draw θ̃, above the rows D of its bonus
    places: Indices  # each feature's column in the history at hand
    spare: Vector
    room: Vector  # for scoring
    every: Indices  # 0 to dim - 1
    priors: Matrix
    ring: Vector


@lean
def starts_of(buffer: Vector) -> tuple[int, int, int, int]:
    """Where `places`, `room`, `priors` and `ring` begin in the workspace."""
    shared = part(buffer, 0, 1, SHARED)[0]
    size, top = shared.size, shared.top_rank
    places = _SCRATCH + (top + 4) * size
    room = places + 2 * size + SPARE
    priors = room + (size + BLOCK) * (top + 5) + size
    return places, room, priors, priors + shared.components * (FACTOR + top) * size


@view
def parts_of(buffer: Vector, workspace: Vector) -> Parts:
    shared = part(buffer, 0, 1, SHARED)[0]
    size, top, (places, room, priors, ring) = shared.size, shared.top_rank, starts_of(buffer)
    return Parts(
        shared,
        part(buffer, _FEATURES, (3, size), np.float64),
        part(workspace, 0, 1, WORK)[0],
        part(workspace, _SCRATCH, (top + 4, size), np.float64),
        part(workspace, places, size, np.int64),
        part(workspace, places + size, size + SPARE, np.float64),
        part(workspace, room, priors - size - room, np.float64),
        part(workspace, priors - size + 1, size - 1, np.int64),
        part(workspace, priors, (shared.components, FACTOR + top, size), np.float64),
        part(workspace, ring, len(workspace) - ring, np.float64),
    )


def memory_size(capacity: int, width: int) -> int:
    return _REWARDS + capacity + (width + 1) // 2 + (width * capacity + 1) // 2


def record(array: Vector, kind: np.dtype[Any]) -> Any:
    """One of an array's records, for use from Python."""
    return np.ndarray((), kind, array, 8 * _HEAD if kind is TASK else 0)


def history_of(memory: Vector) -> History:
    """`history_in`, for use from Python."""
    head = record(memory, TASK)
    capacity, width = head["capacity"].item(), head["width"].item()
    return History(
        np.ndarray((capacity, width), np.float32, memory, 8 * (_REWARDS + capacity + (width + 1) // 2)),
        np.ndarray(width, np.int32, memory, 8 * (_REWARDS + capacity)),
        np.ndarray(capacity, np.float64, memory, 8 * _REWARDS),
        head["base"].item(),
    )


def pack(head: Any, columns: Any, rows: Any, rewards: Vector, **changes: int) -> Vector:
    """New memory that holds those rows, under a copy of the record `head` with some fields changed."""
    head = head.copy()
    for name, value in changes.items():
        head[name] = value
    memory = np.zeros(memory_size(head["capacity"].item(), head["width"].item()))
    record(memory, TASK)[...] = head
    new, (count, used) = history_of(memory), rows.shape
    new.rows[:count, :used], new.columns[:used], new.rewards[:count] = rows, columns, rewards
    return memory


@view
def task_in(memory: Vector) -> Any:
    return part(memory, _HEAD, 1, TASK)[0]


@inlined
def history_in(memory: Vector) -> History:
    task = task_in(memory)
    capacity, width = integer(task.capacity), integer(task.width)
    return History(
        part(memory, _REWARDS + capacity + (width + 1) // 2, (capacity, width), np.float32),
        part(memory, _REWARDS + capacity, width, np.int32),
        part(memory, _REWARDS, capacity, np.float64),
        task.base,
    )


@inlined
def _filter_start(shared: Any, rows: int, c: int) -> int:
    """Where a component's filter begins among a task's. Past the last, the length of them all."""
    start = COMPONENTS
    for earlier in range(shared.first, c):
        start += filter_size(rows, shared.rank[earlier])
    return start


@lean
def _cache_size(buffer: Vector, longest: int) -> int:
    shared = part(buffer, 0, 1, SHARED)[0]
    usual = _filter_start(shared, integer(FIRST_ROWS), shared.components)
    return max(_CACHED_TASKS * usual, 4 * _filter_start(shared, longest, shared.components))


def renewed(workspace: Vector | None, buffer: Vector) -> Vector:
    """A workspace with no priors and an empty cache."""
    clock, start = 1 if workspace is None else record(workspace, WORK)["clock"].item(), starts_of(buffer)[3]
    length = start + _cache_size(buffer, most_rows(record(buffer, SHARED)["size"].item()))
    if workspace is None or len(workspace) < length:
        workspace = np.zeros(length + length // 8)
    workspace[:start] = 0.0
    record(workspace, WORK)[["clock", "since"]] = clock, clock
    return workspace


@inlined
def claim(parts: Parts, memory: Vector) -> None:
    """Give the task empty filters in the cache, unless those that it has are still there and valid."""
    task, held, work, size = task_in(memory), part(memory, 0, 1, CLAIM)[0], parts.work, len(parts.ring)
    if task.capacity == 0 or held.clock >= max(work.since, work.clock - size):
        return
    length = _filter_start(parts.shared, integer(task.capacity), parts.shared.components)
    start = (work.clock - work.since) % size
    if start + length > size:
        work.clock, start = work.clock + size - start, 0
    held.clock, held.start, work.clock = work.clock, start, work.clock + length
    for c in range(COMPONENTS):
        progress_in(parts, memory)[c] = 0


@view
def progress_in(parts: Parts, memory: Vector) -> Any:
    """How many of the task's rows each of its filters has taken in."""
    return part(parts.ring, part(memory, 0, 1, CLAIM)[0].start, COMPONENTS, np.int64)


@inlined
def filter_in(parts: Parts, memory: Vector, c: int) -> Filter:
    shared, history = parts.shared, history_in(memory)
    start = part(memory, 0, 1, CLAIM)[0].start + _filter_start(shared, len(history.rewards), c)
    return filter_at(parts.ring, start, history, parts.priors[c], shared.rank[c], shared.noise)


@lean
def release(memory: Vector) -> None:
    """The task's rows have been rewritten, so its filters must be worked out again."""
    part(memory, 0, 1, CLAIM)[0].clock = 0


@lean
def begin(buffer: Vector, memory: Vector, capacity: int, width: int, reward: float) -> None:
    """Make zeroed memory into a task that awaits its first reward."""
    shared, task = part(buffer, 0, 1, SHARED)[0], task_in(memory)
    task.capacity, task.width, task.used = capacity, width, 1
    task.restarts, task.regime = shared.restarts, shared.regime
    task.base = shared.moments[0] if shared.rewards else reward
    shared.begun, shared.range[QUIET_BEGUN] = shared.begun + 1, 1
