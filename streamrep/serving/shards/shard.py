"""One shard: the body of a Ray actor. A call that changes it has a key, so Ray may safely send it twice."""

import secrets
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streamrep.agent import Agent
from streamrep.core.errors import InputError, StateError
from streamrep.core.records import Representation, Stats
from streamrep.ledger.base_agent import lock_of
from streamrep.recommender import shard_merging
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.warm_up import warm_up
from streamrep.serving.commands import Request
from streamrep.serving.commands.base import Deferred
from streamrep.serving.journal.journal import Journal, QueueClock, folder_of
from streamrep.serving.journal.outbox import Offsets
from streamrep.serving.json_requests import attempt


def path_of(folder: Path, number: int, count: int) -> Path:
    return folder / f"shard-{number}-of-{count}"


def count_in(folder: Path) -> int | None:
    """How many shards the folder was started with, if any."""
    return next((int(path.name.rpartition("-")[2]) for path in folder.glob("shard-*-of-*[0-9]")), None)


class Job(NamedTuple):
    """Long work that a shard does in a thread, since an actor takes one call at a time."""

    name: str


class Shard:
    """`options` are its journal's. With `queued`, its timeouts wait for a queue."""

    def __init__(
        self, folder: Path, number: int, count: int, start: Agent | None, queued: bool = False, **options: Any
    ) -> None:
        self._folder, self._number, self._count, self._start = folder, number, count, start
        self._options, self._queued = options, queued
        self._queue_clock: QueueClock | None = None
        self._opened: Journal | None = None
        self._jobs: dict[Job, Future[Any]] = {}

    @property
    def _journal(self) -> Journal:
        """Opened by the first call, so that an error reaches the caller; and again after a failed write."""
        if self._opened is None or folder_of(self._opened).log.closed:
            if (count := count_in(self._folder)) not in (None, self._count):
                raise InputError(f"{self._folder} was started with {count} shards, not {self._count}")
            path = path_of(self._folder, self._number, self._count)
            self._opened = Journal(path, self._start, **self._options)
            folder_of(self._opened).shards = self._count
            self._queue_clock = QueueClock(self._opened) if self._queued else None
        return self._opened

    @property
    def _shop(self) -> CatalogueState:
        if (shop := folder_of(self._journal).target.shop) is None:
            raise InputError(f"{self._folder} holds the shards of an agent, not of a recommender")
        return shop

    def run(self, *requests: Request) -> list[Any]:
        """Their results, after one write to the disk."""
        journal = self._journal
        with journal.batch():
            return list(map(journal.run, requests))

    def attempt(self, requests: list[Request], read: bool, sent: Mapping[Any, float | None]) -> list[Any]:
        """As `run`, but each is refused by itself. `sent` has, by key, when those from a queue were sent."""
        journal, results = self._journal, []
        with journal.batch():
            for request in requests:
                clock = self._queue_clock if request.key in sent else None
                with nullcontext() if clock is None else clock.sent_at(sent[request.key]):
                    results.append(attempt(journal, request, read))
        return [
            (self._begin(each[0].work), each[1])
            if type(each) is tuple and isinstance(each[0], Deferred)
            else each
            for each in results
        ]

    def offsets(self) -> Offsets:
        return self._journal.offsets

    def commit(self, offsets: Offsets) -> None:
        self._journal.commit(offsets)

    def has_read(self, date: float) -> None:
        if self._journal and self._queue_clock is not None:
            self._queue_clock.has_read(date)

    def prepare(self) -> None:
        """Open a recommender's journal, and have its kernels ready."""
        _ = self._shop
        warm_up()

    def give(self, whole: bool) -> shard_merging.Share:
        """A merge is not logged. docs/guides/sharding.md says what a crash therefore loses."""
        with lock_of(self._journal.agent):
            return shard_merging.give(self._shop, whole)

    def take(self, *parcels: shard_merging.Share) -> None:
        with lock_of(self._journal.agent):
            shard_merging.take(self._shop, list(parcels))

    def stats(self) -> Stats:
        return self._journal.agent.stats

    def representation(self) -> Representation:
        return self._journal.agent.representation

    def backup(self, folder: Path) -> Job:
        return self._begin(partial(self._journal.backup, folder))

    def poll(self, job: Job) -> list[Any]:
        """Nothing until the job is done, and then its result."""
        if job not in self._jobs:
            raise StateError(f"shard {self._number} stopped while it was at work; ask again")
        return [self._jobs.pop(job).result()] if self._jobs[job].done() else []

    def _begin(self, work: Callable[[], Any]) -> Job:
        thread, job = ThreadPoolExecutor(1), Job(secrets.token_hex(8))
        self._jobs[job] = thread.submit(work)
        thread.shutdown(wait=False)
        return job

    def embeds(self) -> bool:
        return self._shop.embed is not None

    def checkpoint(self) -> None:
        self._journal.checkpoint()

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()
