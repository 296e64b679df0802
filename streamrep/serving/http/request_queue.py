"""The model's process: requests take turns at the model, and those that wait together share a disk write."""

import itertools
import logging
import os
import pickle
import socket
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streamrep.core.errors import InputError, MissingExtra, StateError
from streamrep.serving.backends import Answer, Backend, Turn
from streamrep.serving.commands import Request
from streamrep.serving.commands.base import Deferred
from streamrep.serving.http.channel import About, Answered, Channel, Decoder, Job, Sent, encode
from streamrep.serving.json_requests import as_json, write_slowly

#: The most requests in a turn, and the most bytes in one read.
_MAX_TURN, _READ = 64, 65_536
#: Turns share a write for this many seconds at most, and until that share of the callers has been served.
_GROUP_SECONDS, _SERVED = 0.02, 0.6
_LOG = logging.getLogger("streamrep.serve")


class _Begun(NamedTuple):
    """A turn; the caller of each request that it was offered; those; and how many callers it has served."""

    turn: Turn
    callers: list[int]
    requests: list[Request]
    served: int


class RequestQueue:
    """A caller whose requests outlast a turn goes to the back of the queue.

    One thread applies the requests and waits for the disk, since two that take turns at the interpreter are
    slower than one.
    """

    def __init__(self, backend: Backend, channel: Channel) -> None:
        self._backend, self._channel, self._decoder = backend, channel, Decoder()
        self._queue, self._open = deque[Sent](), True
        #: How many callers there were at the last write. Those whom it answered may soon be back.
        self._callers = 0
        self._jobs: dict[int, Callable[[], Any]] = {}
        self._numbers = itertools.count()
        self._about: About | None = None

    def stop(self) -> None:
        """Have the server answer what it has taken, and end. A signal handler may call this."""
        with suppress(OSError):
            self._channel.control.shutdown(socket.SHUT_WR)

    def run(self) -> None:
        """Answer until the server has ended. Then raise the model's failure, if it had one."""
        self._describe()
        (calls := threading.Thread(target=self._take_calls)).start()
        try:
            while self._receive():
                self._answer_some()
        except Exception as error:  # its state may be ahead of its log, so it is asked nothing more
            _LOG.critical("the model failed", exc_info=error)
            self._send(None)
            self._queue.clear()
            while self._receive():
                self._queue.clear()
            if isinstance(error, OSError | StateError):
                raise
            raise StateError(
                f"the model failed with {error!r}; a restart has all that was answered"
            ) from error
        finally:
            for end in self._channel:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            calls.join()

    def _receive(self, wait: bool = True) -> bool:
        """Take in what has come, and `wait` if no request is left. Returns whether the server is there."""
        while self._open:
            flags = 0 if (wait and not self._queue) or self._decoder.rest else socket.MSG_DONTWAIT
            try:
                data = self._channel.requests.recv(_READ, flags)
            except BlockingIOError:
                break
            except ConnectionError:
                data = b""
            self._open = bool(data)
            for sent in self._decoder.feed(data):
                self._queue += sent
            if not self._decoder.rest:
                break
        return self._open

    def _answer_some(self) -> None:
        """Begin turns that share one write to the disk, and then send their answers."""
        queue, begun, served, end = self._queue, list[_Begun](), 0, time.perf_counter() + _GROUP_SECONDS
        while True:
            begun.append(self._begin())
            served += begun[-1].served
            if not (self._receive(wait=False) and queue) or time.perf_counter() > end:
                break
            # No reply waits for another's long work, and some requests are left to do while these go out.
            _, _, goes_on = queue[0]
            if served and (goes_on or served >= _SERVED * max(served + len(queue), self._callers)):
                break
        self._callers = served + len(queue)
        answers: list[Answered] = []
        for turn, callers, requests, _ in begun:
            answers += zip(callers, map(self._packed, requests, turn.finish()), strict=False)
        self._describe()
        self._send(answers)

    def _describe(self) -> None:
        """`configure` can change what the server must know, so it is told before that call's reply."""
        if self._about is None or self._about.embeds != self._backend.embeds:
            self._about = About(os.getpid(), self._backend.path, self._backend.embeds)
            self._send(self._about)

    def _begin(self) -> _Begun:
        queue, requests, callers = self._queue, list[Request](), list[int]()
        for caller, own, goes_on in queue:
            if len(requests) == _MAX_TURN or (requests and goes_on):
                break
            requests += (taken := own[: _MAX_TURN - len(requests)])
            callers += [caller] * len(taken)
        left, served = (turn := self._backend.begin(requests)).size, 0
        while left > 0:
            caller, own, _ = queue.popleft()
            if len(own) > left:
                queue.append((caller, own[left:], True))
            left, served = left - len(own), served + (len(own) <= left)
        return _Begun(turn, callers, requests, served)

    def _send(self, message: Any) -> None:
        with suppress(ConnectionError):  # the next read finds that the server has gone
            self._channel.requests.sendall(encode(message))

    def _packed(self, request: Request, answer: Answer) -> bytes:
        """A public request's reply goes as its JSON."""
        if isinstance(answer, Deferred):
            work = partial(_written, answer) if request.public else answer.work
            self._jobs[number := next(self._numbers)] = work
            return pickle.dumps(Job(number))
        try:
            if isinstance(answer, Exception):
                return pickle.dumps(_portable(answer))
            return pickle.dumps(as_json(answer) if request.public else answer)
        except Exception as error:
            return pickle.dumps(_portable(error))

    def _take_calls(self) -> None:
        with ThreadPoolExecutor(thread_name_prefix="streamrep-call") as threads, suppress(ConnectionError):
            while (received := socket.recv_fds(self._channel.control, 1, 1))[0]:
                for descriptor in received[1]:
                    threads.submit(self._answer_call, socket.socket(fileno=descriptor))

    def _answer_call(self, line: socket.socket) -> None:
        """The call is a `Job`, or the folder for a backup."""
        with line, line.makefile("rwb") as stream:
            call: Job | Path = pickle.load(stream)
            try:
                result: Any = (
                    self._backend.backup(call) if isinstance(call, Path) else self._jobs.pop(call.number)()
                )
            except Exception as error:
                result = _portable(error)
            pickle.dump(result, stream, pickle.HIGHEST_PROTOCOL)


def _written(reply: Deferred) -> bytearray:
    """An export has no limit on its size."""
    write_slowly(reply.work(), out := bytearray())
    return out


def _portable(error: Exception) -> Exception:
    """A pickle has no traceback, so that of a fault goes as text."""
    if isinstance(error, InputError | MissingExtra | StateError | OSError):
        return error
    return RuntimeError("".join(traceback.format_exception(error)))
