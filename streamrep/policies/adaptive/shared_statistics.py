"""Kernels through which a task informs what is shared: its component, its statistics and its noise.

`buffer`, `workspace` and `memory` are described in buffers.py, and `c` is a component's number.
"""

import math
from typing import Any

import numpy as np

from streamrep.core.types import Matrix, Vector
from streamrep.detectors import cusum
from streamrep.detectors.representation import accumulate, blend, weigh
from streamrep.estimators.posterior import ROW, Filter, precision, statistics
from streamrep.estimators.prior_table import are_all
from streamrep.native.compiled import inlined, integer, kernel, lean, routine
from streamrep.policies.adaptive.buffers import BROAD, COMPONENTS, Parts, filter_in, parts_of, task_in
from streamrep.policies.adaptive.choosing import responsibilities

#: The chance, before any evidence, that a task fits nothing or that a switch begins with it.
HAZARD = 0.002
LOG_HAZARD = math.log(HAZARD)
#: The log odds at which a switch is declared.
CERTAIN = 8.0

# What `assign` returns, above a bit for each component that is owed a contribution.
CONTRIBUTED, OUTLIER, SWITCH, FIRST = (1 << COMPONENTS + bit for bit in range(4))

#: A task contributes to each component whose responsibility is above this.
_LEAST_WEIGHT = 0.02
#: A task's own noise is averaged over some 500 rewards, each counted to five standard deviations at most.
_DISPERSION_KEPT, _MOST_SQUARE = 0.998, 25.0


@lean
def assign(buffer: Vector, workspace: Vector, memory: Vector, contribute: bool, news: float) -> int:
    """Renew the task's responsibilities, if more than the share `news` of its rewards is not yet contributed.

    With `contribute`, those go into the noise now, and the caller must take each contribution that is owed.
    """
    parts, task = parts_of(buffer, workspace), task_in(memory)
    shared, count, weights = parts.shared, integer(task.count), parts.work.weights
    if count - task.contributed <= news * task.rounds or shared.batch_size == 0:
        return 0
    lead = responsibilities(parts, memory, count, math.inf)
    status: int = FIRST * (task.assigned_at == 0) | OUTLIER * (task.weight[BROAD] <= 0.5 < weights[BROAD])
    # A task from before the last switch says nothing about what holds now.
    if task.regime >= shared.regime:
        status |= SWITCH * _count_assignment(parts, task)
    task.assigned_at = shared.rewards
    for c in range(shared.components):
        task.weight[c] = weights[c]
    if contribute:
        _measure_noise(shared, task, filter_in(parts, memory, lead), count)
        parts.work.contributed, task.contributed, status = task.contributed, count, status | CONTRIBUTED
        for c in range(1, shared.components):
            status |= (_learning_weight(shared, task, c) > _LEAST_WEIGHT) << c
    return status


@inlined
def _count_assignment(parts: Parts, task: Any) -> bool:
    shared, log_ratios = parts.shared, parts.work.log_ratios
    kept = math.exp(min(shared.faded - task.faded, 0.0))
    task.faded = shared.faded
    for c in range(shared.components):  # it is weighed against the others, without its own last share
        shared.mass[c] = max(shared.mass[c] - kept * task.weight[c], 0.0)
    _apportion(shared)
    weigh(shared.share[: shared.components], parts.work.likelihoods, log_ratios)
    for c in range(shared.components):
        evidence = max(log_ratios[c], -CERTAIN)
        log_ratios[c], task.evidence[c] = evidence - task.evidence[c], evidence
        shared.mass[c] += parts.work.weights[c]
    if shared.log_odds[BROAD] <= LOG_HAZARD:
        shared.run_start = shared.rewards
    accumulate(shared.log_odds[: shared.components], log_ratios, LOG_HAZARD)
    if shared.young:
        shared.mass[shared.catch_all] += shared.mass[BROAD]
        shared.mass[BROAD], shared.log_odds[BROAD] = 0.0, LOG_HAZARD
    _believe(parts)
    certain = False
    for c in range(shared.components):
        certain |= shared.log_odds[c] > CERTAIN
    return certain


@inlined
def _apportion(shared: Any) -> None:
    total = 1e-9
    for c in range(shared.components):
        total += shared.mass[c]
    for c in range(shared.components):
        shared.share[c] = (shared.mass[c] / total + HAZARD) / (1 + shared.components * HAZARD)


@routine
def _believe(parts: Parts) -> None:
    shared = parts.shared
    _apportion(shared)
    blend(shared.share[: shared.components], shared.log_odds, parts.work.log_ratios)
    for c in range(shared.components):
        shared.log_belief[c] = math.log(parts.work.log_ratios[c])


@lean
def believe(buffer: Vector, workspace: Vector) -> None:
    """Derive the belief about a new task from the masses and the odds."""
    _believe(parts_of(buffer, workspace))


@inlined
def _measure_noise(shared: Any, task: Any, state: Filter, count: int) -> None:
    """Add the new rows' innovations to the estimates of the noise's size and shape."""
    for row in range(max(task.contributed, task.count - task.raw), count):
        innovation = state.innovations[row]
        weight = (shared.noise * precision(state, row) ** 2) ** 2
        shared.noise_sums[0] += weight
        shared.noise_sums[1] += weight * innovation**2
        shared.noise_sums[2] += weight * innovation**4
        shared.histogram[cusum.bin_of(innovation)] += 1
        task.dispersion[0] = _DISPERSION_KEPT * task.dispersion[0] + min(innovation**2, _MOST_SQUARE)
        task.dispersion[1] = _DISPERSION_KEPT * task.dispersion[1] + 1


@inlined
def _learning_weight(shared: Any, task: Any, c: int) -> float:
    return float(task.weight[c] + (task.weight[BROAD] if c == shared.catch_all else 0.0))


@kernel
def contribution_to(
    buffer: Vector, workspace: Vector, memory: Vector, c: int, full_length: float
) -> tuple[Matrix, float, bool]:
    """The table of statistics, the share of a new task that it stands for, and whether it has all columns."""
    parts, task = parts_of(buffer, workspace), task_in(memory)
    count, old, rounds = integer(task.count), parts.work.contributed, task.rounds
    before, now = float(task.credited[c]), _learning_weight(parts.shared, task, c)
    table, state = np.zeros((count + 2, ROW + task.used)), filter_in(parts, memory, c)
    used, task.credited[c] = statistics(state, old, count, before, now, table), max(before, now)
    worth = now * _worth(rounds, full_length) - before * _worth(rounds - (count - old), full_length)
    return table[:used], max(worth, 0.0), are_all(state.history.columns, state.prior)


@inlined
def _worth(rounds: int, full_length: float) -> float:
    """What a task adds to the effective count (Σh)²/Σh² of tasks with information h.

    Counted as whole ones, short tasks would make what long ones had contributed look like noise.
    """
    return 1.0 if rounds >= full_length else 1 - (1 - max(rounds, 0) / full_length) ** 2
