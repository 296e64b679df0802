"""What a recommender's calls take and return. A client has the same, and so this imports nothing slow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from streamrep.core.ids import Id


class Rules(TypedDict, total=False):
    """The further arguments of `recommend` and `preview`."""

    eligible: Iterable[Id] | None
    exclude: Iterable[Id]
    skip_seen: bool
    context: Mapping[str, Any] | None
    where: Mapping[str, Any] | None
    limit_per: Mapping[str, int] | None
    recent_items: Iterable[Id]
    placement: str | None
    strategy: str
    skip_liked: bool
    page: Id | None
    boost: Sequence[Mapping[str, Any]] | None
    pin: Mapping[Any, int] | None


@dataclass(frozen=True, slots=True, init=False)
class Recommendation:
    """One place of a slate.

    Attributes:
        id: The decision's id, for `observe`.
        item: The item's id, as it was added.
        propensity: Its probability among the items that the earlier places left.
        score: What it was ranked by: usually its expected reward plus its worth as exploration.
            None under a policy that you chose.
    """

    id: int
    item: Id
    propensity: float
    score: float | None = field(default=None, compare=False)

    def __init__(self, id: int, item: Id, propensity: float, score: float | None = None) -> None:
        # Quicker than a frozen dataclass's own, and every slate makes many.
        _set_id(self, id)
        _set_item(self, item)
        _set_propensity(self, propensity)
        _set_score(self, score)


_set_id, _set_item, _set_propensity, _set_score = (
    getattr(Recommendation, name).__set__ for name in Recommendation.__slots__
)


class Scored(NamedTuple):
    item: Id
    score: float


class Reason(NamedTuple):
    """One signal that speaks for an item.

    Attributes:
        signal: The signal's name.
        text: What it says in a shopkeeper's words, such as "trending" or "often follows p17".
        factor: How many times as likely it makes the item.
        item: The user's item that the text names, if any.
    """

    signal: str
    text: str
    factor: float
    item: Id | None = None

    def naming(self, title: str) -> str:
        """The text, with that title in the place of its item's id."""
        return self.text if self.item is None else title.join(self.text.rsplit(str(self.item), 1))


@dataclass(frozen=True, slots=True)
class Explanation:
    """Why an item has its score for a user. The four parts add up to `score`, in the units of rewards.

    Attributes:
        quality: What the item is expected to earn from a user of whom nothing is known.
        taste: What this user's past choices and rewards add to that.
        context: What the request's context and the user's attributes add.
        exploration: What it is worth to learn more of the item, with the next slate's random draw.
        past: The user's items that add most to `taste`, each with what it adds.
        reasons: The signals that speak for the item, strongest first.
    """

    item: Id
    score: float
    quality: float
    taste: float
    context: float
    exploration: float
    past: tuple[Scored, ...]
    reasons: tuple[Reason, ...] = ()

    @property
    def parts(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in ("quality", "taste", "context", "exploration")}


class Prospect(NamedTuple):
    """`score` is about the chance that the item is the user's next choice."""

    user: str
    score: float


class Figures(NamedTuple):
    """One placement.

    Attributes:
        settings: What `configure` gave it.
        slates, impressions, rewards: How many it has served and had.
        earned: The worth of those rewards. Only a service keeps that, since it can take an erased user's out.
        pending: Its decisions that await a reward.
        level: What a usual item is expected to earn in its first place.
        examination: How often each of its first ten places is looked at, beside the first.
    """

    settings: dict[str, Any]
    slates: int
    impressions: int
    rewards: int
    earned: float | None
    pending: int
    level: float
    examination: list[float]
