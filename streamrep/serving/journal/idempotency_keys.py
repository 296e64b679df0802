"""What makes a retry safe: for each recent key, what its call issued."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.types import TaskId
from streamrep.serving.commands.base import Command, Issued
from streamrep.storage.decision_log import Record, dumps
from streamrep.storage.migrations import format1_folder

#: The fields of each `Issued`. A slate of items is JSON text, which is smaller and quicker to store.
_Answer: TypeAlias = str | list[tuple[Any, ...]]
#: By a digest of its key, since keys often name users: a checksum of the request, or None once its user has
#: been erased, and its answer. Oldest first.
Held: TypeAlias = OrderedDict[str | int, tuple[int | None, _Answer]]

#: How many keys are kept. A long slate counts as several, and so does each decision that has an action.
_MOST, _SLATE_BYTES, _ACTION = 50_000, 1_000, 5
_TASK = Issued._fields.index("task")


def digest(key: Id) -> str:
    return hashlib.blake2b(dumps(key).encode(), digest_size=12).hexdigest()


class IdempotencyKeys:
    def __init__(self, held: Held) -> None:
        self._held = held
        self._weight = sum(_weight(answer) for _, answer in held.values())

    def find(self, command: Command, checksum: int) -> list[Issued] | None:
        """What the call with this command's key issued, if there has been one."""
        if command.key is None or (entry := self._held.get(digest(command.key))) is None:
            return None
        if entry[0] is None:
            raise InputError(f"key {command.key!r} was used for a user who has since been erased")
        if entry[0] != checksum and entry[0] != format1_folder.checksum(command):
            raise InputError(f"key {command.key!r} was used for another request")
        if isinstance(answer := entry[1], str):
            user, places = json.loads(answer)
            answer = [(*place[:_TASK], user, *place[_TASK:]) for place in places]
        return [Issued(*fields) for fields in answer]

    def remember(self, call: list[Record], issued: Sequence[Issued]) -> None:
        if "request" not in call[0]:
            return
        held, answer = self._held, _answer(issued)
        held[call[0].get("key_hash") or digest(call[0]["key"])] = call[0]["request"], answer
        self._weight += _weight(answer)
        while self._weight > _MOST and len(held) > 1:
            self._weight -= _weight(held.popitem(last=False)[1][1])

    def erase(self, names: Collection[TaskId]) -> None:
        """Drop what was issued to those users. The keys stay used, or a retry would bring a user back."""
        openings = tuple(f"[{dumps(name)}," for name in names)
        for key, (_, answer) in self._held.items():
            if answer and (
                answer.startswith(openings)
                if isinstance(answer, str)
                else any(fields[_TASK] in names for fields in answer)
            ):
                self._weight -= _weight(answer) - 1
                self._held[key] = None, ""


def _answer(issued: Sequence[Issued]) -> _Answer:
    if issued and issued[0].action is None:
        return dumps([issued[0].task, [place[:_TASK] + place[_TASK + 1 :] for place in issued]])
    return list(map(tuple, issued))


def _weight(answer: _Answer) -> int:
    return 1 + len(answer) // _SLATE_BYTES if isinstance(answer, str) else _ACTION * len(answer) or 1
