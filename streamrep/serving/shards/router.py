"""The caller's side of either kind of shard: the actors, their keys, decisions' ids and when to merge."""

import itertools
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

from streamrep.agent import Agent
from streamrep.core import inputs
from streamrep.core.errors import InputError, StateError
from streamrep.core.records import Event
from streamrep.serving.commands import Command, Request
from streamrep.serving.shards.actors import Actors, Layout

#: A shard's journal remembers this many decisions or slates for a call that is sent again.
MAX_BATCH = 10_000
LEAD = 0

_Request = TypeVar("_Request", bound=Request)


class Router:
    """Decision n of shard s has the id n · shards + s. `options` are those of each shard's journal."""

    def __init__(
        self,
        folder: Path,
        layout: Layout,
        starts: Sequence[Agent | None],
        address: str | None,
        **options: Any,
    ) -> None:
        self._count, self._merge_every = layout.shards, layout.merge_every
        self._lock, self._closed = threading.RLock(), False
        self._keys = map(f"{secrets.token_hex(8)}-{{}}".format, itertools.count())
        self._actors = Actors(folder, starts, address, **options)
        #: How much the shards have been given to learn, and that count at the last merge.
        self._learned = self._merged = 0
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Checkpoint every shard, free the folder and end the actors."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._actors.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self) -> None:
        """Make the first call to every shard, so that one which cannot start says why."""
        raise NotImplementedError

    def _start(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> Callable[[], dict[int, Any]]:
        """Call a method of the given shards. The result waits for their answers."""
        with self._lock:
            if self._closed:
                raise StateError(f"this {type(self).__name__} is closed; open its folder again")
            return self._actors.start(method, arguments)

    def _call_all(self, method: str) -> list[Any]:
        return list(self._start(method, dict.fromkeys(range(self._count), ()))().values())

    def _keyed(self, request: _Request) -> _Request:
        """A command gets a key, which lets a restarted shard tell whether it has been applied."""
        if isinstance(request, Command) and request.key is None:
            return request.model_copy(update={"key": next(self._keys)})
        return request

    def _merge_is_due(self, first: int) -> bool:
        """Merges come sooner while little has been learned, from `first` on."""
        return self._learned - self._merged >= min(self._merge_every, max(first, self._learned // 10))

    def _locate(self, decision_id: Any) -> tuple[int, int]:
        """The id within its shard, and the shard."""
        if not inputs.is_integer(decision_id):
            raise InputError(f"decision_id must be a decision's integer id, not {type(decision_id).__name__}")
        return divmod(int(decision_id), self._count)

    def _public_id(self, number: int, shard: int) -> int:
        return number * self._count + shard

    def _public_event(self, event: Event, shard: int) -> Event:
        if "decision" not in event.evidence:
            return event
        number = self._public_id(event.evidence["decision"], shard)  # type: ignore[arg-type]
        return replace(event, evidence=event.evidence | {"decision": number})
