"""What passes between a service's two processes: the one that speaks HTTP, and the model's.

Messages are pickles. The sockets have no address, so no other program can send one.
"""

import pickle
import socket
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from streamrep.serving.commands import Request

#: To the model: a caller's number, their requests, and whether those go on with work that has had a turn.
Sent: TypeAlias = tuple[int, Sequence[Request], bool]
#: From the model: a caller's number, and the answer to their next request, pickled by itself.
Answered: TypeAlias = tuple[int, bytes]

_LENGTH = struct.Struct("<Q")


class Job(NamedTuple):
    """An answer that is still to be worked out. The model's process does that once it is asked to."""

    number: int


class About(NamedTuple):
    """The model's process and folder, and whether it embeds the items' texts."""

    pid: int
    path: Path
    embeds: bool


class Channel(NamedTuple):
    """One process's ends.

    Attributes:
        requests: Carries lists of `Sent`. The other way go `About`, at first and whenever it changes; lists
            of `Answered`; and None if the model has failed.
        control: Carries a new socket for each long call, whose result then holds up no other reply. The
            model's process ends its own direction to say that the service is to stop.
    """

    requests: socket.socket
    control: socket.socket

    def close(self) -> None:
        self.requests.close()
        self.control.close()


def pair() -> tuple[Channel, Channel]:
    ours, theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
    return Channel(*ours), Channel(*theirs)


def encode(message: Any) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return _LENGTH.pack(len(data)) + data


class Decoder:
    """Messages from a stream's bytes. `rest` is the beginning of one that has not all come."""

    def __init__(self) -> None:
        self.rest = bytearray()

    def feed(self, data: bytes) -> list[Any]:
        rest, messages = self.rest, []
        rest += data
        while len(rest) >= _LENGTH.size and len(rest) >= (end := _LENGTH.size + _LENGTH.unpack_from(rest)[0]):
            messages.append(pickle.loads(rest[_LENGTH.size : end]))
            del rest[:end]
        return messages
