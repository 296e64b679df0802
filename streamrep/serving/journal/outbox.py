"""A transactional outbox: what a batch of a queue is to publish reaches the disk before its offsets do.

So after a crash, either the offsets are not stored and the batch is read again, or its letters are here.
"""

import json
import secrets
import threading
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

from pydantic import BaseModel, ValidationError

from streamrep.core.errors import StateError
from streamrep.storage.files import write_atomically

OUTBOX = "outbox"

Offsets: TypeAlias = Mapping[str, str | int]


class Letter(NamedTuple):
    """A message to publish. Those with one key stay in order."""

    topic: str
    key: str | None
    text: str

    def cut_short(self) -> "Letter":
        notice = {"type": "error", "message": "too large for the queue", "begins": self.text[:1_000]}
        return self._replace(text=json.dumps(notice | {"source": json.loads(self.text)["source"]}))

    def is_about(self, user: object) -> bool:
        """A dead letter has no key, and quotes a message that may be in any form."""
        body = json.loads(self.text).get("body", "") if self.key is None else ""
        return self.key == key_for(user) or str(user) in body or json.dumps(str(user))[1:-1] in body


def key_for(user: object) -> str | None:
    return None if user is None else ascii(str(user))[1:-1]


class _Content(BaseModel, extra="forbid"):
    batch: str = ""
    offsets: dict[str, str | int] = {}
    letters: list[Letter] = []
    #: By source, the error with which a message stopped the process. It is not tried again.
    fatal: dict[str, str] = {}
    crc: int | None = None

    def checksum(self) -> int:
        return zlib.crc32(self.model_dump_json(exclude={"crc"}).encode())


class Outbox:
    """The queue's thread uses it, and a checkpoint's may erase from it."""

    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / OUTBOX, threading.RLock()
        #: While the letters are on their way for the first time, the users who have been erased meanwhile.
        self._erased: list[object] | None = None
        try:
            held: _Content | None = _Content.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            held = _Content()
        except ValidationError:
            held = None
        if held is None or held.crc not in (None, held.checksum()):
            raise StateError(f"{self._path} is damaged: it does not match its checksum")
        self.batch, self.letters, self.fatal, self._offsets = (
            held.batch,
            held.letters,
            held.fatal,
            held.offsets,
        )

    def drop_unless_stored(self, stored: Offsets) -> None:
        if not self._offsets.items() <= stored.items():
            self.clear()

    def put(self, letters: list[Letter], offsets: Offsets) -> None:
        with self._lock:
            self.batch, self.letters, self._offsets = secrets.token_hex(8), letters, dict(offsets)
            self._erased = []
            if letters:
                self._write()

    def blame(self, source: str, reason: str) -> None:
        self.fatal[source] = reason
        self.clear()

    def clear(self) -> None:
        with self._lock:
            self.letters, self._offsets = [], {}
            self._write()

    def erase(self, users: Collection[object]) -> None:
        """Letters on their way stay until `note_failure`. Some may be for a user who has come back."""
        with self._lock:
            if self._erased is not None and self.letters:
                return self._erased.extend(users)
            kept = [letter for letter in self.letters if not any(map(letter.is_about, users))]
            if len(kept) < len(self.letters):
                self.letters = kept
                self._write()

    def note_failure(self) -> None:
        """The letters could not be published, and will wait here."""
        with self._lock:
            erased, self._erased = self._erased or (), None
            self.erase(erased)

    def _write(self) -> None:
        if not self.letters and not self.fatal:
            return self._path.unlink(missing_ok=True)
        content = _Content(batch=self.batch, offsets=self._offsets, letters=self.letters, fatal=self.fatal)
        content.crc = content.checksum()
        write_atomically(self._path, content.model_dump_json().encode())
