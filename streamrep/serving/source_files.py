"""Which files a folder has read, by their digests, so that a restart can tell when one has changed."""

import hashlib
import logging
from collections.abc import Mapping
from pathlib import Path

from streamrep.storage.files import write_atomically

SOURCES = "sources"


class SourceFiles:
    """`tables` has the paths that were given as `items`, `users` and `history`."""

    def __init__(self, folder: Path, tables: Mapping[str, Path | None]) -> None:
        self._record = folder / SOURCES
        self._paths = {name: path for name, path in tables.items() if path is not None}
        self._digests = {name: _digest(path) for name, path in self._paths.items()}

    def changed(self) -> dict[str, Path]:
        """Without a record, a file may be older than what the service has been told since, so it is left."""
        if not self._record.exists():
            if self._paths:
                logging.getLogger("streamrep.serve").warning(
                    "the folder does not say which files it has read, so these are taken to be the ones; "
                    "streamrep import loads a file in any case"
                )
            return {}
        held = self._held()
        return {
            name: path
            for name, path in self._paths.items()
            if self._digests[name] not in ("", held.get(name))
        }

    def note_read(self) -> None:
        held = self._held() if self._record.exists() else {}
        read = held | {name: digest for name, digest in self._digests.items() if digest}
        write_atomically(
            self._record, "".join(f"{name} {digest}\n" for name, digest in read.items()).encode()
        )

    def _held(self) -> dict[str, str]:
        lines = self._record.read_text("ascii", "replace").splitlines()
        return {name: digest for name, _, digest in (line.partition(" ") for line in lines)}


def _digest(path: Path) -> str:
    """Of a file, or of a folder's files. A pipe has none, since it cannot be read twice."""
    files = sorted(filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]))
    total = hashlib.sha256()
    for each in files:
        with each.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest() if files else ""
