"""Redis or Valkey Streams. The state folder keeps the place in the stream, so no consumer group is needed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import redis
from pydantic_core import to_json
from redis.backoff import NoBackoff
from redis.retry import Retry

from streamrep.core.errors import InputError
from streamrep.serving.journal.outbox import Letter, Offsets
from streamrep.serving.queues.broker import TIMEOUT, Address, Message, QueueError

_START = "0-0"
#: The seconds between looks at the stream's length, while there is more to read.
_SURVEY = 1.0


class Client:
    def __init__(self, address: Address) -> None:
        options, self._stream = dict(address.options), address.topics.commands
        if not (most := options.pop("maxlen", "1000000")).isdecimal() or int(most) < 1:
            raise InputError("--queue: maxlen must be a positive integer")
        if fixed := options.keys() & {"protocol", "decode_responses", "legacy_responses"}:
            raise InputError(f"--queue: {fixed.pop()} cannot be changed")
        try:
            # The client's own retries could run a transaction twice.
            self._redis: Any = redis.Redis.from_url(
                f"{address.scheme.replace('valkey', 'redis')}://{address.server}?{urlencode(options)}",
                protocol=2,
                retry=Retry(NoBackoff(), 0),
                socket_timeout=TIMEOUT,
                socket_connect_timeout=TIMEOUT,
            )
            pool = self._redis.connection_pool
            pool.connection_class(**pool.connection_kwargs)
        except TypeError as error:
            raise InputError(f"--queue: the Redis client has no option {str(error).split()[-1]}") from None
        except (ValueError, redis.RedisError):  # its message may quote part of a password
            raise InputError(
                "--queue: a port or an option is not valid; write a password's signs as in a URL, / as %2F"
            ) from None
        if (path := address.server.rpartition("@")[2].partition("/")[2]) and not path.isdecimal():
            raise InputError("--queue: the path is a database's number; name the stream with ?commands=NAME")
        self._most, self._surveyed = int(most), 0.0
        #: The offsets' names: the last entry read, and how many the stream had been given by then.
        self._names = f"redis:{self._stream}", f"redis-count:{self._stream}"
        self._last, self._count = _START, 0
        self.lag = self.lost = 0

    @property
    def read_until(self) -> float:
        return self._sent or 0.0

    @property
    def _sent(self) -> float | None:
        """An entry's id begins with the server's time in milliseconds, unless its sender chose another."""
        return seconds if (seconds := _order(self._last)[0] / 1_000) > 1e9 else None

    def connect(self, offsets: Offsets) -> None:
        self._last = str(offsets.get(self._names[0], _START))
        self._count = int(offsets.get(self._names[1], 0))
        with _failing():
            self._survey()

    def read(self, most: int, wait: float) -> list[Message]:
        with _failing():
            # To Redis, a wait of 0 is for ever. With nothing to read, the reply is empty or None.
            found = self._redis.xread({self._stream: self._last}, most, round(1_000 * wait) or None)
            messages = [self._message(*entry) for entry in (found[0][1] if found else ())]
            self.lag = max(self.lag - len(messages), 0)
            if not messages or time.monotonic() > self._surveyed + _SURVEY:
                self._survey()
        return messages

    def publish(self, letters: Sequence[Letter], batch: str) -> None:
        """A batch and its name go in one transaction, so that a repeat is known for one."""
        marker = f"{self._stream}.published"
        with _failing(), self._redis.pipeline() as transaction:
            transaction.watch(marker)
            if transaction.get(marker) == batch.encode():
                return
            # A transaction goes on past a command that fails, so the one way to fail is looked for first.
            for topic in {letter.topic for letter in letters}:
                if transaction.type(topic) not in (b"stream", b"none"):
                    raise QueueError(f"the key {topic} holds something other than a stream")
            transaction.multi()
            for letter in letters:
                transaction.xadd(letter.topic, {"json": letter.text}, maxlen=self._most)
            transaction.set(marker, batch)
            transaction.execute()

    def close(self) -> None:
        self._redis.close()

    def _message(self, entry: bytes, fields: dict[bytes, bytes]) -> Message:
        self._last, self._count = entry.decode(), self._count + 1
        offsets: Offsets = {self._names[0]: self._last, self._names[1]: self._count}
        source = f"{self._stream}:{self._last}"
        if len(fields) == 1:
            return Message(source, offsets, next(iter(fields.values())), self._sent)
        text = {name.decode(errors="replace"): part.decode(errors="replace") for name, part in fields.items()}
        return Message(
            source, offsets, to_json(text), None, "an entry must have one field, with the command as JSON"
        )

    def _survey(self) -> None:
        """Redis counts the entries that a stream was ever given, which tells the lag and any loss."""
        self._surveyed, self.lag = time.monotonic(), 0
        if not self._redis.exists(self._stream):
            return
        info = self._redis.xinfo_stream(self._stream)
        if "entries-added" not in info:
            raise QueueError("this server is too old; Redis 7 or any Valkey is needed")
        added, length, newest = info["entries-added"], info["length"], info["last-generated-id"].decode()
        if length and _order(newest) < _order(self._last):
            raise QueueError(
                f"the stream ends at {newest}, before {self._last}, which has been read already; "
                "its entries are read again once their ids pass that one"
            )
        first, last = (
            _order(info[end][0].decode()) if length else () for end in ("first-entry", "last-entry")
        )
        if last <= _order(self._last):
            waiting = 0
        else:
            waiting = length if first > _order(self._last) else min(max(added - self._count, 1), length)
        if self._last != _START:
            self.lost += max(added - waiting - self._count, 0)
        self.lag, self._count = waiting, added - waiting


def _order(entry: str) -> tuple[int, ...]:
    return tuple(map(int, entry.split("-")))


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except (redis.RedisError, OSError) as error:
        raise QueueError(str(error)) from None
