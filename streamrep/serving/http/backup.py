"""`GET /v1/backup`: the state folder as a tar archive, copied while the service goes on answering."""

import asyncio
import io
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from streamrep.core.errors import StateError
from streamrep.serving.http.service import Service, Unavailable
from streamrep.storage import files

_TAR, _END = "application/x-tar", bytes(2 * tarfile.BLOCKSIZE)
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
                return await asyncio.to_thread(_archive, service)
            except (OSError, StateError) as error:
                raise Unavailable(f"no backup was made: {error}") from None

    return router


class _Archive(StreamingResponse):
    """However the reply ends, no copy of the users outlasts it."""

    cleanup: ExitStack

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self.cleanup:
            await super().__call__(scope, receive, send)


def _archive(service: Service) -> _Archive:
    home = service.path.resolve()
    own = (path for path in home.rglob("[!.]*") if not files.is_to_be_sent(path) and path.is_file())
    needed = _RESERVE + sum(path.stat().st_size for path in own)
    if needed > (free := shutil.disk_usage(home).free):
        raise StateError(f"it needs {needed:,} bytes on the disk of {service.path}, which has {free:,} free")
    with ExitStack() as cleanup, tarfile.TarFile(fileobj=io.BytesIO(), mode="w", dereference=True) as tar:
        folder = cleanup.enter_context(files.scratch_folder(home / files.SENT, home)) / "state"
        damage, paths = service.backup(folder), sorted(folder.rglob("*"))
        entries = {path: tar.gettarinfo(path, str(path.relative_to(folder))) for path in paths}
        size = sum(len(entry.tobuf()) + entry.size + _padding(entry) for entry in entries.values())
        headers = {"content-length": str(size + len(_END)), "cache-control": "no-store"}
        if damage:
            headers["streamrep-damage"] = ascii("; ".join(damage))[1:-1][:2_000]
        reply = _Archive(_pieces(entries, kept := cleanup.pop_all()), headers=headers, media_type=_TAR)
    reply.cleanup = kept
    return reply


def _pieces(entries: dict[Path, tarfile.TarInfo], cleanup: ExitStack) -> Iterator[bytes]:
    for path, entry in entries.items():
        yield entry.tobuf()
        if entry.isfile():
            with path.open("rb") as file:
                while piece := file.read(1 << 20):
                    yield piece
            files.remove(path)
            yield bytes(_padding(entry))
    cleanup.close()
    yield _END


def _padding(entry: tarfile.TarInfo) -> int:
    return -entry.size % tarfile.BLOCKSIZE
