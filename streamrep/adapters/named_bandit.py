"""A bandit for libraries that pass a context and actions as ids, sequences or dicts of named features."""

import numbers
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from streamrep.adapters.feature_encoder import FeatureEncoder, crossed
from streamrep.agent import Agent
from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.records import Decision
from streamrep.core.types import SparseRows, TaskId
from streamrep.ledger.base_agent import BaseAgent
from streamrep.recommender import Recommender
from streamrep.recommender.model.response import ridge

Features = dict[Hashable, float]

_LEAST_ROOM = 64
#: A wider context would share the slots of the recommender's ridge regressions.
_MOST_TERMS = 127


class NamedBandit:
    """The first call decides the model.

    Arms with a context and no user go to a recommender, which also learns effects that are not linear.
    Features of actions, and each user's own weights, need the crossing. So does a chosen `policy` or `dim`.
    """

    def __init__(self, dim: int | None, user: Hashable | None, **settings: Any) -> None:
        self._model: _Crossing | _Arms = _Crossing(dim, user, **settings)
        self._settings = settings if dim is None and user is None and settings["policy"] is None else None

    @property
    def agent(self) -> BaseAgent:
        return self._model.agent

    def choose(self, context: Any, actions: Sequence[Any]) -> tuple[int, float]:
        """The chosen action's place and propensity."""
        return self._model_for(context, actions).choose(context, actions)

    def probability(self, context: Any, actions: Sequence[Any], action: Any) -> float:
        return self._model_for(context, actions).probability(context, actions, action)

    def learn(self, context: Any, action: Any, reward: float) -> None:
        """These libraries have no decision ids: a reward is the last decision's if the action is."""
        self._model_for(context, [action]).learn(context, action, inputs.as_number(reward, "reward"))

    def _model_for(self, context: Any, actions: Sequence[Any]) -> "_Crossing | _Arms":
        if actions is None or not len(actions):
            raise InputError("actions: there must be at least one to choose from")
        if self._settings is not None:
            size = len(_features(_entries(context), "context"))
            if 0 < size <= _MOST_TERMS and len(actions) <= ridge.MAX_ITEMS and all(map(_is_arm, actions)):
                self._model = _Arms(**self._settings)
            self._settings = None
        return self._model


class _Arms:
    def __init__(self, **settings: Any) -> None:
        self._shop, self._floor = Recommender(max_pending=1, **settings), settings["min_exploration"]
        self._known: set[str] = set()
        self._last: tuple[int, str, Any] | None = None

    @property
    def agent(self) -> BaseAgent:
        return self._shop.agent

    def choose(self, context: Any, actions: Sequence[Any]) -> tuple[int, float]:
        values, arms = _values(context), self._offer(actions)
        (place,) = self._shop.recommend(None, eligible=arms, context=values)
        self._last = place.id, str(place.item), values
        return arms.index(str(place.item)), place.propensity

    def probability(self, context: Any, actions: Sequence[Any], action: Any) -> float:
        values, arms, arm = _values(context), self._offer(actions), _arm(action)
        (best,) = self._shop.preview(None, eligible=arms, context=values)
        return float(self._floor * (arm in arms) / len(set(arms)) + (1 - self._floor) * (best.item == arm))

    def learn(self, context: Any, action: Any, reward: float) -> None:
        values, (arm,) = _values(context), self._offer([action])
        if self._last and self._last[1:] == (arm, values):
            self._shop.observe(self._last[0], reward)
            self._last = None
        else:
            self._shop.feedback(None, arm, reward, context=values, position=0)

    def _offer(self, actions: Sequence[Any]) -> list[str]:
        arms = list(map(_arm, actions))
        if new := [arm for arm in dict.fromkeys(arms) if arm not in self._known]:
            self._shop.add_items(new)
            self._known.update(new)
        return arms


