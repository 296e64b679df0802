"""Run the application on uvicorn, until a signal or a failure."""

import asyncio
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import uvicorn

from streamrep.core.errors import InputError, StateError
from streamrep.serving.http import connections
from streamrep.serving.http.access import Access
from streamrep.serving.http.app import build
from streamrep.serving.http.metrics import Monitor
from streamrep.serving.http.request_queue import Backend, BackgroundTask, Service, Unavailable

#: The seconds that requests in flight have, after a signal.
_GRACE = 5


def reserve(host: str, port: int) -> socket.socket:
    """Take the address before the state is loaded, so that a mistake in it shows at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot listen on {host} port {port}: {getattr(error, 'strerror', error)}"
        ) from None
    return listener


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(
    backend: Backend,
    listener: socket.socket,
    access: Access,
    background: Sequence[BackgroundTask] = (),
    ready: Callable[[], None] = lambda: None,
    notices: list[dict[str, Any]] | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT, and answer what has been taken. A companion that fails stops it too."""
    service = Service(backend)
    monitor, protocol = Monitor(service), connections.protocol()
    config = uvicorn.Config(
        build(service, monitor, access, [] if notices is None else notices),
        interface="asgi3",
        http=protocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(connections.IDLE),
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    failures: list[BaseException] = []

    def ended(task: "asyncio.Future[None]") -> None:
        if not task.cancelled() and (error := task.exception()) is not None:
            failures.append(error)
            server.should_exit = True

    async def serve() -> None:
        await monitor.refresh()
        listener.listen(config.backlog)
        ready()
        tasks = [asyncio.ensure_future(companion(service)) for companion in (monitor.watch, *background)]
        tasks.append(asyncio.ensure_future(connections.close_expired(protocol)))
        for task in tasks:
            task.add_done_callback(ended)
        try:
            await server.serve([listener])
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(Unavailable):  # the last counts of requests go into the log
                await monitor.refresh()
            await service.close()

    with asyncio.Runner(loop_factory=config.get_loop_factory()) as runner:
        runner.run(serve())
    if isinstance(service.failure, OSError | StateError):
        raise service.failure
    if service.failure is not None:
        raise StateError(f"the model failed with {service.failure!r}; a restart has all that was answered")
    if failures:
        raise failures[0]
