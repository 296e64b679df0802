"""What a recommender asks of its state. One subclass has the default model, and one a chosen policy."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypedDict

from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.records import Events
from streamrep.core.results import Recommendation
from streamrep.core.types import Indices
from streamrep.ledger.base_agent import BaseAgent
from streamrep.ledger.ledger import Ledger
from streamrep.recommender.catalogue.filters import Filter
from streamrep.recommender.catalogue.named_values import Values
from streamrep.storage.schema import Shared

if TYPE_CHECKING:
    from streamrep.core.results import Explanation, Scored
    from streamrep.recommender.model.history import Progress
    from streamrep.tables import History

NEEDS_CATALOGUE = "{} the default policy, and this recommender was given another, or was saved with one"


STRATEGIES = "personal", "similar", "trending", "bestsellers", "again", "new"


class Boost(TypedDict):
    where: Filter
    by: float


@dataclass(slots=True)
class Request:
    """The checked arguments of `recommend`, with those of its placement."""

    user: str | None
    k: int = 1
    eligible: list[Id] | None = None
    exclude: Sequence[Id] = ()
    skip_seen: bool = False
    context: Values | None = None
    where: Filter | None = None
    limit_per: dict[str, int] | None = None
    recent_items: Sequence[Id] = ()
    placement: str | None = None
    strategy: str = "personal"
    skip_liked: bool = False
    page: str | None = None
    boost: list[Boost] | None = None
    pin: dict[str, int] | None = None
    #: The arm of a service's experiment, which is kept with the slate.
    arm: str | None = None


class Feedback(NamedTuple):
    """The checked arguments of `feedback`. `reward` is the number, or the worth of the `kind`."""

    user: str | None
    item: str
    reward: float
    kind: str | None = None
    context: Values | None = None
    position: int | None = None
    time: float | None = None


@dataclass(slots=True, eq=False)
class RecommenderState(ABC):
    """All that a recommender stores. Its methods take checked ids, under the lock of `agent`.

    `agent` is always the one that keeps `ledger`. A user, and an item that is a `str`, is an id as text.
    """

    ledger: Annotated[Ledger, Shared("agent")]

    @abstractmethod
    def new_agent(self) -> BaseAgent:
        """An agent that keeps the ledger, with its present settings."""

    @property
    def kinds(self) -> dict[str, float]:
        """The worth of each kind of reward."""
        return {}

    @property
    @abstractmethod
    def items(self) -> Sequence[Id]:
        """The ids on offer."""

    @property
    def count(self) -> int:
        return len(self.items)

    @property
    @abstractmethod
    def has_had_items(self) -> bool: ...

    @abstractmethod
    def offers(self, item: str) -> bool: ...

    def knows(self, item: str) -> bool:
        """Whether a history's rows of the item can be learned."""
        return self.offers(item)

    def defaults_of(self, placement: str | None) -> dict[str, Any]:
        """The arguments that `configure` has given that placement."""
        return {}

    def listing(self) -> Iterator[dict[str, Any]]:
        """For a log that only names items: what is on offer, as the JSON arguments of `add_items` calls."""
        yield from ()

    def about(self) -> dict[str, Any]:
        """What a reader of the log needs in its header, beside the agent's settings."""
        return {}

    @abstractmethod
    def add(self, items: list[Id], features: Any, expires: float | None = None) -> None:
        """Add items, or describe them anew. `features` arrives unchecked, and is None for bare ids."""

    @abstractmethod
    def retire(self, items: list[Id]) -> None: ...

    @abstractmethod
    def recommend(
        self, agent: Any, request: Request, shown: list[Recommendation] | None = None
    ) -> list[Recommendation]:
        """Serve a slate.

        A recovery gives what was `shown`, which counts even where the choice now differs.
        """

    @abstractmethod
    def observe(self, agent: Any, number: int, reward: float, kind: str | None) -> Events: ...

    @abstractmethod
    def latest_impression(self, user: str, item: str, at: float | None = None) -> int | None:
        """The decision that last showed the item to the user, by the time `at`, if it is remembered."""

    @abstractmethod
    def learn(self, agent: Any, feedback: Feedback) -> Events:
        """Learn from an item that it did not show. Raises `InputError` if that is not on offer."""

    def fit_table(self, table: "History") -> "History":
        """The table with its items under their ids here. Raises `InputError` if it cannot be learned."""
        return table

    @abstractmethod
    def learn_table(
        self, agent: Any, table: "History", kept: Indices, notes: list[str], progress: "Progress"
    ) -> None:
        """Learn those rows of a table, and add to `notes` what was assumed."""

    @abstractmethod
    def end_user(self, user: str) -> Events: ...

    @abstractmethod
    def erase(self, user: str) -> None: ...

    def export(self, user: str) -> dict[str, Any]:
        """All that is held on the user, in JSON's values. `pending` may be a generator."""
        return self.ledger.export(user)

    # Only the default model has the calls below.

    def update(self, item: str, changes: Any) -> None:
        raise InputError(NEEDS_CATALOGUE.format("update_item needs"))

    def set_user(self, name: str, changes: Values) -> None:
        raise InputError(NEEDS_CATALOGUE.format("set_user needs"))

    def merge_users(self, user: str, into: str) -> None:
        raise InputError(NEEDS_CATALOGUE.format("merge_users needs"))

    def preview(self, request: Request) -> list["Scored"]:
        raise InputError(NEEDS_CATALOGUE.format("preview needs"))

    def similar(self, item: str, k: int) -> list["Scored"]:
        raise InputError(NEEDS_CATALOGUE.format("similar needs"))

    def explain(self, request: Request, item: str) -> "Explanation":
        raise InputError(NEEDS_CATALOGUE.format("explain needs"))