class _Crossing:
    """The bare agent, on each action's features crossed with the context's."""

    def __init__(self, dim: int | None, user: Hashable | None, **settings: Any) -> None:
        self._sized, self._user = dim is not None, user
        self._settings: dict[str, Any] = settings | {"max_pending": 1}
        self.agent = Agent(_LEAST_ROOM if dim is None else dim, **self._settings)
        self._encoder = FeatureEncoder(self.agent.dim, hashes=True)
        self._last: tuple[Decision, Features] | None = None

    def choose(self, context: Any, actions: Sequence[Any]) -> tuple[int, float]:
        task, rows = self._cross(context, actions)
        matrix = self._matrix(rows)
        decision = self.agent.choose(matrix, task)
        assert decision.index is not None
        self._last = decision, rows[decision.index]
        return decision.index, decision.propensity

    def probability(self, context: Any, actions: Sequence[Any], action: Any) -> float:
        (task, rows), (_, (row,)) = self._cross(context, actions), self._cross(context, [action])
        matrix = self._matrix(rows)
        return float(self.agent.probabilities(matrix, task)[[other == row for other in rows]].sum())

    def learn(self, context: Any, action: Any, reward: float) -> None:
        task, (row,) = self._cross(context, [action])
        if self._last and (self._last[0].task, self._last[1]) == (task, row):
            self.agent.observe(self._last[0].id, reward)
            self._last = None
        else:
            matrix = self._matrix([row])
            self.agent.learn(matrix, reward, task)

    def _cross(self, context: Any, actions: Sequence[Any]) -> tuple[TaskId, list[Features]]:
        entries = _entries(context)
        if self._user is not None and self._user not in entries:
            raise InputError(f"context has no {self._user!r}, which should name the user")
        task = None if self._user is None else inputs.as_task(entries.pop(self._user))
        shared = _features(entries, "context")
        rows: list[Features] = []
        for action in actions:
            # A lone value names an arm. It is not a quantity, even if it is a number.
            own = (
                _features(_entries(action), "action") if _is_group(action) else {("arm", _label(action)): 1.0}
            )
            rows.append(dict(crossed(shared, own)))
        return task, rows

    def _matrix(self, rows: list[Features]) -> SparseRows:
        """The rows by column. The first call sizes the agent, if `dim` was not given."""
        if not self._sized:
            dim = min(max(2 * len(set().union(*rows)), _LEAST_ROOM), inputs.MAX_DIM)
            self.agent, self._sized = Agent(dim, **self._settings), True
            self._encoder = FeatureEncoder(dim, hashes=True)
        return self._encoder.encode(row.items() for row in rows)


def _is_group(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _is_arm(action: Any) -> bool:
    """A lone value, or the one-hot tuple that coba makes of one."""
    if not _is_group(action):
        return True
    return isinstance(action, tuple) and action.count(1) == 1 and action.count(0) == len(action) - 1


def _arm(action: Any) -> str:
    return ascii(list(_features(_entries(action), "action").items()) if _is_group(action) else _label(action))


def _values(context: Any) -> dict[str, Any]:
    """Strings stay categories. A group's entries each get a name."""
    values: dict[str, Any] = {}
    for name, value in _entries(context).items():
        if _is_group(value):
            values |= {f"{name}.{part}": each for part, each in _values(value).items()}
        elif value is not None:
            is_label = isinstance(value, str)
            values[str(name)] = value if is_label else inputs.as_number(value, f"context feature {name!r}")
    return values


def _label(value: Any) -> Hashable:
    """One name for an arm, whether it comes as 1, 1.0 or a NumPy integer."""
    whole = isinstance(value, numbers.Real) and float(value).is_integer()
    return int(value) if whole else str(value)


def _entries(value: Any) -> dict[Hashable, Any]:
    if hasattr(value, "items"):
        return dict(value.items())
    return dict(enumerate(value if _is_group(value) else [value]))


def _features(entries: dict[Hashable, Any], what: str) -> Features:
    """A string is a category, None is absent, a group adds its own entries, and the rest are numbers."""
    features: Features = {}
    for name, value in entries.items():
        if isinstance(value, str):
            features[name, str(value)] = 1.0
        elif _is_group(value):
            features |= {(name, part): x for part, x in _features(_entries(value), what).items()}
        elif value is not None:
            features[name,] = inputs.as_number(value, f"{what} feature {name!r}")
    return features
