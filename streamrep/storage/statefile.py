"""The state file: named sections of plain data under one checksum. See docs/reference/state-format.md."""

import hashlib
import os
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from streamrep.core.errors import StateError
from streamrep.storage import plain_data
from streamrep.storage.codec import codec_of, refusing
from streamrep.storage.migrations import format1, format2
from streamrep.storage.plain_data import Chunk, Plain
from streamrep.storage.schema import require

FORMAT_VERSION = 3

Section: TypeAlias = tuple[str, Plain]

_MAGIC = b"STREAMREP\n"
_HEADER = struct.Struct("<10sI")  # magic, format version
_END = b"\0"  # where the length of a section's name would be
_CHECKSUM = hashlib.sha256().digest_size
_BATCH = 16_384  # bytes that are hashed and written at once


def chunks(sections: Iterable[Section]) -> Iterator[Chunk]:
    """A file, a little at a time: each section is encoded only when it is reached."""
    checksum = hashlib.sha256()
    for chunk in _batched(sections):
        checksum.update(chunk)
        yield chunk
    yield checksum.digest()


def _batched(sections: Iterable[Section]) -> Iterator[Chunk]:
    batch = bytearray(_HEADER.pack(_MAGIC, FORMAT_VERSION))
    for name, value in sections:
        batch += b"%c%b" % (len(name), name.encode("ascii"))
        for chunk in plain_data.chunks(value):
            if len(chunk) < _BATCH:
                batch += chunk
            else:
                yield bytes(batch)
                yield chunk
                batch.clear()
        if len(batch) >= _BATCH:
            yield bytes(batch)
            batch.clear()
    yield bytes(batch + _END)


def dumps(sections: Iterable[Section]) -> bytes:
    return b"".join(chunks(sections))


@dataclass(frozen=True, slots=True)
class StateFile:
    """A file whose checksum holds. Going through it gives its sections, as the present format has them.

    Attributes:
        name: What to call it in a message.
        version: The format in which it was written.
    """

    name: str
    version: int
    body: memoryview

    def __iter__(self) -> Iterator[Section]:
        if self.version == 1:
            return format2.sections(format1.sections(self.body))
        sections = ((str(name, "ascii"), plain_data.unpack(record)) for name, record in _frames(self.body))
        return format2.sections(sections) if self.version == 2 else sections


def loads(data: bytes, name: str = "the state") -> StateFile:
    if not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise StateError(f"{name} is not a streamrep state file, or its first bytes are damaged")
    if len(data) < _HEADER.size + _CHECKSUM:
        raise StateError(f"{name} is damaged: it is cut short")
    version, covered = _HEADER.unpack_from(data)[1], memoryview(data)[:-_CHECKSUM]
    intact = hashlib.sha256(covered).digest() == data[-_CHECKSUM:]
    if version > FORMAT_VERSION:
        raise StateError(
            f"{name} {'' if intact else 'is damaged, or '}has the newer format {version}; "
            f"this release reads up to format {FORMAT_VERSION}"
        )
    body = covered[_HEADER.size :]
    if not intact:
        short = _is_short(body, version)
        raise StateError(
            f"{name} is damaged: {'it is cut short' if short else 'its checksum does not match'}"
        )
    return StateFile(name, version, body)


def read(path: str | os.PathLike[str]) -> StateFile:
    return loads(Path(path).read_bytes(), os.fspath(path))


def dump_value(section: str, value: Any, annotation: Any) -> bytes:
    """A file of one section."""
    with refusing(f"the {section} cannot be saved"):
        return dumps([(section, codec_of(annotation).encode(value, {}))])


def load_value(section: str, data: bytes, annotation: Any, **sizes: int) -> Any:
    """What `dump_value` was given. `sizes` are those that it must fit."""
    with refusing(f"the {section} is damaged: its content is not valid"):
        ((name, node),) = loads(data, f"the {section}")
        require(name == section, f"it is a {name}")
        return codec_of(annotation).decode(node, sizes)


def _frames(body: memoryview) -> Iterator[tuple[memoryview, memoryview]]:
    """Each section's name and record."""
    place = 0
    while body[place]:
        name, start = place + 1, place + 1 + body[place]
        place = _end_of_record(body, start)
        yield body[name:start], body[start:place]


def _end_of_record(body: memoryview, start: int) -> int:
    end = start + plain_data.LENGTHS.size
    end += sum(plain_data.LENGTHS.unpack_from(body, start)) if end <= len(body) else 0
    if end > len(body):
        raise IndexError("a section runs past the end of the file")
    return end


def _is_short(body: memoryview, version: int) -> bool:
    try:
        if version == 1:  # one record's framing
            _end_of_record(body, 0)
        else:
            for _ in _frames(body):
                pass
    except IndexError:
        return True
    return False
