"""A queue beside the HTTP service: the consumer has a thread of its own, and hears of every reply."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from streamrep.serving.commands import Request
from streamrep.serving.http.request_queue import Answer, Backend, Service
from streamrep.serving.queues.consumer import Consumer


class Publishing:
    """`backend`, with its decisions and events published. `run` is the service's companion."""

    def __init__(self, backend: Backend, consumer: Consumer) -> None:
        self._backend, self._consumer, consumer.shared = backend, consumer, True

    def begin(self, requests: Sequence[Request]) -> Callable[[], list[Answer]]:
        return partial(self._announce, requests, self._backend.begin(requests))

    def _announce(self, requests: Sequence[Request], finish: Callable[[], list[Answer]]) -> list[Answer]:
        answers = finish()
        for request, reply in zip(requests, answers, strict=False):
            if request.public and isinstance(reply, dict):
                self._consumer.announce(request, reply)
        return answers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    async def run(self, service: Service) -> None:
        service.collectors.append(self._consumer.collect)
        work = asyncio.ensure_future(asyncio.to_thread(self._consumer.run))
        try:
            await asyncio.shield(work)
        finally:
            self._consumer.stop()
            await work
