"""The shards as Ray actors, which come back from their folders when they die."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from streamrep.agent import Agent
from streamrep.core.errors import InputError, StateError
from streamrep.core.settings import Settings
from streamrep.serving.shards.ray_cluster import connect
from streamrep.serving.shards.shard import Shard

_RETRIES = 5


class Layout(Settings):
    shards: int = Field(ge=1, le=1_024)
    merge_every: int = Field(ge=1)


class Actors:
    """`options` are those of each shard's journal."""

    def __init__(
        self, folder: Path, starts: Sequence[Agent | None], address: str | None, **options: Any
    ) -> None:
        self._ray = connect(address)
        remote = self._ray.remote(max_restarts=-1, max_task_retries=_RETRIES, scheduling_strategy="SPREAD")
        actor = remote(Shard)
        self.handles = [
            actor.remote(folder, number, len(starts), start, **options) for number, start in enumerate(starts)
        ]

    def start(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> Callable[[], dict[int, Any]]:
        """Call a method of the given shards. The result waits for them. Each takes its calls in order."""
        return partial(self._wait, self._send(method, arguments))

    def exchange(self, give: str, take: str, *arguments: Any) -> Callable[[], object]:
        """Start each shard's `take` on what the others' `give` returns, which never passes the caller."""
        given = self._send(
            give, dict.fromkeys(range(len(self.handles)), arguments) if self.handles[1:] else {}
        )
        return self.start(take, {shard: tuple(given[n] for n in given if n != shard) for shard in given})

    def _send(self, method: str, arguments: Mapping[int, tuple[Any, ...]]) -> dict[int, Any]:
        if not self._ray.is_initialized():  # or Ray would start itself, with its defaults
            raise StateError("Ray has been shut down; open the shards' folder again")
        return {
            shard: getattr(self.handles[shard], method).remote(*given) for shard, given in arguments.items()
        }

    def _wait(self, sent: dict[int, Any]) -> dict[int, Any]:
        calls = list(sent.values())
        try:
            return dict(zip(sent, self._ray.get(calls), strict=True))
        except self._ray.exceptions.RayTaskError as error:
            self._ray.wait(calls, num_returns=len(calls))
            if isinstance(error.cause, InputError | StateError | OSError):
                raise error.cause from None
            raise

    def stop(self) -> None:
        """Checkpoint each shard, free its folder and end its process."""
        if not self._ray.is_initialized():
            return
        try:
            with contextlib.suppress(self._ray.exceptions.RayActorError):  # its journal is whole anyway
                self.start("close", dict.fromkeys(range(len(self.handles)), ()))()
        finally:
            for handle in self.handles:
                self._ray.kill(handle)
