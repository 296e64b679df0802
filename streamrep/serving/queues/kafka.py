"""Kafka, through librdkafka.

A folder holds every user, so it must see every partition. It assigns itself them all and joins no group, and
so no rebalance can take one away, or move it to the group's offset.
"""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient

from streamrep.core.errors import InputError
from streamrep.serving.journal.outbox import Letter, Offsets
from streamrep.serving.queues.broker import TIMEOUT, Address, Message, QueueError

#: The seconds between looks for new partitions, which also tell whether the cluster answers.
_SURVEY = 5.0
_CONSUMER_DEFAULTS = {"group.id": "streamrep", "fetch.wait.max.ms": 100, "session.timeout.ms": 6_000}
_PRODUCER_DEFAULTS = {"message.timeout.ms": 15_000, "compression.type": "lz4"}
_CONSUMER = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}
_PRODUCER = {"enable.idempotence": True, "acks": "all"}
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)

_LOG = logging.getLogger("streamrep.queue")


class Client:
    def __init__(self, address: Address) -> None:
        if "/" in (servers := address.server.rstrip("/")) or "@" in servers:
            raise InputError("--queue: write kafka://HOST:PORT, and then options such as ?commands=TOPIC")
        if fixed := address.options.keys() & {*_CONSUMER, *_PRODUCER, "transactional.id"}:
            raise InputError(f"--queue: {fixed.pop()} cannot be changed")
        self._topic, self._outputs, self._trouble = address.topics.commands, address.topics[1:], ""
        self._settings: dict[str, Any] = {"bootstrap.servers": servers, "log_level": 0, **address.options}
        self._settings["error_cb"] = self._note
        try:
            self._consumer: Any = Consumer(_CONSUMER_DEFAULTS | self._settings | _CONSUMER)
            self._producer, self._admin = self._new_producer(), AdminClient(self._settings)
        except KafkaException as error:
            raise InputError(f"--queue: {error.args[0].str()}") from None
        #: For each partition: the next offset to read, that as of the last `read`, and its end.
        self._next: dict[int, int] = {}
        self._stored: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._gaps: dict[int, int] = {}
        self._surveyed, self.lost = 0.0, 0
        #: The topic's id, which a topic that is made anew does not share; and each partition's latest time.
        self._id, self._sent = "", dict[int, float]()
        #: The batch that was last tried, and those of its letters that the server has.
        self._batch, self._delivered = "", set[Letter]()

    @property
    def lag(self) -> int:
        return sum(max(end - self._next.get(number, end), 0) for number, end in list(self._ends.items()))

    @property
    def read_until(self) -> float:
        lagging = (number for number, end in self._ends.items() if end > self._next.get(number, end))
        return min((self._sent.get(number, 0.0) for number in lagging), default=0.0)

    def connect(self, offsets: Offsets) -> None:
        with self._failing():
            self._consumer.unassign()
            partitions, self._id = self._survey()
            self._check_outputs()
            if self._is_anew(str(offsets.get(self._name("id"), "")), self._id):
                _LOG.warning("the topic %s was made anew, so it is read from its start", self._topic)
                offsets, self._gaps = dict.fromkeys(map(self._name, partitions), 0), {}
            starts = {number: self._start(number, offsets) for number in partitions}
            # They go with the first message, so that no offset in an earlier topic is left beside this id.
            self._unstored: dict[str, str | int] = {self._name(n): start for n, start in starts.items()}
            self._unstored |= {self._name("id"): self._id}
            self._next, self._stored = starts, dict(starts)
            self._consumer.assign(self._places(starts))

    def read(self, most: int, wait: float) -> list[Message]:
        self._stored = dict(self._next)
        with self._failing():
            if time.monotonic() > self._surveyed + _SURVEY:
                partitions, id = self._survey()
                if self._is_anew(self._id, id):
                    raise QueueError(f"the topic {self._topic} was made anew")
                if new := {n: self._start(n, {}) for n in partitions if n not in self._next}:
                    self._next |= new
                    self._consumer.incremental_assign(self._places(new))
                self._commit()
            # `consume` alone would wait for a full batch.
            first = self._consumer.poll(wait)
            found = [] if first is None else [first, *self._consumer.consume(max(most - 1, 1), 0)]
            messages = [message for each in found if (message := self._message(each)) is not None]
            for place in self._places(self._next):
                end = self._consumer.get_watermark_offsets(place, cached=True)[1]
                self._ends[place.partition] = max(self._ends[place.partition], end)
        return messages

    def publish(self, letters: Sequence[Letter], batch: str) -> None:
        """A letter that is too large even alone would hold up the rest, so a notice goes in its place."""
        if batch != self._batch:
            self._batch, self._delivered = batch, set()
        with self._failing():
            try:
                for letter in self._send([each for each in letters if each not in self._delivered]):
                    if self._send([letter]) and self._send([letter.cut_short()]):
                        raise QueueError(f"the topic {letter.topic} cannot be written: it takes no message")
                    self._delivered.add(letter)
            except (QueueError, BufferError):
                # After a fatal error, an idempotent producer refuses everything.
                self._producer.purge()
                self._producer = self._new_producer()
                raise

    def close(self) -> None:
        """librdkafka would wait for a commit's answer for as long as the cluster is away."""

        def finish() -> None:
            self._commit()
            with suppress(KafkaException):
                self._consumer.close()

        closing = threading.Thread(target=finish, daemon=True)
        closing.start()
        closing.join(TIMEOUT)

    def _send(self, letters: list[Letter]) -> list[Letter]:
        """Returns those that were refused as too large, which may be said of a whole batch."""
        errors: dict[Letter, Any] = {}

        def delivered(letter: Letter, error: Any, _: object = None) -> None:
            self._delivered.add(letter) if error is None else errors.setdefault(letter, error)

        for letter in letters:
            try:
                told = partial(delivered, letter)
                self._producer.produce(letter.topic, letter.text.encode(), letter.key, on_delivery=told)
            except KafkaException as error:
                delivered(letter, error.args[0])
        self._producer.flush()  # `message.timeout.ms` bounds it
        for letter, failure in errors.items():
            if failure.code() not in _TOO_LARGE:
                raise QueueError(f"the topic {letter.topic} cannot be written: {failure.str()}")
        return [letter for letter in letters if letter in errors]

    def _message(self, found: Any) -> Message | None:
        number, offset, error = found.partition(), found.offset(), found.error()
        if error is not None and error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
        if offset < self._next[number]:
            return None
        # The end may lie past the last message, after the marker of a transaction.
        self._next[number] = offset + (error is None)
        if error is not None:
            return None
        offsets, self._unstored = self._unstored | {self._name(number): offset + 1}, {}
        if sent := max(found.timestamp()[1], 0) / 1_000:
            self._sent[number] = sent
        return Message(f"{self._topic}:{number}:{offset}", offsets, found.value() or b"", sent or None)

    def _survey(self) -> tuple[list[int], str]:
        """The topic's partitions, and its id with its cluster's. Only a controller tells a topic's id."""
        cluster = self._consumer.list_topics(self._topic, TIMEOUT)
        if (topic := cluster.topics[self._topic]).error is not None:
            raise QueueError(f"the topic {self._topic} cannot be read: {topic.error.str()}")
        id = ""
        if cluster.controller_id in cluster.brokers:
            asked = self._admin.describe_topics(TopicCollection([self._topic]), request_timeout=TIMEOUT)
            uuid = asked[self._topic].result().topic_id
            id = str(uuid) if uuid.get_least_significant_bits() else ""  # before Kafka 2.8 it is 0
        self._surveyed, self._trouble = time.monotonic(), ""
        return list(topic.partitions), f"{cluster.cluster_id or ''} {id}"

    def _is_anew(self, earlier: str, now: str) -> bool:
        pairs = zip(earlier.rpartition(" ")[::2], now.rpartition(" ")[::2], strict=True)
        return any(old and new and old != new for old, new in pairs)

    def _check_outputs(self) -> None:
        """Asking as the producer has the cluster create them, if it does that."""
        for name in filter(None, self._outputs):
            if (error := self._producer.list_topics(name, TIMEOUT).topics[name].error) is not None:
                raise QueueError(f"the topic {name} cannot be written: {error.str()}")

    def _start(self, number: int, offsets: Offsets) -> int:
        marks = self._consumer.get_watermark_offsets(TopicPartition(self._topic, number), TIMEOUT)
        if marks is None:
            raise QueueError(f"partition {number} did not answer")
        low, self._ends[number] = marks
        stored = int(offsets.get(self._name(number), low))
        if stored > self._ends[number]:
            raise QueueError(
                f"partition {number} ends at {marks[1]:,}, but has been read up to {stored:,}; "
                "a topic that was made anew needs a new name"
            )
        self.lost += max(low - max(stored, self._gaps.get(number, 0)), 0)
        self._gaps[number] = low
        return int(max(stored, low))

    def _commit(self) -> None:
        """Only so that Kafka's own tools show the lag. These offsets are never read."""
        if self._stored:
            with suppress(KafkaException):
                self._consumer.commit(offsets=self._places(self._stored), asynchronous=True)

    def _places(self, offsets: dict[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, number, offset) for number, offset in offsets.items()]

    def _name(self, part: int | str) -> str:
        return f"kafka:{self._topic}:{part}"

    def _new_producer(self) -> Any:
        return Producer(_PRODUCER_DEFAULTS | self._settings | _PRODUCER)

    def _note(self, error: Any) -> None:
        """librdkafka reconnects by itself, and says why it must only here."""
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._trouble = error.str()

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except (KafkaException, BufferError) as error:
            self._consumer.poll(0)  # for `_note`
            reason = error.args[0].str() if isinstance(error, KafkaException) else str(error)
            raise QueueError(f"{reason}; {self._trouble}" if self._trouble else reason) from None
