"""An agent as the sections of a state file: what all users share, and then a record for each user.

Whatever is built on an agent adds a section of its own. A user's record needs no other record, and no
shared section refers to it, so it can be kept elsewhere or left out. See docs/reference/state.md.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias

from streamrep.core.errors import StateError
from streamrep.core.settings import Settings
from streamrep.core.types import TaskId
from streamrep.ledger.ledger import Ledger
from streamrep.ledger.task_model import TaskModel
from streamrep.ledger.tasks import Pending, Task
from streamrep.native.untracked import collector_paused
from streamrep.storage.codec import Fields, codec_of, refusing
from streamrep.storage.plain_data import Plain
from streamrep.storage.schema import Scope, require
from streamrep.storage.statefile import Section, StateFile
from streamrep.storage.value_codecs import expect

#: For each of the learner's queues that holds a task's state, where in it.
Places: TypeAlias = dict[str, list[int]]

_OWN = {"policy": Settings, "learner": TaskModel, "agent": Ledger}
_NAME, _TIME = codec_of(TaskId), codec_of(float)


def shared_sections(ledger: Ledger, **others: Any) -> tuple[list[Section], Scope]:
    """The sections that belong to no user, and what a record may refer to. `others` are dataclasses."""
    parts = {"policy": ledger.policy, "learner": ledger.learner, "agent": ledger}
    parts |= {name: part for name, part in others.items() if part is not None}
    scope: Scope = {} if ledger.settings.dim is None else {"dim": ledger.settings.dim}
    shared: list[Section] = []
    for name, part in parts.items():
        shared.append((name, codec_of(_OWN.get(name, type(part))).encode(part, scope)))
        scope[name] = part
    return shared, scope


def sections(ledger: Ledger, *, stored: bool = True, **others: Any) -> Iterator[Section]:
    """The whole state, with the users on disk if `stored`. Hold the agent's lock while going through it."""
    with refusing("the state cannot be saved"):
        shared, scope = shared_sections(ledger, **others)
        yield from shared
        yield from _Writer(ledger, scope).sections(stored)


@collector_paused()
def restore(file: StateFile, scope: Scope | None = None, **classes: type | None) -> dict[str, Any]:
    """The shared sections by name, with their users back in them. "agent" is the ledger.

    Other sections are rebuilt as `classes` says: they stay plain data if it gives None, and are None if it
    does not name them. `scope` is given what a user's record may refer to.
    """
    parts: dict[str, Any] = {}
    scope = {} if scope is None else scope
    known, reader = _OWN | classes, None
    with refusing(f"{file.name} is damaged: its content is not a valid state"):
        for name, node in file:
            if name in ("user", "kept"):
                reader = reader or _Reader(parts["agent"], scope)
                (reader.add_user if name == "user" else reader.add_kept)(node)
            else:
                require(name not in parts and reader is None, f"the section {name} is out of place")
                if (kind := known.get(name)) is None:
                    parts[name] = node if name in known else None
                else:
                    parts[name] = scope[name] = codec_of(kind).decode(node, scope)
        if reader is not None:
            reader.finish()
    if "agent" not in parts:
        raise StateError(f"{file.name} holds another kind of state than an Agent")
    return parts


class _Records:
    """What a user's record is made of, given the shared sections."""

    def __init__(self, ledger: Ledger, scope: Scope) -> None:
        self._ledger, self._scope, learner = ledger, scope, ledger.learner
        self._task = Fields(Task, state=learner.state_type())
        self._state, self._action = codec_of(learner.state_type()), codec_of(learner.action_type)


