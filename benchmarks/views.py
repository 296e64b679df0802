"""What each raw view of streamrep/native/views.py saves, against the plain numba that would replace it."""

import inspect
from functools import partial

import numpy as np
from harness import Load, play, print_header, print_row, race
from numba import njit

from streamrep.estimators import posterior
from streamrep.native import vectors
from streamrep.native.compiled import view
from streamrep.policies.adaptive import buffers

CALLS, ROWS = 20_000, 15


@view
def sliced(table, index, skip):
    return table[index, skip:]


def rebuilder(row_at):
    """A kernel that rebuilds a filter, with `extend` and `project` compiled anew over that `row_at`."""
    names = vars(vectors) | vars(posterior) | {"row_at": row_at}
    for function in (vectors.project, posterior._whiten, posterior.extend):
        exec(inspect.getsource(function.py_func), names)
    extend = names["extend"]

    @njit(_nrt=False)
    def rebuild(buffer, workspace, memory, calls):
        parts = buffers.parts_of(buffer, workspace)
        buffers.claim(parts, memory)
        for _ in range(calls):
            extend(buffers.filter_in(parts, memory, 1), np.int64(0), np.int64(ROWS), parts.spare)

    return rebuild


@njit(_nrt=False)
def flat(buffer, workspace, memory):
    return buffers.parts_of(buffer, workspace).spare[0] + buffers.history_in(memory).rewards[0]


@njit(_nrt=False)
def named(shared, features, work, table, places, spare, room, every, priors, ring, task, rows, at, rewards):
    return spare[0] + rewards[0]


def repeat(kernel, arrays, calls):
    for _ in range(calls):
        kernel(*arrays)


def main() -> None:
    load = Load()
    agent = load.trained()
    play(agent, (tasks := load.tasks(1, ROWS)), end=False)
    model, memory = agent._ledger.learner.model, agent._ledger.tasks[tasks[0].name].state.memory
    place = model.buffer, model.workspace, memory
    records = (np.zeros(1, kind) for kind in (buffers.SHARED, buffers.WORK, buffers.TASK))
    plain = [*records, *buffers.history_of(memory)[:3], *np.zeros((8, 21))]
    shared, work, task, rows, at, rewards, *others = plain
    arrays = shared, others[0], work, *others[1:], task, rows, at, rewards
    pairs = {
        "`part`: a call with three flat arrays, or with the 14 that they hold": (
            partial(repeat, flat, place),
            partial(repeat, named, arrays),
        ),
        f"`row_at`: a filter of {ROWS} rows rebuilt with it, or with slices": tuple(
            partial(rebuilder(row_at), *place) for row_at in (posterior.row_at, sliced)
        ),
    }
    print_header("View", "With it, µs", "Without, µs", "Ratio")
    for name, (raw, other) in pairs.items():
        ours, theirs = race({"raw": raw, "plain": other}, lambda: CALLS).values()
        print_row([name, f"{1e6 * ours / CALLS:.2f}", f"{1e6 * theirs / CALLS:.2f}", f"{ours / theirs:.2f}"])


if __name__ == "__main__":
    main()
