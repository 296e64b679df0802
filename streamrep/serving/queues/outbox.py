"""A transactional outbox: what a batch is to publish reaches the disk before the batch's offsets do.

So after a crash, either the offsets are not stored and the batch is read again, or its letters are here.
"""

import secrets
from pathlib import Path

from pydantic import BaseModel, ValidationError

from streamrep.core.errors import StateError
from streamrep.serving.journal.journal import Offsets
from streamrep.serving.queues.broker import Letter
from streamrep.storage.files import write_atomically

OUTBOX = "outbox"


class _Content(BaseModel):
    batch: str = ""
    offsets: dict[str, str | int] = {}
    letters: list[Letter] = []
    #: By source, the error with which a message stopped the process. It is not tried again.
    fatal: dict[str, str] = {}


class Outbox:
    def __init__(self, folder: Path, stored: Offsets) -> None:
        self._path = folder / OUTBOX
        for scratch in folder.glob(f".{OUTBOX}.*.tmp"):
            scratch.unlink()
        try:
            held = _Content.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            held = _Content()
        except ValidationError:
            raise StateError(
                f"{self._path} is damaged; remove it to go on without the last batch's replies"
            ) from None
        self.batch, self.fatal = held.batch, held.fatal
        self.letters = held.letters if held.offsets.items() <= stored.items() else []
        if not self.letters:
            self.clear()

    def put(self, letters: list[Letter], offsets: Offsets) -> None:
        self.batch, self.letters = secrets.token_hex(8), letters
        if letters:
            self._write(_Content(batch=self.batch, offsets=dict(offsets), letters=letters, fatal=self.fatal))

    def blame(self, source: str, reason: str) -> None:
        self.fatal[source] = reason
        self.clear()

    def clear(self) -> None:
        self.letters = []
        if self.fatal:
            self._write(_Content(fatal=self.fatal))
        else:
            self._path.unlink(missing_ok=True)

    def _write(self, content: _Content) -> None:
        write_atomically(self._path, content.model_dump_json().encode())
