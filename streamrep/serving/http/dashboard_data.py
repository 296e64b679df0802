"""The JSON that the dashboard's pages ask for. What is below /dashboard/totals/ names no person."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from streamrep.core.errors import InputError
from streamrep.serving.commands import dashboard as queries
from streamrep.serving.dashboard import attention, overview
from streamrep.serving.dashboard.words import title_of
from streamrep.serving.http.access import ALL
from streamrep.serving.http.metrics import Monitor
from streamrep.serving.http.service import Service, Unavailable
from streamrep.serving.json_requests import as_json, decode, validated
from streamrep.storage.decision_log import Record

_MATCHES, _NEXT_PLACES = 30, 10


def routes(service: Service, monitor: Monitor, notices: Sequence[Record]) -> APIRouter:
    """`notices` stand at the top of the page, each a `text` and perhaps a `time`. The list may be changed."""
    router = APIRouter(include_in_schema=False)
    _add_totals(router, service, monitor, notices)
    _add_lookups(router, service)
    return router


def _add_totals(router: APIRouter, service: Service, monitor: Monitor, notices: Sequence[Record]) -> None:
    users = _UserCount(service)

    async def read(span: str) -> tuple[Record, overview.Reading]:
        span = span or ("minutes" if notices else "hour")  # only the demo has notices, and it moves fast
        found = await service.ask(queries.ReadFigures(span=span))
        reading = found.pop("reading")
        return found | {"span": span, "since": reading.since}, reading

    @router.get("/dashboard/totals/overview")
    async def first_page(request: Request, span: str = "") -> Response:
        service.refuse_if_behind()
        await monitor.refresh()
        found, reading = await read(span)
        running = next((each for each in monitor.pulse["results"].reports() if each["ended"] is None), None)
        if (status := found.pop("last_import")) and request.scope["role"] != ALL:
            status = replace(status, message="")  # it may quote a row of the file
        concerns = attention.concerns(
            reading, status, running["name"] if running and running["mismatch"] else None
        )
        del found["placements"]
        found |= overview.of_slates(reading) | {"requests": overview.of_requests(reading)}
        found |= {"attention": [each._asdict() for each in concerns], "experiment": running}
        return _json(found | {"users": await users.latest(), "notices": notices})

    @router.get("/dashboard/totals/placements")
    async def placements(span: str = "") -> Response:
        found, reading = await read(span)
        listed = overview.of_placements(reading, found["placements"])
        return _json({"span": found["span"], "since": found["since"], "placements": listed})

    @router.get("/dashboard/totals/experiments")
    async def experiments() -> Response:
        return _json(await service.ask(queries.ReadExperiments()))

    @router.get("/dashboard/totals/model")
    async def model() -> Response:
        found, reading = await read("minutes")
        events = [each for each in overview.of_events(reading) if each["kind"] not in attention.WARNINGS]
        page = await service.ask(queries.ModelPage()) if found["has_catalogue"] else {}
        return _json(
            {"signals": [], "directions": [], "on_trial": [], "without": [], "events": events} | page
        )


def _add_lookups(router: APIRouter, service: Service) -> None:
    @router.get("/dashboard/search")
    async def search(what: Literal["user", "item"], q: str = "") -> Response:
        """An id wins over other matches, with or without the spaces around it."""
        kind: Any = queries.FindUsers if what == "user" else queries.FindItems
        more = {"limit": _MATCHES} | ({} if what == "user" else {"retired": True})
        for name in dict.fromkeys(filter(None, (q, q.strip()))):
            if (page := await service.ask(kind.of(ids=[name], **more)))["entries"]:
                break
        else:
            page = await service.ask(kind.of(search=q, **more))
        return _json({"matches": list(map(_match, page["entries"])), "more": page["next"] is not None})

    @router.get("/dashboard/user")
    async def user(id: str) -> Response:
        page = await service.ask(queries.UserPage(user=id))
        return _json(page | {"next": await service.ask(queries.TrySlate.of(id, _NEXT_PLACES))})

    @router.get("/dashboard/item")
    async def item(id: str) -> Response:
        return _json(await service.ask(queries.ItemPage(item=id)))

    @router.get("/dashboard/items")
    async def leading_items() -> Response:
        found = await service.ask(queries.LeadingItems())
        entries = [entry for own in found["lists"].values() for entry in own]
        names = await service.ask(queries.NameItems(items=[entry["item"] for entry in entries]))
        for entry in entries:
            entry |= names[entry["item"]]
        return _json(found)

    @router.get("/dashboard/try")
    async def try_request(body: str) -> Response:
        if not isinstance(fields := decode(body.encode()), dict):
            raise InputError("a request must be a JSON object")
        return _json(await service.ask(*validated(queries.TrySlate, fields).in_parts(service.embeds)))


def _match(entry: Record) -> Record:
    if "user" in entry:
        return {name: entry[name] for name in ("user", "last_seen", "likes")}
    return {
        "item": str(entry["item"]),
        "title": title_of(entry["attributes"]),
        "retired": not entry["offered"],
    }


def _json(reply: Record) -> Response:
    return Response(as_json(reply), media_type="application/json", headers={"cache-control": "no-store"})


class _UserCount:
    """Counting goes through every user, so it gets a fiftieth of the time at most, and no page waits long."""

    def __init__(self, service: Service) -> None:
        self._service, self._due = service, 0.0
        self._count: int | None = None
        self._counting: asyncio.Task[None] | None = None

    async def latest(self) -> int | None:
        if (self._counting is None or self._counting.done()) and time.monotonic() >= self._due:
            self._counting = asyncio.create_task(self._recount())
            await asyncio.wait([self._counting], timeout=0.25)
        return self._count

    async def _recount(self) -> None:
        start = time.monotonic()
        with suppress(Unavailable):
            self._count = (await self._service.ask(queries.CountUsers()))["users"]
        self._due = start + 50 * max(time.monotonic() - start - 0.05, 0.0)
