"""Read a batch of commands, apply it together with its offsets, publish what came of it, and go round."""

import codecs
import json
import logging
import secrets
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamrep.core.errors import InputError, StateError
from streamrep.serving.commands import Request
from streamrep.serving.journal.journal import Journal, Offsets, folder_of
from streamrep.serving.json_requests import answer, decode, parse
from streamrep.serving.queues.broker import Address, Broker, Letter, Message, QueueError
from streamrep.serving.queues.outbox import Outbox
from streamrep.storage.decision_log import Record

MAX_MESSAGE = 8_000_000

#: A batch holds the model's lock, so it is kept short.
_BATCH, _WAIT = 200, 0.1
_MAX_QUOTED, _MAX_ANNOUNCED = 100_000, 10_000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0

_LOG = logging.getLogger("streamrep.queue")

Answers = Sequence[Record | Exception]


class Fatal(Exception):
    """The request of that source broke the model, with the error that is this one's cause."""


class Sink(Protocol):
    """What holds the model."""

    @property
    def path(self) -> Path:
        """Its folder."""

    @property
    def offsets(self) -> Offsets: ...

    def consume(
        self, requests: dict[str, Request], offsets: Offsets, keep: Callable[[Answers], None]
    ) -> None:
        """Apply requests, given by source. Hand their answers to `keep`, and only then store the offsets."""


class JournalSink(NamedTuple):
    journal: Journal

    @property
    def path(self) -> Path:
        return folder_of(self.journal).path

    @property
    def offsets(self) -> Offsets:
        return self.journal.offsets

    def consume(
        self, requests: dict[str, Request], offsets: Offsets, keep: Callable[[Answers], None]
    ) -> None:
        with self.journal.consuming(offsets):
            keep([self._answer(*each) for each in requests.items()])

    def _answer(self, source: str, request: Request) -> Record | Exception:
        try:
            return answer(self.journal, request)
        except (OSError, StateError):
            raise
        except Exception as error:
            if folder_of(self.journal).log.closed:
                raise Fatal(source) from error
            return error


