"""What a recommender asks of its state. How items become an agent's candidates is left to a subclass."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from streamrep.agent import Agent
from streamrep.core.ids import Id
from streamrep.core.records import Event
from streamrep.core.types import TaskId
from streamrep.ledger.ledger import Ledger
from streamrep.ledger.tasks import Task
from streamrep.recommender.attributes import Filter
from streamrep.recommender.values import Values
from streamrep.storage.schema import Scope, Shared


@dataclass(frozen=True, slots=True, init=False)
class Recommendation:
    """One place of a slate.

    Attributes:
        id: The decision's id, for `observe`.
        item: The item's id, as it was added.
        propensity: Its probability among the items that the earlier places left.
        score: Its expected reward plus its worth as exploration. None under a policy that you chose.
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


@dataclass(slots=True)
class Request:
    """The checked arguments of `recommend`. With `bestsellers`, the most liked items come first."""

    user: str | None
    k: int = 1
    eligible: list[Id] | None = None
    exclude: Sequence[Id] = ()
    skip_seen: bool = False
    context: Values | None = None
    where: Filter | None = None
    limit_per: dict[str, int] | None = None
    bestsellers: bool = False


@dataclass(slots=True, eq=False)
class RecommenderState(ABC):
    """All that a recommender stores. Its methods take checked ids, under the lock of `agent`.

    `agent` is always the one that keeps `ledger`. A user, and an item that is a `str`, is an id as text.
    """

    ledger: Annotated[Ledger, Shared("agent")]
    #: By user, the evicted tasks that had showings pending. It is made from the ledger when first needed.
    _left: OrderedDict[TaskId, list[Task]] | None = field(
        default=None, init=False, repr=False, metadata={"transient": True}
    )

    def __post_init__(self) -> None:
        self._left = None
        self.ledger.on_close.append(self._part_with)

    def after_loading(self, scope: Scope) -> None:
        self.__post_init__()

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

    def listing(self) -> Iterator[dict[str, Any]]:
        """For a log that only names items: what is on offer, as the JSON arguments of `add_items` calls."""
        yield from ()

    def about(self) -> dict[str, Any]:
        """What a reader of the log needs in its header, beside the agent's settings."""
        return {}

    @abstractmethod
    def add(self, items: list[Id], features: Any) -> None:
        """Add items, or describe them anew. `features` arrives unchecked, and is None for bare ids."""

    @abstractmethod
    def retire(self, items: list[Id]) -> None: ...

    @abstractmethod
    def recommend(self, agent: Agent, request: Request) -> list[Recommendation]: ...

    @abstractmethod
    def amend(self, user: str | None, made: list[Recommendation], shown: list[Recommendation]) -> None:
        """Put `shown` in the place of `made`, the slate just issued.

        A recovery recommends again, and a newer release may choose differently. The user saw `shown`.
        """

    @abstractmethod
    def showing(self, user: str, item: str) -> int | None:
        """The decision that last showed the item to the user, if it is remembered."""

    @abstractmethod
    def learn(self, agent: Agent, user: str, item: str, reward: float) -> tuple[Event, ...]:
        """Learn from an item that the user found. Raises `InputError` if it is not on offer."""

    def export(self, user: str) -> dict[str, Any]:
        """All that is held on the user, in JSON's values."""
        return self.ledger.export(user)

    def erase(self, user: str) -> None:
        self.end_user(user)
        self.ledger.erase(user)

    def end_user(self, user: str) -> None:
        """Forget which showings the user had, so that feedback finds none. Their task is ended apart."""
        for task in self.tasks_of(user):
            self.keep_showings(task, waiting=False)
        self._departed().pop(user, None)

    def tasks_of(self, user: str) -> list[Task]:
        """The user's open task, and then those that were evicted with showings pending, latest first."""
        task = self.ledger.find(user)
        return [*([task] if task else ()), *reversed(self._departed().get(user, ()))]

    @abstractmethod
    def keep_showings(self, task: Task, waiting: bool = True) -> bool:
        """Of a closing task's showings, keep the waiting ones, or none. Returns whether any are kept."""

    def _departed(self) -> OrderedDict[TaskId, list[Task]]:
        if self._left is None:
            self._left = OrderedDict()
            for task in dict.fromkeys(entry[0] for entry in self.ledger.awaited().values()):
                if task.closed and task.name is not None and self.keep_showings(task):
                    self._left.setdefault(task.name, []).append(task)
        return self._left

    def _part_with(self, task: Task) -> None:
        left = self._departed()
        if self.keep_showings(task):
            left[task.name] = [*filter(self.keep_showings, left.pop(task.name, ())), task]
        while left and not any(map(self.keep_showings, next(iter(left.values())))):
            left.popitem(last=False)
