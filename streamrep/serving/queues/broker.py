"""What a queue's client must do, and the URL that names one."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from streamrep.core.errors import InputError
from streamrep.serving.journal.outbox import Letter, Offsets

#: The seconds that a server has to answer.
TIMEOUT = 5.0

#: For each scheme, the module here and the extra that share a name, and the client's own package.
_CLIENTS = {"kafka": ("kafka", "confluent_kafka")} | dict.fromkeys(
    ("redis", "rediss", "valkey", "valkeys"), ("redis", "redis")
)


class QueueError(Exception):
    """The queue cannot be read or written just now."""


class Message(NamedTuple):
    #: Where it lies in the queue, which tells it from every other.
    source: str
    #: The offsets that say it has been read.
    offsets: Offsets
    body: bytes
    #: When it was sent, in Unix seconds, if the queue says.
    sent: float | None
    #: Why it holds no command, if the client can tell.
    fault: str | None = None


class Broker(Protocol):
    """One thread uses it. After a `QueueError` it is connected again, from the offsets that were stored."""

    #: Messages not yet read, and those that the server deleted before they were read.
    lag: int
    lost: int

    @property
    def read_until(self) -> float:
        """While there is a lag, a time by which every message that was sent has been read."""

    def connect(self, offsets: Offsets) -> None:
        """Be ready to read what comes after those offsets."""

    def read(self, most: int, wait: float) -> list[Message]:
        """The next messages, once those of the last call are stored. It waits only while there is none."""

    def publish(self, letters: Sequence[Letter], batch: str) -> None:
        """Return once the server has them all. A repeat has the same `batch`, and sends only what is left."""

    def close(self) -> None: ...


class Topics(NamedTuple):
    """The names of the topics or streams. Without a name, replies or events are not published."""

    commands: str = "streamrep.commands"
    replies: str = "streamrep.replies"
    events: str = "streamrep.events"
    dead_letters: str = "streamrep.dead_letters"


@dataclass(frozen=True, repr=False)
class Address:
    """`SCHEME://SERVER?OPTION=VALUE&...`. Options other than the `Topics` are for the client."""

    scheme: str
    server: str
    topics: Topics
    options: dict[str, str]

    @classmethod
    def parse(cls, url: str) -> "Address":
        scheme, _, rest = url.strip().partition("://")
        server, _, query = rest.partition("?")
        if scheme not in _CLIENTS or not server.rpartition("@")[2].partition("/")[0]:
            raise InputError("--queue must be a URL such as kafka://HOST:9092 or redis://HOST:6379")
        pairs = [pair.partition("=") for pair in query.split("&") if pair]
        options = {unquote(name): unquote(value) for name, _, value in pairs}
        if len(options) < len(pairs) or not all(sign for _, sign, _ in pairs):
            raise InputError("--queue: after the ?, give each option once, as NAME=VALUE, with & between")
        topics = Topics(**{name: options.pop(name) for name in Topics._fields if name in options})
        if not topics.commands or not topics.dead_letters:
            raise InputError("--queue: commands and dead_letters each need a name")
        if topics.commands in topics[1:]:
            raise InputError("--queue: commands needs a name of its own, or it would read what it publishes")
        return cls(scheme, server, topics, options)

    def __str__(self) -> str:
        """Without any password."""
        return f"{self.topics.commands} at {self.scheme}://{self.server.rpartition('@')[2]}"


def broker_for(address: Address) -> Broker:
    """A client with its options checked."""
    name, package = _CLIENTS[address.scheme]
    if find_spec(package) is None:
        raise InputError(f"--queue: this needs a client; install streamrep with its `{name}` extra")
    broker: Broker = importlib.import_module(f"{__package__}.{name}").Client(address)
    return broker
