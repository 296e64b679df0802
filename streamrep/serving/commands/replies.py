"""The form of each JSON reply, for schemas. Replies themselves are plain dictionaries, which cost less."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, create_model

from streamrep.core import records
from streamrep.core.ids import Id
from streamrep.core.text_parsing import MAX_EXACT
from streamrep.recommender import Recommendation


def exact(value: Any) -> Any:
    """JSON's values, with each integer that JavaScript would round as text. Ids are compared as text."""
    if type(value) is str:
        return value
    if type(value) is int:
        return value if -MAX_EXACT < value < MAX_EXACT else str(value)
    if isinstance(value, dict):
        return {name: exact(part) for name, part in value.items()}
    return list(map(exact, value)) if isinstance(value, list) else value


def drained(entries: list[Any]) -> Iterator[Any]:
    """Take a list's entries out in order. Freeing a long one all at once would hold up every thread."""
    entries.reverse()
    while entries:
        yield entries.pop()


class Form(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Event(Form):
    """Something that the agent noticed."""

    kind: str
    reason: str
    evidence: dict[str, float | None]
    task: Id | None
    step: int


class Reply(Form):
    """What every reply has."""

    key: Id | None = None
    events: list[Event]


class Ok(Reply):
    type: Literal["ok"]


class Rewarded(Ok):
    id: int


class Choice(Form):
    """A row of the candidates, or if there were none, a point of the action set."""

    id: int
    task: Id | None
    index: int | None
    propensity: float
    action: list[float] | None = None


class Chosen(Reply, Choice):
    type: Literal["decision"]


class ChosenSlate(Reply):
    type: Literal["slate"]
    decisions: list[Choice]


class Slate(Reply):
    """In an experiment it names the user's `arm`. With `own_list`, the site is to show a list of its own."""

    type: Literal["slate"]
    decisions: list[Recommendation]
    arm: str | None = None
    own_list: bool = False


class Exported(Reply):
    type: Literal["export"]
    data: dict[str, Any]


class Score(Form):
    item: Id
    score: float


class Scores(Reply):
    type: Literal["items"]
    items: list[Score]


class Previewed(Scores):
    arm: str | None = None
    own_list: bool = False


class Prospect(Form):
    user: str
    score: float


class Prospects(Reply):
    type: Literal["users"]
    users: list[Prospect]


class Page(Reply):
    """`next` is null on the last page."""

    type: Literal["page"]
    entries: list[dict[str, Any]]
    next: int | None


class Imported(Reply):
    """How many rows were learned, and how many named an unknown item. The service had the others."""

    type: Literal["imported"]
    learned: int
    unknown: int


class AllSettings(Reply):
    """Each setting that `configure` takes, with its value."""

    model_config = ConfigDict(extra="allow")

    type: Literal["settings"]


class Placement(Form):
    name: str | None
    settings: dict[str, Any]
    slates: int
    impressions: int
    rewards: int
    earned: float
    pending: int
    level: float
    examination: list[float]


class PlacementList(Reply):
    type: Literal["placements"]
    placements: list[Placement]


class Reason(Form):
    """A signal that speaks for the item, how many times likelier it makes it, and the past item behind it."""

    signal: str
    text: str
    factor: float
    item: Id | None


class Explained(Reply, Score):
    """The four parts add up to the score. `past` has the user's items that add most to `taste`."""

    type: Literal["explanation"]
    quality: float
    taste: float
    context: float
    exploration: float
    past: list[Score]
    reasons: list[Reason]


_COUNTERS: dict[str, Any] = {field.name: (field.type, ...) for field in fields(records.Stats)}
_COUNTERS["type"] = Literal["stats"], ...
Counters = create_model("Counters", __base__=Reply, **_COUNTERS)
