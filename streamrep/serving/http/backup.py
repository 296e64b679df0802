"""`GET /v1/backup`: the state folder as a tar archive, copied while the service goes on answering."""

import asyncio
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterator
from typing import IO, cast

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from streamrep.core.errors import StateError
from streamrep.serving.http.request_queue import Backend, Service, Unavailable
from streamrep.storage import files

_TAR = "application/x-tar"
#: A backup leaves at least this many bytes of the disk to the journal.
_RESERVE = 100_000_000


def routes(service: Service) -> APIRouter:
    router, turn = APIRouter(), asyncio.Lock()

    @router.get(
        "/v1/backup", operation_id="backup", response_class=Response, responses={200: {"content": {_TAR: {}}}}
    )
    async def backup() -> Response:
        """The state with every request answered so far. To restore it, unpack it into an empty folder.

        If any of it is damaged, the header `streamrep-damage` says what.
        """
        async with turn:
            try:
                archive, damage = await asyncio.to_thread(_archive, service.backend)
            except (OSError, StateError) as error:
                raise Unavailable(f"no backup was made: {error}") from None
        headers = {"content-length": str(os.fstat(archive.fileno()).st_size), "cache-control": "no-store"}
        if damage:
            headers["streamrep-damage"] = ascii("; ".join(damage))[1:-1][:2_000]
        return StreamingResponse(_pieces(archive), headers=headers, media_type=_TAR)

    return router


def _archive(backend: Backend) -> tuple[IO[bytes], list[str]]:
    """A file with no name, so that no copy of the users outlasts the reply."""
    sizes = [0, *(path.stat().st_size for path in backend.path.rglob("[!.]*") if path.is_file())]
    if (needed := sum(sizes) + max(sizes) + _RESERVE) > (free := shutil.disk_usage(backend.path).free):
        raise StateError(f"it needs {needed:,} bytes on the disk of {backend.path}, which has {free:,} free")
    with files.scratch_folder(backend.path.resolve() / "backup", backend.path.resolve()) as scratch:
        damage = backend.backup(folder := scratch / "state")
        archive = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        with tarfile.TarFile(
            fileobj=cast(IO[bytes], files.SyncedInPieces(archive)), mode="w", copybufsize=1 << 20
        ) as tar:
            for path in sorted(folder.rglob("*")):
                tar.add(path, path.relative_to(folder), recursive=False)
                if path.is_file():
                    with files.freed_slowly(path):
                        path.unlink()
    archive.seek(0)
    return archive, damage


def _pieces(archive: IO[bytes]) -> Iterator[bytes]:
    with archive:
        while piece := archive.read(1 << 20):
            yield piece
        files.free(archive)
