"""Read a batch of commands, apply it together with its offsets, publish what came of it, and go round."""

import codecs
import json
import logging
import secrets
import time
from collections import Counter, deque
from collections.abc import Iterator
from typing import cast

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamrep.core.errors import InputError
from streamrep.serving.commands import Request
from streamrep.serving.journal.journal import Journal
from streamrep.serving.journal.outbox import Letter, key_for
from streamrep.serving.json_requests import decode, parse
from streamrep.serving.queues.broker import Address, Broker, Message, QueueError
from streamrep.serving.queues.sinks import Entry, JournalSink, ShardsSink, Sink
from streamrep.serving.shards.recommender import ShardedRecommender
from streamrep.storage.decision_log import Record

MAX_MESSAGE = 8_000_000

_BATCH, _WAIT = 200, 0.1
_MAX_QUOTED, _MAX_ANNOUNCED = 100_000, 10_000
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0

_LOG = logging.getLogger("streamrep.queue")


class Consumer:
    """One thread runs it. Others may call `announce`, `stop` and `collect`.

    Attributes:
        shared: Whether other clients wait on the model, so that long work must be done in parts.
    """

    def __init__(self, model: Journal | ShardedRecommender, broker: Broker, address: Address) -> None:
        self._sink: Sink = JournalSink(model) if isinstance(model, Journal) else ShardsSink(model)
        self._broker, self.address, self._topics = broker, address, address.topics
        self._outbox, self.shared = self._sink.outbox, False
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
                self._outbox.note_failure()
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
                self._outbox.note_failure()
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
        started, messages = self._sink.now(), self._broker.read(_BATCH, _WAIT)
        if (lost := self._broker.lost - self._lost) > 0:
            _LOG.warning("%s: %s messages were deleted before they were read", self.address, f"{lost:,}")
            self._lost += lost
        waiting = deque(Entry(message, self._parse(message)) for message in messages)
        while waiting:
            count = len(waiting)
            self._sink.apply(waiting, self._published, self.shared)
            self._counts["messages"] += count - len(waiting)
            if waiting:
                self._publish()
        for source in self._outbox.fatal.keys() & {message.source for message in messages}:
            del self._outbox.fatal[source]
        behind = self._broker.lag or len(messages) == _BATCH
        self._sink.has_read(self._broker.read_until if behind else started)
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

    def _published(self, entry: Entry, reply: Record | Exception) -> list[Letter]:
        message, request = entry.message, entry.parts[-1] if isinstance(entry.parts, list) else None
        if isinstance(reply, Exception) or request is None:
            return [self._dead_letter(message, request and request.key, cast(Exception, reply))]
        return self._letters(message.source, request, reply)

    def _parse(self, message: Message) -> list[Request] | Exception:
        """The parts of its request."""
        if fault := message.fault or self._outbox.fatal.get(message.source):
            return InputError(fault)
        if len(message.body) > MAX_MESSAGE:
            return InputError(f"the message is too long; the limit is {MAX_MESSAGE:,} bytes")
        try:
            request = parse(decode(message.body.removeprefix(codecs.BOM_UTF8)))
            return list(request.in_parts(self._sink.embeds)) if self.shared else [request]
        except InputError as error:
            return error

    def _letters(self, source: str, request: Request, reply: Record, replied: bool = True) -> list[Letter]:
        topics, stamp, user = self._topics, {"source": source}, getattr(request, "user", None)
        user = None if request.type == "erase_user" else user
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
    return Letter(topic, key_for(key), json.dumps(fields, separators=(",", ":")))
