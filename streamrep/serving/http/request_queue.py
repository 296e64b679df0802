"""The queue between an event loop and the model: requests that wait together share one write to the disk."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias

from streamrep.serving.commands import Request
from streamrep.serving.journal.journal import Journal
from streamrep.serving.json_requests import attempt, reply_to
from streamrep.serving.shards.recommender import Result, ShardedRecommender
from streamrep.storage.decision_log import Record

#: New requests are turned away while this many wait, or while one has waited this many seconds.
MAX_WAITING, MAX_WAIT = 10_000, 2.0
_MAX_TURN = 64

#: A reply, an `InputError`, or a fault of this package that changed nothing.
Answer: TypeAlias = Record | Exception
#: Work that runs beside the server, such as a source of requests. It is cancelled when the server stops.
BackgroundTask: TypeAlias = Callable[["Service"], Awaitable[None]]

_LOG = logging.getLogger("streamrep.serve")


class Unavailable(Exception):
    """The service did not answer. The request is safe to send again with its key."""


class Backend(Protocol):
    """What holds the model."""

    def begin(self, requests: Sequence[Request]) -> Callable[[], list[Answer]]:
        """Start on the requests, on the event loop. Another thread calls the result, which waits for the disk
        and gives each request's reply or refusal.
        """

    def backup(self, folder: Path) -> None:
        """Write a consistent copy of the state into a new folder, while another thread goes on answering."""


class JournalBackend(NamedTuple):
    journal: Journal

    def begin(self, requests: Sequence[Request]) -> Callable[[], list[Answer]]:
        with self.journal.batch(sync=False):
            results = [attempt(self.journal, request, read=True) for request in requests]

        def finish() -> list[Answer]:
            self.journal.sync()
            return _answers(requests, results)

        return finish

    def backup(self, folder: Path) -> None:
        self.journal.backup(folder)


class ShardsBackend(NamedTuple):
    shards: ShardedRecommender

    def begin(self, requests: Sequence[Request]) -> Callable[[], list[Answer]]:
        wait = self.shards.begin(requests, read=True)
        return lambda: _answers(requests, wait())

    def backup(self, folder: Path) -> None:
        self.shards.backup(folder)


def _answers(requests: Sequence[Request], results: list[Result]) -> list[Answer]:
    pairs = zip(requests, results, strict=True)
    return [
        result if isinstance(result, Exception) else reply_to(request, *result) for request, result in pairs
    ]


class _Waiting(NamedTuple):
    requests: Sequence[Request]
    answers: "asyncio.Future[list[Answer]]"
    since: float


class Service:
    """Requests go to the backend in short turns. Between those, and while the disk is awaited, the loop takes
    more or turns them away. The model itself runs on the loop, since two threads that take turns at the
    interpreter are slower than one.

    Attributes:
        waiting: How many requests have been taken and not yet answered.
        failure: What stopped the backend. Its state may be ahead of its log, so it is asked nothing more.
        collectors: Each gives more metrics, as Prometheus's families.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend, self.waiting = backend, 0
        self.failure: Exception | None = None
        self.collectors: list[Callable[[], Iterable[Any]]] = []
        self._queue = deque[_Waiting]()
        self._thread = ThreadPoolExecutor(1, "streamrep")
        self._worker: asyncio.Task[None] | None = None

    @property
    def behind(self) -> bool:
        queue = self._queue
        return bool(queue) and (self.waiting >= MAX_WAITING or time.monotonic() - queue[0].since > MAX_WAIT)

    def submit(self, requests: Sequence[Request]) -> "asyncio.Future[list[Answer]]":
        """The answers, once they are on the disk. Whoever can wait need not look at `behind` first."""
        if self.failure is not None:
            raise Unavailable("the service has failed, and is stopping")
        loop = asyncio.get_running_loop()
        self._queue.append(entry := _Waiting(requests, loop.create_future(), time.monotonic()))
        self.waiting += len(requests)
        if self._worker is None:
            self._worker = loop.create_task(self._work())
        return entry.answers

    def offer(self, requests: Sequence[Request]) -> "asyncio.Future[list[Answer]]":
        """`submit`, unless the service has fallen behind."""
        if self.behind:
            raise Unavailable("the service is behind, and did not take this request; send it again later")
        return self.submit(requests)

    async def ask(self, request: Request) -> Record:
        """`offer` one request, and raise its refusal."""
        (reply,) = await self.offer([request])
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def close(self) -> None:
        """Finish what has been taken."""
        if self._worker is not None:
            await self._worker
        self._thread.shutdown()

    async def _work(self) -> None:
        loop, queue = asyncio.get_running_loop(), self._queue
        while queue:
            turn, requests = [], list[Request]()
            while queue and len(requests) < _MAX_TURN:
                turn.append(queue.popleft())
                requests += turn[-1].requests
            try:
                answers = await loop.run_in_executor(self._thread, self.backend.begin(requests))
            except Exception as error:
                self._fail(error, [*turn, *queue])
                break
            self.waiting, start = self.waiting - len(requests), 0
            for entry in turn:
                if not entry.answers.cancelled():
                    entry.answers.set_result(answers[start : start + len(entry.requests)])
                start += len(entry.requests)
        self._worker = None

    def _fail(self, error: Exception, unanswered: list[_Waiting]) -> None:
        _LOG.critical("the model failed", exc_info=error)
        self.failure, self.waiting = error, 0
        self._queue.clear()
        for entry in unanswered:
            if not entry.answers.cancelled():
                entry.answers.set_exception(Unavailable("the service has failed, and is stopping"))
