"""The model as the server sees it: requests are sent to its process, or turned away if it is behind."""

import asyncio
import itertools
import pickle
import socket
import time
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

from streamrep.core.errors import InputError
from streamrep.serving.commands import Request
from streamrep.serving.http.access import Refusal
from streamrep.serving.http.channel import About, Answered, Channel, Decoder, Job, Sent, encode
from streamrep.serving.json_requests import decode
from streamrep.storage.decision_log import Record
from streamrep.storage.forking import in_child

#: New requests are turned away while the first number wait, or while the second do and one has waited that
#: many seconds. A few callers are no load, so they may wait out a pause of the model.
MAX_WAITING, MANY, MAX_WAIT = 10_000, 100, 2.0
#: A body of this many bytes is read in another thread. One of that many is read in a child process, since
#: decoding it is one step of the interpreter, for which every thread would wait.
_LONG_BODY, _HUGE_BODY = 32_000, 1_000_000
_FAILED = "the service has failed, and is stopping"

#: The reply of a public request is its JSON, and that of any other is a `Record`.
Answer: TypeAlias = bytes | Record | Exception | Job
#: Work that runs beside the server, such as a source of requests. It is cancelled when the server stops.
BackgroundTask: TypeAlias = Callable[["Service"], Awaitable[None]]

_Result = TypeVar("_Result")


class Unavailable(Exception):
    """The service did not answer. The request is safe to send again with its key."""


@dataclass(slots=True)
class _Waiting:
    """A caller: how many requests they sent, the answers so far, and when they last had one."""

    size: int
    answered: list[Answer]
    answers: "asyncio.Future[list[Answer]]"
    since: float


class Service(asyncio.Protocol):
    """Make it on the event loop, and `connect` it.

    Args:
        lost: Called if the model's process ends first.

    Attributes:
        pid, path, embeds: Those of the latest `About`.
        waiting: How many requests have been taken and not yet answered.
        failed: Whether the model has failed or gone.
        statuses: How many requests and entries of batches have had each, since the metrics last took them.
    """

    pid: int
    path: Path
    embeds: bool

    def __init__(self, channel: Channel, lost: Callable[[], object]) -> None:
        self._channel, self._lost, self._loop = channel, lost, asyncio.get_running_loop()
        self.waiting, self.failed, self.statuses = 0, False, Counter[int]()
        self._callers, self._numbers = OrderedDict[int, _Waiting](), itertools.count()
        self._unsent, self._decoder = list[Sent](), Decoder()
        self._loaded: asyncio.Future[None] = self._loop.create_future()
        self._aside = ThreadPoolExecutor(1, "streamrep-aside")

    async def connect(self) -> None:
        """Wait until the model is loaded."""
        self._transport, _ = await self._loop.create_unix_connection(
            lambda: self, sock=self._channel.requests
        )
        await self._loaded

    @property
    def behind(self) -> bool:
        return self.waiting >= MAX_WAITING or (
            len(self._callers) >= MANY
            and time.monotonic() - next(iter(self._callers.values())).since > MAX_WAIT
        )

    def submit(self, requests: Sequence[Request], goes_on: bool = False) -> "asyncio.Future[list[Answer]]":
        """The answers, once they are on the disk. Whoever can wait need not look at `behind` first."""
        self.refuse_if_failed()
        answers: asyncio.Future[list[Answer]] = self._loop.create_future()
        if not requests:
            answers.set_result([])
            return answers
        if not self._unsent:
            self._loop.call_soon(self._flush)
        self._callers[caller := next(self._numbers)] = _Waiting(len(requests), [], answers, time.monotonic())
        self._unsent.append((caller, requests, goes_on))
        self.waiting += len(requests)
        return answers

    def refuse_if_failed(self) -> None:
        if self.failed:
            raise Unavailable(_FAILED)

    def refuse_if_behind(self) -> None:
        if self.behind:
            raise Unavailable("the service is behind, and did not take this request; send it again later")

    async def read(self, body: bytes, parse: Callable[[Any], _Result]) -> _Result:
        """What `parse` makes of a body of JSON. Long ones are read one at a time."""
        if len(body) < _LONG_BODY:
            return parse(decode(body) if body else {})
        return await self._loop.run_in_executor(self._aside, _read_aside, body, parse)

    async def ask(self, *parts: Request) -> Any:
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

    async def settled(self, answer: Answer) -> Any:
        if isinstance(answer, Exception):
            raise answer
        return await asyncio.to_thread(self._call, answer) if isinstance(answer, Job) else answer

    def backup(self, folder: Path) -> list[str]:
        """Have the model copy its state to a new folder, and wait. Returns any damage."""
        return cast(list[str], self._call(folder))

    def close(self) -> None:
        self._lost = lambda: None
        self._transport.abort()
        self._aside.shutdown(cancel_futures=True)

    def data_received(self, data: bytes) -> None:
        for message in self._decoder.feed(data):
            if isinstance(message, About):
                self.pid, self.path, self.embeds = message
                if not self._loaded.done():
                    self._loaded.set_result(None)
            elif message is None:
                self._fail()
            elif not self.failed:
                self._hand_out(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self._lost()
        self._fail()

    def _flush(self) -> None:
        unsent, self._unsent = self._unsent, []
        if not self.failed:
            self._transport.write(encode(unsent))

    def _hand_out(self, answers: list[Answered]) -> None:
        self.waiting -= len(answers)
        for caller, answer in answers:
            (entry := self._callers[caller]).answered.append(pickle.loads(answer))
            if len(entry.answered) < entry.size:
                entry.since = time.monotonic()
                self._callers.move_to_end(caller)
            elif not self._callers.pop(caller).answers.cancelled():
                entry.answers.set_result(entry.answered)

    def _fail(self) -> None:
        self.failed, self.waiting = True, 0
        futures: list[asyncio.Future[Any]] = [entry.answers for entry in self._callers.values()]
        for future in [self._loaded, *futures]:
            if not future.done():
                future.set_exception(Unavailable(_FAILED))
        self._callers.clear()

    def _call(self, call: Job | Path) -> Any:
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as stream:
            try:
                with theirs:
                    ours.sendall(pickle.dumps(call))
                    socket.send_fds(self._channel.control, [b"c"], [theirs.fileno()])
                result = pickle.load(stream)
            except (ConnectionError, EOFError, pickle.UnpicklingError):
                raise Unavailable("the model's process did not answer") from None
        if isinstance(result, Exception):
            raise result
        return result


def _read_aside(body: bytes, parse: Callable[[Any], _Result]) -> _Result:
    def attempt() -> _Result | Exception:
        try:
            return parse(decode(body))
        except (InputError, Refusal) as error:
            return error

    if isinstance(result := attempt() if len(body) < _HUGE_BODY else in_child(attempt)(), Exception):
        raise result
    return cast(_Result, result)
