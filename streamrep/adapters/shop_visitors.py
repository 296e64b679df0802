"""Simulated visitors of a generated shop, who use the service over HTTP as a real site would."""

import asyncio
import http.client
import json
import socket
import threading
import time
from pathlib import Path
from typing import Any

from streamrep.adapters.shop import REWARDS, SampleShop
from streamrep.core.errors import InputError
from streamrep.recommender import Recommender
from streamrep.serving.bootstrap import split
from streamrep.serving.commands.experiments import SetHoldout
from streamrep.serving.http.access import Access
from streamrep.serving.http.service import Service
from streamrep.serving.journal.folder import has_state
from streamrep.serving.journal.journal import Journal

_VISITS_A_SECOND, _PLACES, _HOLDOUT = 150, 5, 0.25
_LOG_BYTES = 100_000_000
#: Tastes shift after this many visits, and then after twice as many each time.
_FIRST_SEASON = 6_000


class Demo:
    """The shop begins with no history, so that all that it knows is learned on the screen."""

    def __init__(self, given: dict[str, Any]) -> None:
        settings = split(given)[0]
        self._options = {name: given[name] for name in given.keys() - settings.keys()}
        if (seed := settings.get("seed", 0)) < 0:
            raise InputError(f"seed must be 0 or more, not {seed}")
        self._world, self._stopped = SampleShop(seed), threading.Event()
        self.notices: list[dict[str, Any]] = [
            {"text": "This is a generated shop with simulated visitors. Their tastes will soon shift."}
        ]
        self._settings: dict[str, Any] = {"reward_timeout": 1.0} | settings

    def open(self, folder: Path) -> Journal:
        if has_state(folder):
            raise InputError(f"{folder} has state already, which --demo would spoil; leave out --state")
        shop = Recommender(self._world.items, text=["title"], rewards=REWARDS, **self._settings)
        for user, attributes in self._world.users.items():
            shop.set_user(user, attributes)
        self._options.setdefault("retention_bytes", _LOG_BYTES)
        journal = Journal(folder, shop, **self._options)
        journal.run(SetHoldout.of(_HOLDOUT))
        return journal

    async def visit(self, listener: socket.socket, access: Access, _: Service) -> None:
        """A background task of the service."""
        try:
            await asyncio.to_thread(self._visit, listener.getsockname(), access)
        finally:
            self._stopped.set()

    def _visit(self, address: tuple[Any, ...], access: Access) -> None:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address[0], address[0])
        connection = http.client.HTTPConnection(host, address[1], timeout=120)

        def post(command: str, **fields: Any) -> Any:
            headers = {"Authorization": f"Bearer {key}"} if (key := access.key) else {}
            connection.request("POST", f"/v1/{command}", json.dumps(fields).encode(), headers)
            return json.load(connection.getresponse())

        due, left = time.monotonic(), _FIRST_SEASON
        while not self._stopped.wait(due - time.monotonic()):
            due, left = max(due + 1 / _VISITS_A_SECOND, time.monotonic() - 0.1), left - 1
            if not left:
                self._world.shift()
                left = 2 * _FIRST_SEASON
                text = "This is a generated shop. Its visitors' tastes last shifted on"
                self.notices[:] = [{"text": text, "time": time.time()}]
            visit = self._world.visit()
            try:
                reply = post("recommend", user=visit.user, k=_PLACES, context=visit.context)
                slate = [place for place in reply.get("decisions", ()) if place["item"] in self._world.items]
                earned = self._world.respond(visit, [place["item"] for place in slate])
                for place, kinds in zip(slate, earned, strict=True):
                    for kind in kinds:
                        post("reward", id=place["id"], reward=kind)
            except (OSError, http.client.HTTPException):  # the service is stopping
                connection.close()
        connection.close()
