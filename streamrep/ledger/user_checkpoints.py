"""A ledger with a user cache, in a checkpoint: the rows that have changed, and an index of what memory held.

The index has the heads of the recent tasks, the pending decisions and the learner's queues. Those are all
that a start reads, however many users the table has.
"""

from collections.abc import Iterator
from typing import Any, cast, get_type_hints

from streamrep.ledger.tasks import Task
from streamrep.ledger.user_cache import HEAD, CachedTask, UserCache
from streamrep.native.untracked import collector_paused, untracked
from streamrep.storage import user_table
from streamrep.storage.codec import codec_of
from streamrep.storage.columns import by_column, by_row
from streamrep.storage.plain_data import Plain
from streamrep.storage.schema import Scope, require
from streamrep.storage.user_table import Row

_HINTS = get_type_hints(Task)


class Snapshot:
    """It holds only until the agent next changes, and it never reads the table.

    Attributes:
        held: The tasks that the index names, each with its place there.
    """

    @collector_paused()
    def __init__(self, user_cache: UserCache, scope: Scope) -> None:
        self._user_cache, self._scope, ledger = user_cache, scope, user_cache.ledger
        self._pending = list(ledger.awaited().values())
        held = dict.fromkeys([*user_cache.values(), *(entry[0] for entry in self._pending)])
        queued = {id(state) for queue in ledger.learner.queues().values() for state in queue}
        #: The task that each queued state belongs to, unless it has ended and awaits nothing.
        self._owners = {
            id(task.body[0]): task
            for task in user_cache.unsaved.values()
            if task.body and id(task.body[0]) in queued and (task in held or user_cache.is_open(task))
        }
        tasks = held | dict.fromkeys(self._owners.values())
        self.held = {cast(CachedTask, task): place for place, task in enumerate(tasks)}

    @collector_paused()
    def index(self) -> Plain:
        user_cache, held, ledger = self._user_cache, self.held, self._user_cache.ledger
        learner, kept = ledger.learner, dict[int, tuple[int, Any]]()

        def place_of(state: Any) -> int:
            """Among the tasks, or counted backwards among the states that have none."""
            if id(state) in self._owners:
                return held[self._owners[id(state)]]
            return kept.setdefault(id(state), (-1 - len(kept), state))[0]

        actions = codec_of(learner.action_type).encode_each(
            [entry[1] for entry in self._pending], self._scope
        )
        heads = {
            name: codec_of(_HINTS[name]).encode_each([getattr(task, name) for task in held], {})
            for name in HEAD
        }
        return {
            "next_serial": user_cache.next_serial,
            "serials": by_column([task.serial for task in held]),
            "heads": {name: by_column(column) for name, column in heads.items()},
            "away": [place for task, place in held.items() if not task.listed and user_cache.is_open(task)],
            "ids": by_column(list(ledger.awaited())),
            "owners": by_column([held[cast(CachedTask, entry[0])] for entry in self._pending]),
            "times": by_column([float(entry[2]) for entry in self._pending]),
            "actions": by_column(actions),
            "queues": {name: list(map(place_of, queue)) for name, queue in learner.queues().items()},
            "kept": codec_of(learner.state_type()).encode_each(
                [state for _, state in kept.values()], self._scope
            ),
        }

    def rows(self) -> Iterator[Row]:
        user_cache = self._user_cache
        for serial, task in user_cache.unsaved.items():
            if task not in self.held and not user_cache.is_open(task):
                yield Row(serial, None, None, b"")
            elif task.used >= user_cache.saved:
                yield self.row(serial, user_cache.whole(task))
        for serial in user_cache.dropped:
            yield Row(serial, None, None, b"")

    def row(self, serial: int, task: Task) -> Row:
        ledger = self._user_cache.ledger
        record = user_table.pack(self._user_cache.codec.encode(task, self._scope.copy()))
        if task.closed:
            return Row(serial, None, ledger.now, record)
        return Row(serial, user_table.hash_of(task.name), ledger.expiry_of(task), record)


@collector_paused()
def restore(user_cache: UserCache, index: Plain) -> None:
    """Give an empty ledger what the index holds. Only the bodies that the learner's queues hold are read."""
    ledger, scope = user_cache.ledger, user_cache.scope
    user_cache.next_serial, learner = index["next_serial"], ledger.learner
    user_cache.stocked = user_cache.next_serial > 0
    serials = by_row(index["serials"])
    tasks = [untracked(CachedTask(user_cache, serial, None)) for serial in serials]
    heads = index["heads"]
    for name in HEAD:
        for task, value in zip(
            tasks, codec_of(_HINTS[name]).decode_each(by_row(heads[name]), {}), strict=True
        ):
            setattr(task, name, value)
    enter = super(UserCache, user_cache).__setitem__
    for task in tasks:
        if task.listed and not task.closed:
            enter(task.name, task)
            ledger.probation.add(task.name, task.uses)
    user_cache.away.update((tasks[place].name, tasks[place]) for place in index["away"])
    ids, owners = by_row(index["ids"]), map(tasks.__getitem__, by_row(index["owners"]))
    require(
        not ids or 0 <= min(ids) <= max(ids) < ledger.next_id, "a pending decision has an id never issued"
    )
    actions = codec_of(learner.action_type).decode_each(by_row(index["actions"]), scope)
    ledger.hold(dict(zip(ids, zip(owners, actions, by_row(index["times"]), strict=True), strict=True)))
    kept = codec_of(learner.state_type()).decode_each(index["kept"], scope)
    for name, queue in learner.queues().items():
        for place in index["queues"][name]:
            state = kept[-1 - place] if place < 0 else tasks[place].state
            if place < 0 or tasks[place].serial == serials[place]:  # or it stands in for a damaged record
                queue.append(state)
    ledger.tasks = ledger.user_cache = user_cache
