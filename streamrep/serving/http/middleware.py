"""What every HTTP request passes through: the access rule, the limit on its body, errors and timing."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Container
from http import HTTPStatus
from typing import Any, NamedTuple

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamrep.core.errors import InputError, MissingExtra
from streamrep.serving.http.access import Access, Refusal, check_path
from streamrep.serving.http.service import Unavailable
from streamrep.serving.json_requests import as_json

MAX_BODY = 8_000_000
#: A long reply is sent in pieces of this size, with other requests between them.
PIECE = 1_000_000

_LOG = logging.getLogger("streamrep.serve")
_ACCESS_LOG = logging.getLogger("streamrep.access")
_JSON = [(b"content-type", b"application/json"), (b"x-content-type-options", b"nosniff")]
_ADVICE = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}
_STOPPING = "the service is stopping; send the request again with its key"
_PERSONALIZER_CODES = {400: "BadArgument", 404: "ResourceNotFound"}


class Operation(NamedTuple):
    """A route that takes JSON by POST. `answer` gets the body, the role and the path's parameters."""

    name: str
    path: str
    answer: Callable[..., Awaitable[Any]]
    #: The forms of its body and its reply, for the schema.
    body: Any
    reply: Any
    summary: str
    status: int = 200
    #: The form of its errors, if not the usual one.
    error: Any = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["operation"] = self.name
        reply = await self.answer(await _read(receive), scope["role"], **scope.get("path_params", {}))
        await _respond(send, self.status, reply)


class Middleware:
    """An ASGI application around `app`.

    Args:
        operations: Those of `app`. One with a fixed path is called directly, which spares it the router.
        public: The paths that anyone may read.
        record: Takes each request's operation, status and seconds.
    """

    def __init__(
        self,
        app: ASGIApp,
        operations: list[Operation],
        access: Access,
        public: Container[str],
        record: Callable[[str | None, int, float], None],
    ) -> None:
        self._app, self._access, self._public, self._record = app, access, public, record
        self._direct = {operation.path: operation for operation in operations if "{" not in operation.path}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status, path = time.perf_counter(), 0, scope["path"]

        def sending(message: Message) -> Awaitable[None]:
            nonlocal status
            status = message.get("status", status)
            return send(message)

        operation = self._direct.get(path) if scope["method"] == "POST" else None
        try:
            if operation is not None or scope["method"] not in ("GET", "HEAD") or path not in self._public:
                scope["operation"] = None if operation is None else operation.name
                headers = dict(scope["headers"])
                scope["role"] = role = self._access.check(headers)
                check_path(role, path)
                if int(headers.get(b"content-length", 0)) > MAX_BODY:
                    raise _too_large()
            await (operation or self._app)(scope, receive, sending)
        except (Exception, asyncio.CancelledError) as error:  # the server cancels what outlasts a stop
            failure = failure_of(error if isinstance(error, Exception) else Unavailable(_STOPPING), path)
            if not status:
                await _respond(sending, *failure)
        seconds = time.perf_counter() - start
        self._record(scope.get("operation"), status, seconds)
        if _ACCESS_LOG.isEnabledFor(logging.INFO):
            fields = {"method": scope["method"], "path": path, "status": status, "seconds": round(seconds, 6)}
            _ACCESS_LOG.info("request", extra=fields)


def failure_of(error: Exception, path: str) -> tuple[int, dict[str, Any]]:
    """An error's status and body: Personalizer's form on its routes, and elsewhere the JSON stream's."""
    message = str(error)
    if isinstance(error, Refusal):
        status = error.status
    elif isinstance(error, InputError | MissingExtra | Unavailable):
        status = 503 if isinstance(error, Unavailable) else 400
    else:
        _LOG.error("a request failed", exc_info=error, extra={"path": path})
        status, message = 500, "the service failed on this request; its log says why"
    if path.startswith("/personalizer/"):
        code = _PERSONALIZER_CODES.get(status, HTTPStatus(status).phrase.replace(" ", ""))
        return status, {"error": {"code": code, "message": message}}
    return status, {"type": "error", "message": message}


async def _read(receive: Receive) -> bytes:
    pieces, size = [], 0
    while (message := await receive())["type"] == "http.request":
        pieces.append(message["body"])
        if (size := size + len(pieces[-1])) > MAX_BODY:
            raise _too_large()
        if not message.get("more_body"):
            return b"".join(pieces)
    raise Refusal(400, "the connection closed before the body ended")


def _too_large() -> Refusal:
    return Refusal(413, f"the body is too large; the limit is {MAX_BODY:,} bytes")


async def _respond(send: Send, status: int, reply: Any) -> None:
    body, headers = memoryview(b""), []
    if status != 204:
        body = memoryview(reply if isinstance(reply, bytes | bytearray) else as_json(reply))
        headers = [*_JSON, (b"content-length", b"%d" % len(body)), *_ADVICE.get(status, ())]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    while len(body) > PIECE:
        await send({"type": "http.response.body", "body": bytes(body[:PIECE]), "more_body": True})
        await asyncio.sleep(0)
        body = body[PIECE:]
    await send({"type": "http.response.body", "body": bytes(body)})
