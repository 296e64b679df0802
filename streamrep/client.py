"""The recommender's calls over HTTP. See docs/guides/clients.md."""

import datetime
import ipaddress
import json
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self, TypeVar, Unpack

import httpx

from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.records import Event, Events, Stats
from streamrep.core.results import Explanation, Figures, Prospect, Reason, Recommendation, Rules, Scored

_Place = TypeVar("_Place")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_AGAIN = 502, 503, 504


class Slate(list[_Place]):
    """The places of one slate, or of its preview.

    Attributes:
        arm: The user's arm of the experiment, if that made the slate.
        own_list: Whether it is empty because the site is to show a list of its own.
    """

    def __init__(self, places: Iterable[_Place], reply: Mapping[str, Any]) -> None:
        super().__init__(places)
        self.arm: str | None = reply.get("arm")
        self.own_list: bool = reply.get("own_list", False)


class Client:
    """A service that `streamrep serve` runs. Threads may share a client.

    The methods are those of `Recommender`. Each call has a key of its own, so a retry is never applied twice.
    A wrong call raises `InputError`, a refused key `PermissionError`, and no answer `ConnectionError`.

    Args:
        key: One of the service's keys, if it has any.
        timeout: The seconds to wait for each attempt.
        retries: How many more attempts a call gets, while the service is away or behind.
    """

    def __init__(self, url: str, key: str | None = None, *, timeout: float = 10.0, retries: int = 3) -> None:
        try:
            address = httpx.URL(url)
        except (httpx.InvalidURL, TypeError):
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise InputError("url must be the service's address, such as http://127.0.0.1:8000")
        if key and not (key.isascii() and key.isprintable()):
            raise InputError("key must be printable ASCII, as it goes in a header")
        self._where, self._retries = f"{address.scheme}://{address.netloc.decode()}", retries
        headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {key}"} if key else {})
        self._http = httpx.Client(
            base_url=address, headers=headers, timeout=timeout, trust_env=not _is_local(address.host)
        )

    def recommend(
        self, user: Id | None, k: int | None = None, **rules: Unpack[Rules]
    ) -> Slate[Recommendation]:
        reply = self.call("recommend", user=user, **_given(k=k), **rules)
        places = (Recommendation(p["id"], p["item"], p["propensity"], p["score"]) for p in reply["decisions"])
        return Slate(places, reply)

    def preview(self, user: Id | None, k: int | None = None, **rules: Unpack[Rules]) -> Slate[Scored]:
        reply = self.call("preview", user=user, **_given(k=k), **rules)
        return Slate((Scored(**each) for each in reply["items"]), reply)

    def observe(self, decision_id: int, reward: float | str, amount: float | None = None) -> Events:
        return self._events("reward", id=decision_id, reward=reward, **_given(amount=amount))

    def feedback(
        self,
        user: Id | None,
        item: Id,
        reward: float | str,
        *,
        amount: float | None = None,
        context: Mapping[str, Any] | None = None,
        position: int | None = None,
        time: float | str | datetime.date | None = None,
    ) -> Events:
        more = _given(amount=amount, context=context, position=position, time=time)
        return self._events("feedback", user=user, item=item, reward=reward, **more)

    def add_items(
        self, items: Any, features: Any = None, *, expires: float | str | datetime.date | None = None
    ) -> None:
        if isinstance(items, Mapping) and features is None:  # the keys of JSON would turn 7 into "7"
            items, features = list(items), list(items.values()) or None
        self.call("add_items", items=items, **_given(features=features, expires=expires))

    def update_item(self, item: Id, attributes: Mapping[str, Any]) -> None:
        self.call("update_item", item=item, attributes=attributes)

    def retire_items(self, items: Iterable[Id]) -> None:
        self.call("retire_items", items=items)

    def set_user(self, user: Id, attributes: Mapping[str, Any]) -> None:
        self.call("set_user", user=user, attributes=attributes)

    def merge_users(self, user: Id, into: Id) -> None:
        self.call("merge_users", user=user, into=into)

    def end_user(self, user: Id) -> Events:
        return self._events("end_task", task=user)

    def erase_user(self, user: Id) -> None:
        self.call("erase_user", user=user)

    def export_user(self, user: Id, *, log: bool = False) -> dict[str, Any]:
        return dict(self.call("export_user", user=user, log=log)["data"])

    def similar(self, item: Id, k: int = 10) -> list[Scored]:
        return [Scored(**each) for each in self.call("similar", item=item, k=k)["items"]]

    def explain(
        self,
        user: Id | None,
        item: Id,
        *,
        context: Mapping[str, Any] | None = None,
        recent_items: Iterable[Id] = (),
    ) -> Explanation:
        reply = _content(
            self.call("explain", user=user, item=item, context=context, recent_items=recent_items)
        )
        reply["past"] = tuple(Scored(**each) for each in reply["past"])
        reply["reasons"] = tuple(Reason(**each) for each in reply["reasons"])
        return Explanation(**reply)

    def audience(self, item: Id, k: int = 100) -> list[Prospect]:
        """It waits for as long as the service takes to look at every user."""
        reply = self._post("audience", {"item": item, "k": k}, patient=True)
        return [Prospect(**each) for each in reply["users"]]

    def configure(self, **settings: Any) -> dict[str, Any]:
        return _content(self.call("configure", **settings))

    @property
    def items(self) -> list[Id]:
        return [entry["item"] for entry in self.list_items()]

    @property
    def placements(self) -> dict[str | None, Figures]:
        listed = self.call("placements")["placements"]
        return {each["name"]: Figures(*map(each.get, Figures._fields)) for each in listed}

    @property
    def stats(self) -> Stats:
        return Stats(**_content(self.call("stats")))

    def list_items(
        self, search: str | None = None, *, ids: Iterable[Id] | None = None, retired: bool = False
    ) -> Iterator[dict[str, Any]]:
        """Each item with its attributes. The pages are asked for as they are needed."""
        return self._pages(
            "list_items", _given(search=search, ids=None if ids is None else list(ids), retired=retired)
        )

    def list_users(
        self, search: str | None = None, *, ids: Iterable[Id] | None = None
    ) -> Iterator[dict[str, Any]]:
        return self._pages("list_users", _given(search=search, ids=None if ids is None else list(ids)))

    def call(self, name: str, /, **fields: Any) -> dict[str, Any]:
        """Any request, with the fields of its JSON. Returns the reply."""
        return self._post(name, {"key": secrets.token_hex(12)} | fields)

    def batch(self, requests: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Up to 1,000 requests, each with its `type`. One that is refused has a reply of type `error`."""
        keyed = [{"key": secrets.token_hex(12)} | dict(request) for request in requests]
        return list(self._post("batch", {"requests": keyed}, patient=True)["replies"])

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _events(self, name: str, /, **fields: Any) -> Events:
        return tuple(Event(**event) for event in self.call(name, **fields)["events"])

    def _pages(self, name: str, fields: dict[str, Any]) -> Iterator[dict[str, Any]]:
        page: dict[str, Any] = {"next": -1}
        while page["next"] is not None:
            page = self._post(name, fields | {"after": page["next"], "limit": 1_000}, patient=True)
            yield from page["entries"]

    def _post(self, name: str, fields: Mapping[str, Any], patient: bool = False) -> dict[str, Any]:
        try:
            body = json.dumps(fields, default=_plain, allow_nan=False, separators=(",", ":"))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name}: its arguments cannot be sent as JSON: {error}") from None
        timeout = httpx.Timeout(self._http.timeout.connect, read=None) if patient else self._http.timeout
        for attempt in range(self._retries + 1):
            time.sleep(attempt and min(_FIRST_PAUSE * 2 ** (attempt - 1), _LONGEST_PAUSE))
            try:
                response = self._http.post(f"v1/{name}", content=body, timeout=timeout)
            except httpx.TransportError as error:
                problem = str(error) or type(error).__name__
                continue
            problem = f"status {response.status_code}, which is not the reply of a streamrep service"
            with suppress(ValueError, LookupError, TypeError):
                if response.status_code == 200:
                    return dict(response.json())
                problem = response.json()["message"]
            if response.status_code in (400, 413):
                raise InputError(problem)
            if response.status_code in (401, 403):
                raise PermissionError(problem)
            if response.status_code not in _AGAIN:
                break
        raise ConnectionError(f"{self._where} did not answer {name}: {problem}")


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _content(reply: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in reply.items() if name not in ("type", "key", "events")}


def _plain(value: Any) -> Any:
    """A time with no zone is UTC, as it is to a recommender."""
    if isinstance(value, datetime.date):
        moment = (
            value
            if isinstance(value, datetime.datetime)
            else datetime.datetime(value.year, value.month, value.day)
        )
        return (moment if moment.tzinfo else moment.replace(tzinfo=datetime.UTC)).timestamp()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes) and not hasattr(value, "columns"):
        return sorted(value, key=str) if isinstance(value, set | frozenset) else list(value)
    raise TypeError(f"it has a {type(value).__name__}")


def _is_local(host: str) -> bool:
    """No proxy could reach it."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
