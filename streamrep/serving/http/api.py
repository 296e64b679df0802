"""`POST /v1/COMMAND` for every public request, and `POST /v1/batch` for several at once."""

import functools
import inspect
import operator
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from streamrep.core.errors import InputError
from streamrep.serving.commands import Request
from streamrep.serving.http.middleware import Operation, failure_of
from streamrep.serving.http.request_queue import Service
from streamrep.serving.json_requests import parse, public_requests
from streamrep.storage.decision_log import Record

MAX_BATCH = 1_000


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
    listed = Annotated[list[any_request], Field(max_length=MAX_BATCH)]  # type: ignore[valid-type]
    lazy: Any = {"defer_build": True, "extra": "forbid"}
    body = create_model("Batch", __config__=lazy, requests=(listed, ...))
    reply = create_model("Replies", __config__=lazy, replies=(list[any_reply], ...))  # type: ignore[valid-type]
    summary = "Several requests, each with its `type`, in order. Each is applied or refused by itself."
    return [*found, Operation("batch", "/v1/batch", functools.partial(_batch, service), body, reply, summary)]


def _command(service: Service, name: str, kind: type[Request]) -> Operation:
    summary = inspect.cleandoc(kind.__doc__ or "")
    return Operation(
        name, f"/v1/{name}", lambda fields: service.ask(parse(fields, kind)), kind, kind.reply_form, summary
    )


async def _batch(service: Service, body: Any) -> Record:
    if not isinstance(body, dict) or body.keys() != {"requests"} or not isinstance(body["requests"], list):
        raise InputError("requests: a batch is an object with this one field, a list")
    if len(body["requests"]) > MAX_BATCH:
        raise InputError(f"requests has {len(body['requests']):,} entries; the limit is {MAX_BATCH:,}")
    parsed = list(map(_parsed, body["requests"]))
    answers = iter(await service.offer([request for request in parsed if isinstance(request, Request)]))
    replies = []
    for request in parsed:
        reply, key = (next(answers), request.key) if isinstance(request, Request) else (request, None)
        if isinstance(reply, Exception):
            reply = failure_of(reply, "/v1/batch")[1] | ({} if key is None else {"key": key})
        replies.append(reply)
    return {"replies": replies}


def _parsed(fields: Any) -> Request | InputError:
    try:
        return parse(fields)
    except InputError as error:
        return error
