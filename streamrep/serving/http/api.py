"""`POST /v1/COMMAND` for every public request, and `POST /v1/batch` for several at once."""

import asyncio
import functools
import inspect
import operator
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import BaseModel, Field, create_model

from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_SLATE
from streamrep.serving.commands import REQUESTS, Request
from streamrep.serving.commands.sizes import MAX_ENTRIES, size_of
from streamrep.serving.http.access import check_command
from streamrep.serving.http.middleware import PIECE, Operation, failure_of
from streamrep.serving.http.service import Answer, Service
from streamrep.serving.json_requests import as_json, parse, public_requests

#: The most requests in a batch, and the most places in all of its slates.
MAX_BATCH, MAX_PLACES = 1_000, 500_000
#: A batch goes to the model in runs of about this many values and places, so that no message is long.
_RUN = 5_000

#: A request as its parts, or why it is refused.
_Entry: TypeAlias = Sequence[Request] | InputError


class Error(BaseModel):
    """A request that was refused. It changed nothing."""

    type: Literal["error"]
    message: str
    key: str | int | None = None


def operations(service: Service) -> list[Operation]:
    kinds = public_requests()
    found = [_command(service, name, kind) for name, kind in kinds.items()]
    any_request = functools.reduce(operator.or_, kinds.values())
    any_reply = functools.reduce(operator.or_, (kind.reply_form for kind in kinds.values()), Error)
    typed = Annotated[any_request, Field(json_schema_extra={"required": ["type"]})]  # type: ignore[valid-type]
    listed = Annotated[list[typed], Field(max_length=MAX_BATCH)]
    lazy: Any = {"defer_build": True, "extra": "forbid"}
    body = create_model("Batch", __config__=lazy, requests=(listed, ...))
    reply = create_model("Replies", __config__=lazy, replies=(list[any_reply], ...))  # type: ignore[valid-type]
    summary = "Several requests, each with its `type`, in order. Each is applied or refused by itself."
    return [*found, Operation("batch", "/v1/batch", functools.partial(_batch, service), body, reply, summary)]


def _command(service: Service, name: str, kind: type[Request]) -> Operation:
    def parts(fields: Any) -> Sequence[Request]:
        return parse(fields, kind, MAX_ENTRIES).in_parts(service.embeds)

    async def answer(body: bytes, _: str) -> Any:
        return await service.ask(*await service.read(body, parts))

    return Operation(name, f"/v1/{name}", answer, kind, kind.reply_form, inspect.cleandoc(kind.__doc__ or ""))


async def _batch(service: Service, body: bytes, role: str) -> bytearray:
    """Once the service has taken its first request, it takes them all."""
    entries = await service.read(body, functools.partial(_entries, service.embeds, role))
    service.refuse_if_behind()
    out, separator = bytearray(b'{"replies":['), b""
    for number, run in enumerate(_runs(entries)):
        whole = [entry[0] for entry in run if _is_whole(entry)]  # type: ignore[index]
        answers = iter(await service.submit(whole, goes_on=number > 0))
        for entry in run:
            reply = await _reply(service, entry, next(answers) if _is_whole(entry) else None)
            out += separator
            await _write(reply, out)
            separator = b","
    out += b"]}"
    return out


async def _write(reply: bytes, out: bytearray) -> None:
    """An export has no limit on its size."""
    out += reply[:PIECE]
    for start in range(PIECE, len(reply), PIECE):
        await asyncio.sleep(0)
        out += reply[start : start + PIECE]


async def _reply(service: Service, entry: _Entry, answer: Answer | None) -> bytes:
    if isinstance(entry, InputError):
        status, refusal = failure_of(entry, "/v1/batch")
    else:
        answer = await service.in_turn(entry) if answer is None else answer
        try:
            reply: bytes = await service.settled(answer)
        except Exception as error:
            status, refusal = failure_of(error, "/v1/batch")
            refusal |= {} if entry[-1].key is None else {"key": entry[-1].key}
        else:
            service.statuses[200] += 1
            return reply
    service.statuses[status] += 1
    return as_json(refusal)


def _entries(embeds: bool, role: str, body: Any) -> list[_Entry]:
    if not isinstance(body, dict) or body.keys() != {"requests"} or not isinstance(body["requests"], list):
        raise InputError("requests: a batch is an object with this one field, a list")
    if len(body["requests"]) > MAX_BATCH:
        raise InputError(f"requests has {len(body['requests']):,} entries; the limit is {MAX_BATCH:,}")
    for fields in body["requests"]:  # the whole batch is refused, so that none of it runs
        if isinstance(fields, dict) and isinstance(name := fields.get("type"), str) and name in REQUESTS:
            check_command(role, name)
    entries: list[_Entry] = []
    for fields in body["requests"]:
        try:
            entries.append(parse(fields, None, MAX_ENTRIES).in_parts(embeds))
        except InputError as error:
            entries.append(error)
    if (places := sum(map(_places, entries))) > MAX_PLACES:
        raise InputError(f"requests asks for {places:,} places in all; the limit is {MAX_PLACES:,}")
    return entries


def _is_whole(entry: _Entry) -> bool:
    return not isinstance(entry, InputError) and len(entry) == 1


def _places(entry: _Entry) -> int:
    return 0 if isinstance(entry, InputError) else min(max(getattr(entry[0], "k", 0), 0), MAX_SLATE)


def _runs(entries: list[_Entry]) -> Iterator[list[_Entry]]:
    """Entries that are sent and answered together. One that has several parts ends its run."""
    run, size = [], 0.0
    for entry in entries:
        run.append(entry)
        if not isinstance(entry, InputError):
            size += _places(entry) + size_of(entry[0].given()) if len(entry) == 1 else _RUN
        if size >= _RUN:
            yield run
            run, size = [], 0
    yield run
