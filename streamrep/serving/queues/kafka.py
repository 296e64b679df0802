"""Kafka, through librdkafka.

A folder holds every user, so it must see every partition. It assigns itself them all and joins no group, and
so no rebalance can take one away, or move it to the group's offset.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from streamrep.core.errors import InputError
from streamrep.serving.journal.journal import Offsets
from streamrep.serving.queues.broker import TIMEOUT, Address, Letter, Message, QueueError

#: The seconds between looks for new partitions, which also tell whether the cluster answers.
_SURVEY = 5.0
_CONSUMER_DEFAULTS = {"group.id": "streamrep", "fetch.wait.max.ms": 100, "session.timeout.ms": 6_000}
_PRODUCER_DEFAULTS = {"message.timeout.ms": 15_000, "compression.type": "lz4"}
_CONSUMER = {"enable.auto.commit": False, "auto.offset.reset": "error", "enable.partition.eof": True}
_PRODUCER = {"enable.idempotence": True, "acks": "all"}
_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


class Client:
    def __init__(self, address: Address) -> None:
        if "/" in (servers := address.server.rstrip("/")) or "@" in servers:
            raise InputError("--queue: write kafka://HOST:PORT, and then options such as ?commands=TOPIC")
        if fixed := address.options.keys() & {*_CONSUMER, *_PRODUCER, "transactional.id"}:
            raise InputError(f"--queue: {fixed.pop()} cannot be changed")
        self._topic, self._trouble = address.topics.commands, ""
        self._settings = {"bootstrap.servers": servers, "log_level": 0, **address.options}
        self._settings["error_cb"] = self._note
        try:
            self._consumer: Any = Consumer(_CONSUMER_DEFAULTS | self._settings | _CONSUMER)
            self._producer = self._new_producer()
        except KafkaException as error:
            raise InputError(f"--queue: {error.args[0].str()}") from None
        #: For each partition: the next offset to read, that as of the last `read`, and its end.
        self._next: dict[int, int] = {}
        self._stored: dict[int, int] = {}
        self._ends: dict[int, int] = {}
        self._gaps: dict[int, int] = {}
        self._surveyed, self.lost = 0.0, 0

    @property
    def lag(self) -> int:
        return sum(max(end - self._next.get(number, end), 0) for number, end in list(self._ends.items()))

    def connect(self, offsets: Offsets) -> None:
        with self._failing():
            self._consumer.unassign()
            starts = {number: self._start(number, offsets) for number in self._partitions()}
            self._next, self._stored = starts, dict(starts)
            self._consumer.assign(self._places(starts))

    def read(self, most: int, wait: float) -> list[Message]:
        self._stored = dict(self._next)
        with self._failing():
            if time.monotonic() > self._surveyed + _SURVEY:
                if new := {n: self._start(n, {}) for n in self._partitions() if n not in self._next}:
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
        errors: list[Any] = []
        with self._failing():
            try:
                for letter in letters:
                    self._send(letter, errors)
                self._producer.flush()  # `message.timeout.ms` bounds it
                if errors:
                    raise KafkaException(errors[0])
            except (KafkaException, BufferError):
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

    def _send(self, letter: Letter, errors: list[Any], whole: bool = True) -> None:
        """A letter that is too large would hold up all the rest for ever, so a notice goes in its place."""

        def delivered(error: Any, _: object = None) -> None:
            if error is not None and whole and error.code() in _TOO_LARGE:
                self._send(letter.cut_short(), errors, False)
            elif error is not None:
                errors.append(error)

        try:
            self._producer.produce(letter.topic, letter.text.encode(), letter.key, on_delivery=delivered)
        except KafkaException as error:
            delivered(error.args[0])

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
        return Message(
            f"{self._topic}:{number}:{offset}", {self._name(number): offset + 1}, found.value() or b""
        )

    def _partitions(self) -> list[int]:
        topic = self._consumer.list_topics(self._topic, TIMEOUT).topics[self._topic]
        if topic.error is not None:
            raise KafkaException(topic.error)
        self._surveyed, self._trouble = time.monotonic(), ""
        return list(topic.partitions)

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

    def _name(self, number: int) -> str:
        return f"kafka:{self._topic}:{number}"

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
