"""How much of a folder's log has been on the disk, so that a start can tell if some of it has gone.

The file is written after each sync of the log, and is not itself waited for. So it is exact after a kill,
may be behind after a power cut, and is never ahead.
"""

import io
import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from streamrep.storage.disk import sync_file

SYNCED = "synced"

_FORM = struct.Struct("<QQI")


class Position(NamedTuple):
    segment: int
    size: int

    def packed(self) -> bytes:
        return _FORM.pack(*self, zlib.crc32(b"%d %d" % self))


def read_position(folder: Path) -> Position:
    """A file that is missing or damaged claims nothing."""
    with suppress(FileNotFoundError, struct.error):
        data = (folder / SYNCED).read_bytes()
        if (position := Position(*_FORM.unpack(data)[:2])).packed() == data:
            return position
    return Position(0, 0)


class PositionFile:
    def __init__(self, folder: Path) -> None:
        self._path = folder / SYNCED
        self._file: io.FileIO | None = None

    def begin(self, position: Position) -> None:
        """This position is waited for, since it may be before the last one."""
        self.close()
        self._file = self._path.open("wb", buffering=0)
        self._file.write(position.packed())
        sync_file(self._file.fileno())

    def write(self, position: Position) -> None:
        if self._file is not None:
            with suppress(OSError):  # it is then only behind
                os.pwrite(self._file.fileno(), position.packed(), 0)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
            self._file = None
