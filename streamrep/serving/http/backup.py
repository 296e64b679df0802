"""`GET /v1/backup`: the state folder as a tar archive, copied while the service goes on answering."""

import asyncio
import os
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from streamrep.core.errors import StateError
from streamrep.serving.http.request_queue import Backend, Service, Unavailable

_TAR = "application/x-tar"


def routes(service: Service) -> APIRouter:
    router, turn = APIRouter(), asyncio.Lock()

    @router.get(
        "/v1/backup", operation_id="backup", response_class=Response, responses={200: {"content": {_TAR: {}}}}
    )
    async def backup() -> Response:
        """The state with every request answered so far. To restore it, unpack it into an empty folder."""
        async with turn:
            try:
                archive = await asyncio.to_thread(_archive, service.backend)
            except (OSError, StateError) as error:
                raise Unavailable(f"no backup was made in {tempfile.gettempdir()}: {error}") from None
        headers = {"content-length": str(os.fstat(archive.fileno()).st_size), "cache-control": "no-store"}
        return StreamingResponse(_pieces(archive), headers=headers, media_type=_TAR)

    return router


def _archive(backend: Backend) -> IO[bytes]:
    """A file with no name, so that no copy of the users outlasts the reply."""
    with tempfile.TemporaryDirectory(prefix="streamrep-") as scratch:
        backend.backup(folder := Path(scratch, "state"))
        with tarfile.open(path := Path(scratch, "state.tar"), "w") as tar:
            for file in sorted(folder.iterdir()):
                tar.add(file, file.name)
        return path.open("rb")


def _pieces(archive: IO[bytes]) -> Iterator[bytes]:
    with archive:
        while piece := archive.read(1 << 20):
            yield piece
