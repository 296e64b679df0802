"""The routes of Azure Personalizer's loop, with the bodies of its v1.0 specification."""

import uuid
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from streamrep.core.errors import InputError
from streamrep.serving.commands.fields import Many, Named
from streamrep.serving.commands.personalizer import Activate, Rank, RewardEvent
from streamrep.serving.http.middleware import Operation
from streamrep.serving.http.service import Service
from streamrep.serving.json_requests import validated

MAX_ACTIONS = 1_000
#: The paths that Microsoft's clients call, and what each adds to the names of its operations.
_PREFIXES = {
    "/personalizer/v1.0/": "",
    "/personalizer/v1.1-preview.1/": "_preview_1",
    "/personalizer/v1.1-preview.3/": "_preview_3",
    "/personalizer/": "_unversioned",
}

_Id = Annotated[str, Field(min_length=1, max_length=256)]


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, alias_generator=to_camel, defer_build=True)


class RankableAction(_Body):
    id: _Id
    features: Many[Named] | None = None


class RankRequest(_Body):
    actions: Annotated[Many[RankableAction], Field(min_length=1, max_length=MAX_ACTIONS)]
    context_features: Many[Named] | None = None
    excluded_actions: Many[str] | None = None
    event_id: Annotated[str, Field(max_length=256)] | None = None
    defer_activation: bool | None = None


class RankedAction(_Body):
    id: str
    probability: float


class RankResponse(_Body):
    ranking: list[RankedAction]
    event_id: str
    reward_action_id: str


class RewardRequest(_Body):
    value: float


class Problem(_Body):
    code: str
    message: str


class ErrorResponse(_Body):
    error: Problem


def operations(service: Service) -> list[Operation]:
    async def rank(body: bytes, role: str) -> Any:
        return await service.ask(
            *await service.read(body, lambda fields: _rank(fields).in_parts(service.embeds))
        )

    async def reward(body: bytes, role: str, event: str) -> None:
        await service.ask(
            RewardEvent.of(event, (await service.read(body, partial(validated, RewardRequest))).value)
        )

    async def activate(body: bytes, role: str, event: str) -> None:
        await service.ask(Activate.of(event))

    routes: list[tuple[str, str, Any, Any, Any, Any, int]] = [
        ("rank", "rank", rank, RankRequest, RankResponse, Rank, 201),
        ("reward", "events/{event:path}/reward", reward, RewardRequest, None, RewardEvent, 204),
        ("activate", "events/{event:path}/activate", activate, None, None, Activate, 204),
    ]
    return [
        Operation(f"personalizer_{name}{suffix}", prefix + path, *forms, kind.__doc__, status, ErrorResponse)  # type: ignore[call-arg]
        for prefix, suffix in _PREFIXES.items()
        for name, path, *forms, kind, status in routes
    ]


def _rank(fields: Any) -> Rank:
    given = validated(RankRequest, fields)
    actions = {action.id: flatten(action.features) for action in given.actions}
    if len(actions) < len(given.actions):
        raise InputError("actions holds the same id twice")
    event, context = given.event_id or uuid.uuid4().hex, flatten(given.context_features)
    return Rank.of(event, actions, context, given.excluded_actions or [], bool(given.defer_activation))


def flatten(features: list[Named] | None) -> Named:
    """Nested objects as named values. The categories of a repeated name become tags.

    >>> flatten([{"user": {"age": 30, "likes": ["tea"]}, "_id": 7}, {"tag": "hot"}, {"tag": "dry"}])
    {'user.age': 30, 'user.likes': ['tea'], 'tag': ['hot', 'dry']}
    """
    found: dict[str, list[Any]] = {}
    for name, value in _leaves("", features or []):
        found.setdefault(name, []).append(value)
    flat: Named = {}
    for name, values in found.items():
        if len(values) > 1 and all(isinstance(value, str) for value in values):
            flat[name] = values
        else:
            flat |= {f"{name}#{n + 1}" if n else name: value for n, value in enumerate(values)}
    return flat


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """As in Vowpal Wabbit, which Personalizer ran, `_text` is running text and other such keys are notes."""
    if isinstance(value, dict):
        for key, part in value.items():
            inner = f"{name}.{key}" if name else key
            if key == "_text":
                yield inner, {"text": part}
            elif not key.startswith("_"):
                yield from _leaves(inner, part)
    elif isinstance(value, list) and any(isinstance(part, dict | list) for part in value):
        for part in value:
            yield from _leaves(name, part)
    else:
        yield name, value