class _Writer(_Records):
    """The users as plain data, one at a time. It holds only until the agent next changes."""

    @collector_paused()
    def __init__(self, ledger: Ledger, scope: Scope) -> None:
        super().__init__(ledger, scope)
        self._pending: dict[Task, list[int]] = defaultdict(list)
        for number, (task, _, _) in ledger.awaited().items():
            self._pending[task].append(number)
        self._ended: dict[TaskId, list[Task]] = defaultdict(list)
        for task in self._pending:
            if task.closed if ledger.user_cache is None else not ledger.user_cache.is_open(task):
                self._ended[task.name].append(task)
        self._queued: dict[int, tuple[Any, Places]] = {}
        for queue, states in ledger.learner.queues().items():
            for place, state in enumerate(states):
                self._queued.setdefault(id(state), (state, {}))[1].setdefault(queue, []).append(place)

    def sections(self, stored: bool) -> Iterator[Section]:
        """Open tasks come least recently used first. Last come the states that only the learner holds."""
        user_cache, ended = self._ledger.user_cache, self._ended
        away = [] if user_cache is None else user_cache.resident()
        on_disk = user_cache.stored() if user_cache is not None and stored else ()
        for task in chain(on_disk, sorted(away, key=attrgetter("seen")), self._ledger.tasks.values()):
            yield self._user(task.name, [task, *ended.pop(task.name, ())])
        for name, tasks in ended.items():
            yield self._user(name, tasks)
        for state, places in self._queued.values():
            yield "kept", {"state": self._state.encode(state, self._scope.copy()), "places": places}

    def _user(self, name: TaskId, tasks: list[Task]) -> Section:
        return "user", {"name": name, "tasks": list(map(self._encode, tasks))}

    def _encode(self, task: Task) -> Plain:
        decisions, user_cache = [], self._ledger.user_cache
        for number in self._pending.get(task, ()):
            _, action, time = self._ledger.awaited()[number]
            action = self._action.encode(action, self._scope.copy())
            decisions.append({"id": number, "action": action, "time": _TIME.encode(time, self._scope)})
        task = task if user_cache is None else user_cache.whole(task)
        node = self._task.encode(task, self._scope.copy())
        del node["name"]
        node["pending"], node["places"] = decisions, self._queued.pop(id(task.state), (None, {}))[1]
        return node


class _Reader(_Records):
    """Takes records in any number, and then puts what they hold back in order."""

    def __init__(self, ledger: Ledger, scope: Scope) -> None:
        super().__init__(ledger, scope)
        self._pending: dict[int, Pending] = {}
        self._queued: dict[str, list[tuple[int, Any]]] = {name: [] for name in ledger.learner.queues()}

    def add_user(self, record: Plain) -> None:
        name = _NAME.decode(record["name"], self._scope)
        for node in record["tasks"]:
            decisions, places = node.pop("pending"), node.pop("places")
            task = self._task.decode(node | {"name": name}, self._scope.copy())
            if not task.closed:
                first = self._ledger.tasks.setdefault(name, task) is task
                require(first and task.listed, "a user's open task is unlisted, or is there twice")
                self._ledger.probation.add(name, task.uses)
            self._queue(task.state, places)
            for decision in decisions:
                self._await(task, decision)

    def add_kept(self, record: Plain) -> None:
        self._queue(self._state.decode(record["state"], self._scope.copy()), record["places"])

    def finish(self) -> None:
        self._ledger.hold(dict(sorted(self._pending.items(), key=itemgetter(0))))
        for name, queue in self._ledger.learner.queues().items():
            queue.extend(state for _, state in sorted(self._queued[name], key=itemgetter(0)))

    def _await(self, task: Task, decision: Plain) -> None:
        number = expect(decision["id"], int)
        issued = 0 <= number < self._ledger.next_id
        require(issued and number not in self._pending, "a pending decision has an id that cannot be its own")
        action = self._action.decode(decision["action"], self._scope.copy())
        self._pending[number] = task, action, _TIME.decode(decision["time"], self._scope)

    def _queue(self, state: Any, places: Places) -> None:
        for queue, numbers in places.items():
            self._queued[queue] += [(expect(place, int), state) for place in numbers]
