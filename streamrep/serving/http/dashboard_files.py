"""The dashboard's static files, which anyone may read."""

import functools
import gzip
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated
from zlib import crc32

from fastapi import APIRouter, Header, Response

# Plotly sets styles from its script. Nothing may come from, or go to, another host.
_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'"
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
    "vary": "accept-encoding",
}
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def _files() -> dict[str, Path]:
    own = Path(__file__).with_name("static")
    plotly = find_spec("plotly")  # its script is wanted, and not the time that its import takes
    assert plotly is not None
    script = Path(str(plotly.origin)).with_name("package_data") / "plotly.min.js"
    return {"/": own / "index.html"} | {f"/static/{file.name}": file for file in [*own.iterdir(), script]}


#: By path.
FILES = _files()


def routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for path, file in FILES.items():
        router.add_api_route(path, _sender(file), methods=["GET", "HEAD"])

    return router


def _sender(file: Path) -> Callable[..., Response]:
    def send(
        accept_encoding: Annotated[str, Header()] = "", if_none_match: Annotated[str, Header()] = ""
    ) -> Response:
        content, tag = _read(file, packed := "gzip" in accept_encoding)
        headers = _HEADERS | {"etag": tag}
        if tag in if_none_match:
            return Response(status_code=304, headers=headers)
        headers |= {"content-encoding": "gzip"} if packed else {}
        return Response(content, headers=headers, media_type=_TYPES[file.suffix])

    return send


@functools.cache
def _read(file: Path, packed: bool) -> tuple[bytes, str]:
    content = gzip.compress(file.read_bytes(), 5, mtime=0) if packed else file.read_bytes()
    return content, f'"{crc32(content):x}"'
