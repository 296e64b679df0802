"""`--queue`, for `serve` and `stream`."""

import logging
import signal
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from socketserver import BaseServer
from typing import TYPE_CHECKING, Annotated, TypeAlias

from typer import Option

from streamrep.cli.output import note
from streamrep.core.errors import InputError, StateError

if TYPE_CHECKING:
    from streamrep.serving.journal.journal import Journal
    from streamrep.serving.queues.consumer import Consumer
    from streamrep.serving.shards.recommender import ShardedRecommender

Queue: TypeAlias = Annotated[
    str | None,
    Option(
        metavar="URL",
        envvar="STREAMREP_QUEUE",
        help="Take commands from kafka://HOST:PORT or redis://HOST:PORT, and publish the replies there. "
        "Add ?commands=NAME for a topic or stream other than streamrep.commands.",
    ),
]


def prepare(url: str, stack: ExitStack) -> "Callable[[Journal | ShardedRecommender], Consumer]":
    """Check the URL before any state is loaded, and give what makes the consumer afterwards."""
    from streamrep.serving.queues.broker import Address, broker_for
    from streamrep.serving.queues.consumer import Consumer

    address = Address.parse(url)
    broker = broker_for(address)
    stack.callback(broker.close)
    return lambda model: Consumer(model, broker, address)


def consume(consumer: "Consumer", drain: bool, metrics: str | None, ready: str) -> None:
    """Run a consumer in this thread, until a signal. A queue that is away at the start is an error."""
    from streamrep.serving.queues.broker import QueueError

    log = logging.getLogger("streamrep.queue")
    log.addHandler(_Notes())
    log.setLevel(logging.INFO)
    if metrics is not None:
        _serve_metrics(consumer, metrics)
    try:
        consumer.connect()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: consumer.stop())
        note(f"{ready} Reading {consumer.address}.")
        consumer.run(drain)
    except QueueError as error:
        raise StateError(f"{consumer.address} failed: {error}") from None


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"{record.levelname.title()}: {record.getMessage()}")


def _serve_metrics(consumer: "Consumer", address: str) -> None:
    from prometheus_client import REGISTRY, start_http_server

    host, _, port = address.rpartition(":")
    REGISTRY.register(consumer)
    try:
        server, _ = start_http_server(int(port), host.strip("[]") or "127.0.0.1")
    except (ValueError, OverflowError, OSError) as error:
        reason = getattr(error, "strerror", "give PORT or HOST:PORT")
        raise InputError(f"--metrics: cannot listen on {address}: {reason}") from None
    # One request at a time, and each with a timeout, so that idle connections cannot use up the files.
    server.process_request = partial(BaseServer.process_request, server)  # type: ignore[method-assign]
    server.RequestHandlerClass.timeout = 2  # type: ignore[attr-defined]
