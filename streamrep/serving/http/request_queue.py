"""The model's process: requests take turns at the model, and those that wait together share a disk write."""

import itertools
import logging
import os
import pickle
import socket
import threading
import traceback
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NoReturn, TypeAlias

from streamrep.core.errors import InputError, MissingExtra, StateError
from streamrep.serving.backends import Answer, Backend, Turn
from streamrep.serving.commands import Request
from streamrep.serving.commands.base import Deferred
from streamrep.serving.http.channel import Channel, Decoder, Job, Sent, encode
from streamrep.serving.json_requests import as_json, write_slowly

#: The most requests in a turn, and the most bytes in one read.
_MAX_TURN, _READ = 64, 65_536
_LOG = logging.getLogger("streamrep.serve")

#: A turn that has begun; the caller of each of its requests; and those.
_Begun: TypeAlias = tuple[Turn, list[int], list[Request]]


class RequestQueue:
    """One thread applies requests, while another waits for the disk and sends the answers.

    A caller whose requests outlast a turn goes to the back of the queue.
    """

    def __init__(self, backend: Backend, channel: Channel) -> None:
        self._backend, self._channel, self._decoder = backend, channel, Decoder()
        self._queue = deque[Sent]()
        self._begun = SimpleQueue[_Begun | None]()
        self._room = threading.Semaphore(backend.open_turns)
        self._jobs: dict[int, Callable[[], Any]] = {}
        self._numbers = itertools.count()
        #: What stopped the backend. Its state may be ahead of its log, so it is asked nothing more.
        self._failure: Exception | None = None

    def stop(self) -> None:
        """Have the server answer what it has taken, and end. A signal handler may call this."""
        with suppress(OSError):
            self._channel.control.shutdown(socket.SHUT_WR)

    def run(self) -> None:
        """Answer until the server has ended. Then raise the model's failure, if it had one."""
        self._send((os.getpid(), self._backend.path, self._backend.embeds))
        threads = threading.Thread(target=self._finish_turns), threading.Thread(target=self._take_calls)
        for thread in threads:
            thread.start()
        try:
            self._begin_turns()
        finally:
            self._begun.put(None)
            threads[0].join()
            for end in self._channel:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            threads[1].join()
        if isinstance(failure := self._failure, OSError | StateError):
            raise failure
        if failure is not None:
            raise StateError(f"the model failed with {failure!r}; a restart has all that was answered")

    def _begin_turns(self) -> None:
        failure: Exception | None = None
        while self._room.acquire() and self._receive():
            try:
                if not (failure := failure or self._failure):
                    self._begun.put(self._begin())
            except Exception as error:
                failure = error
            if failure:  # it waits behind the turns before it, one of which may have its cause
                self._queue.clear()
                self._begun.put((Turn(0, partial(_raise, failure)), [], []))

    def _receive(self) -> bool:
        """Take in what has come, waiting if no request is left. Returns whether the server is there."""
        while True:
            waits = not self._queue or self._decoder.rest
            try:
                data = self._channel.requests.recv(_READ, 0 if waits else socket.MSG_DONTWAIT)
            except BlockingIOError:
                return True
            except ConnectionError:
                return False
            for sent in self._decoder.feed(data):
                self._queue += sent
            if not (data and self._decoder.rest):
                return bool(data)

    def _begin(self) -> _Begun:
        queue, requests, callers = self._queue, list[Request](), list[int]()
        for caller, own, goes_on in queue:
            # Long work goes on in a turn that it begins, so that no reply waits for one after its own.
            if len(requests) == _MAX_TURN or (requests and goes_on):
                break
            requests += (taken := own[: _MAX_TURN - len(requests)])
            callers += [caller] * len(taken)
        left = (turn := self._backend.begin(requests)).size
        while left > 0:
            caller, own, _ = queue.popleft()
            if len(own) > left:
                queue.append((caller, own[left:], True))
            left -= len(own)
        return turn, callers, requests

    def _finish_turns(self) -> None:
        while (begun := self._begun.get()) is not None:
            if self._failure is None:
                try:
                    turn, callers, requests = begun
                    self._send(list(zip(callers, map(self._packed, requests, turn.finish()), strict=False)))
                except Exception as error:
                    _LOG.critical("the model failed", exc_info=error)
                    self._failure = error
                    self._send(None)
            self._room.release()

    def _send(self, message: Any) -> None:
        with suppress(ConnectionError):  # the thread that reads finds that the server has gone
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


def _raise(error: Exception) -> NoReturn:
    raise error
