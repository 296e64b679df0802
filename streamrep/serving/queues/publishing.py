"""A queue beside the HTTP service: the consumer has a thread of its own, and hears of every reply."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

from streamrep.serving.backends import Answer, Backend, Turn
from streamrep.serving.commands import Request
from streamrep.serving.commands.monitoring import Pulse
from streamrep.serving.queues.consumer import Consumer


class Publishing:
    """`backend`, with its decisions and events published, and the queue's metrics in each `Pulse`."""

    def __init__(self, backend: Backend, consumer: Consumer) -> None:
        self._backend, self._consumer, consumer.shared = backend, consumer, True

    def begin(self, requests: Sequence[Request]) -> Turn:
        size, finish = self._backend.begin(requests)
        return Turn(size, partial(self._announce, requests, finish))

    def _announce(self, requests: Sequence[Request], finish: Callable[[], list[Answer]]) -> list[Answer]:
        answers = finish()
        for request, reply in zip(requests, answers, strict=False):
            if request.public and isinstance(reply, dict):
                self._consumer.announce(request, reply)
            elif isinstance(request, Pulse) and isinstance(reply, dict):
                reply["queue"] = list(self._consumer.collect())
        return answers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    @contextmanager
    def consuming(self, ended: Callable[[], None]) -> Iterator[None]:
        """Run the consumer during a block. If it fails it calls `ended`, and its error follows the block."""
        with ThreadPoolExecutor(1, "streamrep-queue") as thread:
            (work := thread.submit(self._consumer.run)).add_done_callback(lambda _: ended())
            try:
                yield
            finally:
                self._consumer.stop()
        work.result()
