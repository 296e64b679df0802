"""Run the application on uvicorn, until it is told to stop or fails."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, nullcontext, suppress
from typing import Any

import uvicorn
import uvloop

from streamrep.core.errors import InputError
from streamrep.serving.http import connections
from streamrep.serving.http.access import Access
from streamrep.serving.http.app import build
from streamrep.serving.http.channel import Channel
from streamrep.serving.http.metrics import Monitor
from streamrep.serving.http.middleware import Middleware
from streamrep.serving.http.service import BackgroundTask, Service, Unavailable

#: The seconds that requests in flight have, once the service is to stop.
_GRACE = 20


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
        raise _cannot_listen(host, port, error) from None
    return listener


def _listen(listener: socket.socket, backlog: int) -> None:
    """A service that was loading at the same time may have begun to listen there."""
    try:
        listener.listen(backlog)
    except OSError as error:
        host, port = listener.getsockname()[:2]
        raise _cannot_listen(host, port, error) from None


def _cannot_listen(host: str, port: int, error: Exception) -> InputError:
    return InputError(f"cannot listen on {host} port {port}: {getattr(error, 'strerror', error)}")


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def run(
    channel: Channel,
    listener: socket.socket,
    access: Access,
    background: Sequence[BackgroundTask] = (),
    ready: Callable[[], None] = lambda: None,
    notices: Sequence[dict[str, Any]] = (),
    lost: Callable[[], object] = lambda: None,
) -> None:
    """Serve until the model's process says to stop or fails, and answer what has been taken.

    A background task that fails stops it too. `lost` is called if the model's process ends first.
    """

    async def serve() -> None:
        monitor, protocol = Monitor(service := Service(channel, lost)), connections.protocol()
        server = _Server(_config(build(service, monitor, access, notices), protocol))
        await service.connect()
        with closing(service), suppress(Unavailable):  # the model's process tells of its own failure
            await monitor.refresh()
            _listen(listener, server.config.backlog)
            with suppress(BrokenPipeError):  # nobody need read what it prints
                ready()
            work = monitor.watch(), connections.close_expired(protocol), server.stop_when_told(channel)
            await server.serve_beside(listener, [*work, *(task(service) for task in background)])
            await monitor.refresh()  # the last counts of requests go into the log

    with closing(channel):
        uvloop.run(serve())


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        return nullcontext()

    async def serve_beside(self, listener: socket.socket, work: list[Awaitable[None]]) -> None:
        """A failure of that work stops the server, and is raised."""

        def ended(task: "asyncio.Future[None]") -> None:
            self.should_exit |= not task.cancelled() and task.exception() is not None

        tasks = list(map(asyncio.ensure_future, work))
        for task in tasks:
            task.add_done_callback(ended)
        try:
            await self.serve([listener])
        finally:
            for task in tasks:
                task.cancel()
            endings = await asyncio.gather(*tasks, return_exceptions=True)
        for ending in endings:
            if isinstance(ending, Exception):
                raise ending

    async def stop_when_told(self, channel: Channel) -> None:
        loop, told = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(channel.control, told.set)
        channel.control.setblocking(True)  # again, for the threads that send on it
        try:
            await told.wait()
            self.should_exit = True
        finally:
            loop.remove_reader(channel.control)


def _config(app: Middleware, protocol: type[connections.Connection]) -> uvicorn.Config:
    return uvicorn.Config(
        app,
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
