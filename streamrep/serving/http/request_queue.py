"""The queue between an event loop and the model: requests that wait together share one write to the disk."""

import asyncio
import logging
import time
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from streamrep.serving.commands import Request
from streamrep.serving.commands.base import Deferred
from streamrep.serving.journal.journal import Journal, folder_of
from streamrep.serving.json_requests import attempt, decode, reply_to
from streamrep.serving.shards.recommender import Result, ShardedRecommender
from streamrep.storage.decision_log import Record

#: New requests are turned away while this many wait, or while one has waited this many seconds.
MAX_WAITING, MAX_WAIT = 10_000, 2.0
#: A turn has this many requests at most, and none is begun after it has taken this many seconds.
_MAX_TURN, _TURN_SECONDS = 64, 0.015
_LONG_BODY = 32_000
#: Shards are sent a turn all at once, so one of these fills it, as does a slate of this many places.
_SLOW, _PLACES = (
    ("erase_user", "export_user", "add_items", "check_items", "similar", "merge_users", "import_history"),
    2_000,
)

#: A reply, an `InputError` or a fault of this package that changed nothing, or the work that gives a reply.
Answer: TypeAlias = Record | Exception | Deferred
#: Work that runs beside the server, such as a source of requests. It is cancelled when the server stops.
BackgroundTask: TypeAlias = Callable[["Service"], Awaitable[None]]

_Result = TypeVar("_Result")
_LOG = logging.getLogger("streamrep.serve")


class Unavailable(Exception):
    """The service did not answer. The request is safe to send again with its key."""


class Backend(Protocol):
    """What holds the model."""

    @property
    def path(self) -> Path:
        """Its folder."""

    @property
    def embeds(self) -> bool:
        """Whether it makes sentence embeddings of the items."""

    def begin(self, requests: Sequence[Request]) -> Callable[[], list[Answer]]:
        """Start on the first of the requests, as many as suit one turn, on the event loop.

        Another thread calls the result, which waits for the disk and gives each one's reply or refusal.
        """

    def backup(self, folder: Path) -> list[str]:
        """Copy the state to a new folder, while another thread goes on answering. Returns any damage."""


class JournalBackend(NamedTuple):
    journal: Journal

    @property
    def path(self) -> Path:
        return folder_of(self.journal).path

    @property
    def embeds(self) -> bool:
        return folder_of(self.journal).target.embeds

    def begin(self, requests: Sequence[Request]) -> Callable[[], list[Answer]]:
        results = []
        with self.journal.batch(sync=False):
            end = time.perf_counter() + _TURN_SECONDS
            for request in requests:
                results.append(attempt(self.journal, request, read=True))
                if time.perf_counter() > end:
                    break

        def finish() -> list[Answer]:
            self.journal.sync()
            return _answers(requests, results)

        return finish

    def backup(self, folder: Path) -> list[str]:
        return self.journal.backup(folder)


class ShardsBackend(NamedTuple):
    shards: ShardedRecommender

    @property
    def path(self) -> Path:
        return self.shards.path

    @property
    def embeds(self) -> bool:
        return self.shards.embeds

    def begin(self, requests: Sequence[Request]) -> Callable[[], list[Answer]]:
        sizes = (_PLACES if each.type in _SLOW else getattr(each, "k", 0) for each in requests)
        wait = self.shards.begin(requests[: 1 + bisect_left(list(accumulate(sizes)), _PLACES)], read=True)
        return lambda: _answers(requests, wait())

    def backup(self, folder: Path) -> list[str]:
        return self.shards.backup(folder)


def _answers(requests: Sequence[Request], results: list[Result]) -> list[Answer]:
    pairs = zip(requests, results, strict=False)
    return [
        result if isinstance(result, Exception) else reply_to(request, *result) for request, result in pairs
    ]


class _Waiting(NamedTuple):
    """One caller's requests, and the answers to the first of them. Work that `goes_on` has had a turn."""

    requests: Sequence[Request]
    answered: list[Answer]
    answers: "asyncio.Future[list[Answer]]"
    since: float
    goes_on: bool


