"""Requests as Python methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, cast

from numpy.typing import ArrayLike

from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.core.records import Decision, Event
from streamrep.core.types import TaskId
from streamrep.recommender import Recommendation
from streamrep.recommender.requests import UNSET, with_slate_signature
from streamrep.serving.commands import REQUESTS, Request, agent, recommender, upkeep
from streamrep.serving.commands import items as item_calls

Key: TypeAlias = str | int | None
Events: TypeAlias = tuple[Event, ...]


class Calls(ABC):
    """Every public request is a method, named by its `type`, whose arguments are its fields.

    Those below are written out for the sake of their types, or since their names differ. `more` takes any
    further field of the request.
    """

    @abstractmethod
    def run(self, request: Request) -> Any:
        """Check a request, apply it and return its result."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        kind = REQUESTS.get(name)
        if kind is None or not kind.public:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return lambda *values, **named: self.run(kind.of(*values, **named))

    def choose(self, candidates: Any = None, task: TaskId = None, *, key: Key = None) -> Decision:
        return cast(Decision, self.run(agent.Choose.of(candidates, task, key=key)))

    def choose_slate(
        self, candidates: Any, size: int, task: TaskId = None, *, key: Key = None
    ) -> list[Decision]:
        if size is None:
            raise InputError("size must be a positive integer, not None")
        return cast(list[Decision], self.run(agent.Choose.of(candidates, task, size, key=key)))

    def choose_many(self, candidates: Any, tasks: Iterable[TaskId], *, key: Key = None) -> list[Decision]:
        return cast(list[Decision], self.run(agent.ChooseMany.of(candidates, tasks, key=key)))

    def observe(
        self, decision_id: int, reward: float | str, amount: float | None = None, *, key: Key = None
    ) -> Events:
        more = {} if amount is None else {"amount": amount}
        return cast(Events, self.run(agent.Reward.of(decision_id, reward, key=key, **more)))

    def observe_many(self, decision_ids: Iterable[int], rewards: ArrayLike, *, key: Key = None) -> Events:
        return cast(Events, self.run(agent.RewardMany.of(decision_ids, rewards, key=key)))

    def learn(self, action: Any, reward: float, task: TaskId = None, *, key: Key = None) -> Events:
        return cast(Events, self.run(agent.Learn.of(action, reward, task, key=key)))

    def end_task(self, task: TaskId = None, *, key: Key = None) -> Events:
        return cast(Events, self.run(agent.EndTask.of(task, key=key)))

    def end_user(self, user: Id, *, key: Key = None) -> Events:
        return self.end_task(user, key=key)

    def advance(self) -> Events:
        """Apply the timeouts now, as every call does, and return the events not yet handed over."""
        return cast(Events, self.run(upkeep.Advance.of(read=True)))

    @with_slate_signature
    def recommend(
        self, user: Id | None, k: int = UNSET, *, key: Key = None, **rules: Any
    ) -> list[Recommendation]:
        given = rules if k is UNSET else rules | {"k": k}
        return cast(list[Recommendation], self.run(recommender.Recommend.of(user, key=key, **given)))

    def feedback(
        self, user: Id | None, item: Id, reward: float | str, *, key: Key = None, **more: Any
    ) -> Events:
        return cast(Events, self.run(recommender.Feedback.of(user, item, reward, key=key, **more)))

    def add_items(self, items: Any, features: Any = None, *, key: Key = None, **more: Any) -> None:
        self.run(item_calls.AddItems.of(items, features, key=key, **more))

    def retire_items(self, items: Iterable[Id], *, key: Key = None) -> None:
        self.run(item_calls.RetireItems.of(items, key=key))
