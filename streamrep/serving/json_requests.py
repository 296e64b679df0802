"""Requests and replies as JSON, for any transport."""

import math
from dataclasses import asdict
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from streamrep.core.errors import InputError
from streamrep.core.inputs import MAX_CANDIDATES
from streamrep.core.records import Event
from streamrep.native.threads import with_pauses
from streamrep.serving.commands import REQUESTS, Request
from streamrep.serving.commands.base import Deferred
from streamrep.serving.commands.fields import Sparse
from streamrep.serving.commands.replies import drained
from streamrep.serving.journal.journal import Journal, folder_of, run_in_batch
from streamrep.serving.request_methods import Events
from streamrep.storage.decision_log import Record

_Form = TypeVar("_Form", bound=BaseModel)
#: Fields of nested objects. Other words in an error's path name the members of unions.
_INNER_FIELDS = *Sparse.model_fields, "id", "features"


def public_requests() -> dict[str, type[Request]]:
    """What a client may send, by `type`."""
    return {name: kind for name, kind in REQUESTS.items() if kind.public}


def decode(text: bytes) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError("the line is nested too deeply; the limit is 200 levels") from None
        raise InputError(f"invalid JSON: {str(error).replace('line 1 column', 'column')}") from None


def parse(fields: Any, kind: type[Request] | None = None, longest: int = MAX_CANDIDATES) -> Request:
    """A request from decoded JSON. Without `kind`, its field `type` says which."""
    if not isinstance(fields, dict):
        raise InputError("a request must be a JSON object")
    for name, value in fields.items():
        if isinstance(value, list | dict) and len(value) > longest:
            raise InputError(f"{name[:80]} has {len(value):,} entries; the limit is {longest:,}")
    if kind is None and isinstance(fields.get("type"), str):
        kind = REQUESTS.get(fields["type"])
    if kind is None or not kind.public:
        raise InputError(f"type must be one of {', '.join(public_requests())}")
    return validated(kind, fields)


def validated(form: type[_Form], fields: Any) -> _Form:
    try:
        return form.model_validate(fields)
    except ValidationError as error:
        raise InputError(_explain(error)) from None


def answer(journal: Journal, request: Request) -> Record:
    """Run a request, and give its reply with every event not yet handed over."""
    with journal.batch():
        reply = reply_to(request, *_run(journal, request, read=True))
    return reply.work() if isinstance(reply, Deferred) else reply


def attempt(journal: Journal, request: Request, read: bool) -> tuple[Any, Events] | Exception:
    """Within a batch: a request's result and with `read` the unread events, or an error that did no harm."""
    try:
        return _run(journal, request, read)
    except Exception as error:
        if folder_of(journal).log.closed:
            raise
        return error


def reply_to(request: Request, result: Any, unread: Events) -> Record | Deferred:
    if isinstance(result, Deferred):
        return Deferred(lambda: reply_to(request, result.work(), unread))
    reply = request.reply(result)
    if not request.public:
        return reply
    if request.key is not None:
        reply["key"] = request.key
    events = reply.pop("events", ()) + unread
    reply["events"] = list(map(_plain, events)) if events else []
    return reply


def as_json(reply: Any) -> bytes:
    return to_json(reply, inf_nan_mode="null")


def write_slowly(reply: Any, out: bytearray) -> None:
    """Add a long reply's JSON to `out`, in another thread. It empties the reply's lists.

    Encoding, copying and freeing each hold the interpreter, so all three go entry by entry.
    """
    if isinstance(reply, dict) and reply:
        for number, (name, part) in enumerate(reply.items()):
            out += b"%b%b:" % (b"," if number else b"{", to_json(name))
            write_slowly(part, out)
        out += b"}"
    elif isinstance(reply, list) and reply:
        for number, entry in enumerate(with_pauses(drained(reply))):
            out += (b"," if number else b"[") + as_json(entry)
        out += b"]"
    else:
        out += as_json(reply)


def _run(journal: Journal, request: Request, read: bool) -> tuple[Any, Events]:
    """Events wait for a public request, whose reply can carry them."""
    result, waiting = run_in_batch(journal, request), folder_of(journal).target.ledger.unread
    return result, journal.advance() if waiting and read and request.public else ()


def _plain(event: Event) -> Record:
    evidence = {name: value if math.isfinite(value) else None for name, value in event.evidence.items()}
    return asdict(event) | {"evidence": evidence}


def _explain(error: ValidationError) -> str:
    """One message. Of the forms that a value may take, it speaks of the one that the value came nearest."""
    problem = max(error.errors(include_input=False), key=lambda problem: len(problem["loc"]))
    if problem["type"] == "string_type":
        problem["msg"] = "Input should be a string or an integer"
    if not problem["loc"]:
        return problem["msg"].removeprefix("Value error, ")
    name, *path = problem["loc"]
    steps = [f"[{step}]" for step in path if isinstance(step, int) or step in _INNER_FIELDS]
    return f"{str(name)[:80]}{''.join(steps)}: {problem['msg']}"