class Service:
    """Requests go to the backend in short turns. Between those, and while the disk is awaited, the loop takes
    more or turns them away. The model itself runs on the loop, since two threads that take turns at the
    interpreter are slower than one. A caller whose requests outlast a turn goes to the back of the queue.

    Attributes:
        waiting: How many requests have been taken and not yet answered.
        failure: What stopped the backend. Its state may be ahead of its log, so it is asked nothing more.
        collectors: Each gives more metrics, as Prometheus's families.
        statuses: How many requests and entries of batches have had each, since the metrics last took them.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend, self.embeds, self.waiting = backend, backend.embeds, 0
        self.failure: Exception | None = None
        self.collectors: list[Callable[[], Iterable[Any]]] = []
        self.statuses = Counter[int]()
        self._queue = deque[_Waiting]()
        self._thread, self._aside = (
            ThreadPoolExecutor(1, "streamrep"),
            ThreadPoolExecutor(1, "streamrep-aside"),
        )
        self._worker: asyncio.Task[None] | None = None

    @property
    def behind(self) -> bool:
        queue = self._queue
        return bool(queue) and (self.waiting >= MAX_WAITING or time.monotonic() - queue[0].since > MAX_WAIT)

    def submit(self, requests: Sequence[Request], goes_on: bool = False) -> "asyncio.Future[list[Answer]]":
        """The answers, once they are on the disk. Whoever can wait need not look at `behind` first."""
        if self.failure is not None:
            raise Unavailable("the service has failed, and is stopping")
        loop = asyncio.get_running_loop()
        self._queue.append(entry := _Waiting(requests, [], loop.create_future(), time.monotonic(), goes_on))
        self.waiting += len(requests)
        if self._worker is None:
            self._worker = loop.create_task(self._work())
        return entry.answers

    def refuse_if_behind(self) -> None:
        if self.behind:
            raise Unavailable("the service is behind, and did not take this request; send it again later")

    async def read(self, body: bytes, parse: Callable[[Any], _Result]) -> _Result:
        """What `parse` makes of a body of JSON. A long one is read in another thread."""
        if len(body) < _LONG_BODY:
            return parse(decode(body) if body else {})
        return await self.aside(lambda: parse(decode(body)))

    async def ask(self, *parts: Request) -> Record:
        """One request's reply, unless the service has fallen behind. Its refusal is raised."""
        self.refuse_if_behind()
        return await self.settled(await self.in_turn(parts))

    async def in_turn(self, parts: Sequence[Request]) -> Answer:
        """The last part's answer, or the first refusal."""
        for number, part in enumerate(parts):
            (answer,) = await self.submit([part], number > 0)
            if isinstance(answer, Exception):
                break
        return answer

    async def settled(self, reply: Answer) -> Record:
        if isinstance(reply, Exception):
            raise reply
        return await asyncio.to_thread(reply.work) if isinstance(reply, Deferred) else reply

    async def aside(self, work: Callable[[], _Result]) -> _Result:
        """Do long work that needs no state in another thread, one job at a time."""
        return await asyncio.get_running_loop().run_in_executor(self._aside, work)

    async def close(self) -> None:
        """Finish what has been taken."""
        if self._worker is not None:
            await self._worker
        self._thread.shutdown()
        self._aside.shutdown(cancel_futures=True)

    async def _work(self) -> None:
        loop, queue = asyncio.get_running_loop(), self._queue
        while queue:
            turn, requests = list[_Waiting](), list[Request]()
            # Long work goes on in a turn that it begins, so that no reply waits for one after its own.
            while queue and len(requests) < _MAX_TURN and not (turn and queue[0].goes_on):
                turn.append(queue.popleft())
                requests += turn[-1].requests[len(turn[-1].answered) :][:_MAX_TURN]
            try:
                answers = await loop.run_in_executor(self._thread, self.backend.begin(requests))
            except Exception as error:
                self._fail(error, [*turn, *queue])
                break
            self.waiting -= len(answers)
            self._hand_out(turn, answers)
            if queue and queue[0].goes_on:
                await asyncio.sleep(0)
        self._worker = None

    def _hand_out(self, turn: list[_Waiting], answers: list[Answer]) -> None:
        start, untouched = 0, []
        for entry in turn:
            own = answers[start : start + min(len(entry.requests) - len(entry.answered), _MAX_TURN)]
            entry.answered.extend(own)
            start += len(own)
            if len(entry.answered) == len(entry.requests):
                if not entry.answers.cancelled():
                    entry.answers.set_result(entry.answered)
            elif own:
                self._queue.append(entry._replace(since=time.monotonic(), goes_on=True))
            else:
                untouched.append(entry)
        self._queue.extendleft(reversed(untouched))

    def _fail(self, error: Exception, unanswered: list[_Waiting]) -> None:
        _LOG.critical("the model failed", exc_info=error)
        self.failure, self.waiting = error, 0
        self._queue.clear()
        for entry in unanswered:
            if not entry.answers.cancelled():
                entry.answers.set_exception(Unavailable("the service has failed, and is stopping"))
