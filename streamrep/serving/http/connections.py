"""Connections that say nothing are closed, and there are never so many that the server lacks files."""

import asyncio
import math
import resource
import time
from contextlib import suppress
from operator import attrgetter
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

#: The seconds for a request's headers, for its body, and between requests or two reads of a reply. The last
#: is longer than most proxies', so that they are the ones to close.
HEADERS, BODY, IDLE = 10.0, 60.0, 75.0
MAX_CONNECTIONS, MAX_HEADERS = 10_000, 65_536
#: The files that are left for backups and calls to the model, or half of a limit that is smaller.
_KEPT_FILES = 256
_BY_EXPIRY = attrgetter("expires")


def most_connections() -> int:
    """The process's own limit on files is raised as far as it may be."""
    (soft, hard), wanted = resource.getrlimit(resource.RLIMIT_NOFILE), MAX_CONNECTIONS + _KEPT_FILES
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MAX_CONNECTIONS if files < 0 else min(MAX_CONNECTIONS, max(files - _KEPT_FILES, files // 2))


class _Corked:
    """The transport of one POST. The head of a 200 waits for its body, so that the two take one write."""

    def __init__(self, transport: Any) -> None:
        self._transport, self._head, self._begun = transport, b"", False

    def write(self, data: bytes) -> None:
        if not self._begun and data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            self._transport.write(self._head + data)
            self._head = b""
        self._begun = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class Connection(HttpToolsProtocol):
    """uvicorn's protocol, with a time by which the client must have done its part."""

    #: A subclass for one server sets these.
    most: int
    open: "dict[Connection, None]"

    expires, _unsent, _header_bytes = math.inf, 0, 0

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.expires, self.open[self] = time.monotonic() + HEADERS, None
        if len(self.open) > self.most:
            # A new client may be a real one, so those that have been silent longest make room.
            for connection in sorted(self.open, key=_BY_EXPIRY)[: 1 + self.most // 100]:
                if connection.expires < math.inf and (connection is not self or len(self.open) > self.most):
                    connection.drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self.open.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        reading_headers = self._header_bytes > 0
        super().data_received(data)
        if reading_headers and self._header_bytes:
            self._header_bytes += len(data)
            if self._header_bytes > MAX_HEADERS:
                self.send_400_response(f"The headers are too large; the limit is {MAX_HEADERS:,} bytes.")

    def on_message_begin(self) -> None:
        self.expires, self._header_bytes = time.monotonic() + HEADERS, 1
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self.expires, self._header_bytes = time.monotonic() + BODY, 0
        super().on_headers_complete()
        if self.scope["method"] == "POST":
            self.cycle.transport = _Corked(self.transport)  # type: ignore[assignment]

    def on_message_complete(self) -> None:
        self.expires = time.monotonic() + IDLE if self.cycle.response_complete else math.inf
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self.expires == math.inf and not self.pipeline:
            self.expires = time.monotonic() + IDLE
        super().on_response_complete()

    def drop(self) -> None:
        self.open.pop(self, None)
        self.transport.abort()

    def look(self, now: float) -> None:
        """A client that is reading a long reply has time for as long as it goes on reading."""
        if (unsent := self.transport.get_write_buffer_size()) != self._unsent:
            working = not unsent and not self.cycle.response_complete
            self.expires, self._unsent = math.inf if working else now + IDLE, unsent
        if now > self.expires:
            self.drop()


def protocol() -> type[Connection]:
    return type("Connection", (Connection,), {"most": most_connections(), "open": {}})


async def close_expired(kind: type[Connection]) -> None:
    while True:
        await asyncio.sleep(HEADERS / 10)
        now = time.monotonic()
        for connection in list(kind.open):
            connection.look(now)