class Consumer:
    """One thread runs it. Others may call `announce`, `stop` and `collect`."""

    def __init__(self, sink: Sink, broker: Broker, address: Address) -> None:
        self._sink, self._broker, self.address, self._topics = sink, broker, address, address.topics
        self._outbox = Outbox(sink.path, sink.offsets)
        self._stopping, self._counts = False, Counter[str]()
        self._announced, self._unsent = deque[Letter](), ("", list[Letter]())
        self._connected, self._lost = False, 0

    def connect(self) -> None:
        self._broker.connect(self._sink.offsets)
        self._connected = True

    def run(self, drain: bool = False) -> None:
        """Go on until `stop`, through any outage. With `drain`, stop at the queue's end, or at an outage."""
        pause = 0.0
        while not self._stopping:
            try:
                if not self._connected:
                    self.connect()
                idle = not self._turn()
                if pause:
                    _LOG.info("%s works again", self.address)
                pause = 0.0
                if drain and idle and not self._broker.lag:
                    return
            except QueueError as error:
                self._connected = False
                if drain:
                    raise
                if pause in (0, _LONGEST_PAUSE):
                    _LOG.warning("%s failed, and is being tried again: %s", self.address, error)
                pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
                until = time.monotonic() + pause
                while not self._stopping and time.monotonic() < until:
                    time.sleep(_FIRST_PAUSE)
        if self._connected:
            try:
                self._publish()
            except QueueError as error:
                _LOG.warning("%s failed: %s", self.address, error)

    def stop(self) -> None:
        """Have `run` return after the batch in hand. It takes no lock, so a signal handler may call it."""
        self._stopping = True

    def announce(self, request: Request, reply: Record) -> None:
        """Publish the decisions and events of a request that came by HTTP. They wait in memory only."""
        for letter in self._letters("http", request, reply, reply.get("type") in ("decision", "slate")):
            if len(self._announced) < _MAX_ANNOUNCED:
                self._announced.append(letter)
            else:
                self._counts["unpublished"] += 1

    def collect(self) -> Iterator[Metric]:
        """For Prometheus."""
        name = "streamrep_queue_{}".format
        yield GaugeMetricFamily(name("lag"), "Messages not yet read.", self._broker.lag)
        yield GaugeMetricFamily(name("connected"), "Whether the queue answers.", self._connected)
        yield CounterMetricFamily(name("lost"), "Messages deleted before they were read.", self._broker.lost)
        for count, meaning in (
            ("messages", "Messages read."),
            ("dead_letters", "Messages refused."),
            ("unpublished", "Decisions and events of HTTP requests that an outage kept from the queue."),
        ):
            yield CounterMetricFamily(name(count), meaning, self._counts[count])

    def _turn(self) -> int:
        self._publish()
        messages = self._broker.read(_BATCH, _WAIT)
        if (lost := self._broker.lost - self._lost) > 0:
            _LOG.warning("%s: %s messages were deleted before they were read", self.address, f"{lost:,}")
            self._lost += lost
        if messages:
            self._apply(messages)
        return len(messages)

    def _publish(self) -> None:
        """Until a batch is published no other is, so a broker need remember only the latest."""
        if self._unsent[1]:
            self._broker.publish(self._unsent[1], self._unsent[0])
            self._unsent = "", []
        if self._outbox.letters:
            self._broker.publish(self._outbox.letters, self._outbox.batch)
            self._outbox.clear()
        if waiting := [self._announced.popleft() for _ in range(len(self._announced))]:
            self._unsent = secrets.token_hex(8), waiting
            self._broker.publish(waiting, self._unsent[0])
            self._unsent = "", []

    def _apply(self, messages: list[Message]) -> None:
        offsets = {name: offset for message in messages for name, offset in message.offsets.items()}
        parsed = {message.source: self._parse(message) for message in messages}
        requests = {source: each for source, each in parsed.items() if isinstance(each, Request)}

        def keep(answers: Answers) -> None:
            letters, given = [], iter(answers)
            for message in messages:
                request = parsed[message.source]
                reply = next(given) if isinstance(request, Request) else request
                if isinstance(reply, Exception):
                    letters.append(self._dead_letter(message, getattr(request, "key", None), reply))
                else:
                    assert isinstance(request, Request)
                    letters += self._letters(message.source, request, reply)
            self._outbox.put(letters, offsets)

        try:
            self._sink.consume(requests, offsets, keep)
        except Fatal as error:
            self._outbox.blame(source := error.args[0], f"it stopped the process with {error.__cause__!r}")
            raise StateError(
                f"message {source} failed with {error.__cause__!r}; a restart makes it a dead letter"
            ) from error
        self._counts["messages"] += len(messages)
        for source in parsed.keys() & self._outbox.fatal.keys():
            del self._outbox.fatal[source]

    def _parse(self, message: Message) -> Request | InputError:
        if fault := message.fault or self._outbox.fatal.get(message.source):
            return InputError(fault)
        if len(message.body) > MAX_MESSAGE:
            return InputError(f"the message is too long; the limit is {MAX_MESSAGE:,} bytes")
        try:
            return parse(decode(message.body.removeprefix(codecs.BOM_UTF8)))
        except InputError as error:
            return error

    def _letters(self, source: str, request: Request, reply: Record, replied: bool = True) -> list[Letter]:
        topics, stamp, user = self._topics, {"source": source}, getattr(request, "user", None)
        if reply.get("type") == "stats":
            reply = reply | {"lag": self._broker.lag}
        events = reply.get("events", ()) if topics.events else ()
        letters = [_letter(topics.events, event["task"], event | stamp) for event in events]
        if replied and topics.replies:
            stamp |= {"user": user} if "decisions" in reply and user is not None else {}
            letters.append(_letter(topics.replies, getattr(request, "task", user), reply | stamp))
        return letters

    def _dead_letter(self, message: Message, key: object, error: Exception) -> Letter:
        self._counts["dead_letters"] += 1
        reason = str(error) if isinstance(error, InputError) else f"it failed with {error!r}"
        fields: Record = {"type": "error", "message": reason, "source": message.source}
        fields["body"] = message.body[:_MAX_QUOTED].decode(errors="backslashreplace")
        return _letter(self._topics.dead_letters, None, fields | ({} if key is None else {"key": key}))


def _letter(topic: str, key: object, fields: Record) -> Letter:
    return Letter(
        topic, None if key is None else ascii(str(key))[1:-1], json.dumps(fields, separators=(",", ":"))
    )
