"""The catalogue policy: its settings, and how it takes rewards. docs/catalogue.md describes the model."""

from collections import deque
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from streamrep.core.errors import InputError
from streamrep.core.records import Event, Representation
from streamrep.core.space import Ellipsoid
from streamrep.core.types import Candidates, Vector
from streamrep.native.untracked import untracked
from streamrep.policies.base import Events, Learner, Policy
from streamrep.policies.catalogue import steps, switches
from streamrep.policies.catalogue.exposure import Attention, Delays
from streamrep.policies.catalogue.likes import LIKE, Likes
from streamrep.policies.catalogue.model import Model
from streamrep.policies.catalogue.prior import Prior
from streamrep.policies.catalogue.records import GAINS, LIKERS, PARTS, QUALITY, SHIFTS, WAITING
from streamrep.policies.catalogue.sharing import Sharing
from streamrep.policies.catalogue.showings import Showing
from streamrep.policies.catalogue.units import Units
from streamrep.policies.catalogue.upkeep import Upkeep
from streamrep.policies.catalogue.users import User
from streamrep.storage.schema import FINITE, Shape, Within, stored

_NOT_VECTORS = "this agent's candidates are its recommender's items; use the Recommender's own calls"


@stored("catalogue")
class Catalogue(Policy):
    """The policy of a `Recommender` that is given none.

    Attributes:
        rewards: The worth of each kind of reward.
        positions: Whether to learn how much attention each place of a slate gets.
    """

    rewards: dict[str, float] = Field(default_factory=dict)
    positions: bool = True

    def build(self, space: Ellipsoid, rng: np.random.Generator) -> "CatalogueLearner":
        attention = Attention() if self.positions else None
        learner = CatalogueLearner(space, rng, int(rng.integers(2**61)), attention)
        learner.upkeep.refit(learner.model, learner.units)
        return learner


@stored("catalogue.learner")
@dataclass(eq=False)
class CatalogueLearner(Learner[User]):
    action_type: ClassVar[Any] = Showing

    #: Fixes the random parts of the next slate's scores.
    draw: Annotated[int, Within(0, 2**62)]
    attention: Attention | None
    model: Model = field(default_factory=Model)
    likes: Likes = field(default_factory=Likes)
    units: Units = field(default_factory=Units)
    delays: Delays = field(default_factory=Delays)
    upkeep: Upkeep = field(default_factory=Upkeep)
    #: What a showing earns if nothing is heard of it: the agent's `default_reward`.
    silence: float | None = None
    #: Whether any showing has earned more or less than that. Until then, silence may only mean that nobody
    #: reports rewards yet, so it does not undo what a history has taught.
    heard: bool = False
    #: On a shard, what it keeps of the others.
    sharing: Sharing | None = None
    #: How many changes in everyone's tastes there have been.
    alarms: int = 0
    #: The least and the greatest reward of the items that users found themselves.
    found: tuple[float, float] | None = None
    #: Where items are rows of a matrix, the factor by which each column became a feature.
    factors: Annotated[Vector | None, Shape("dim"), FINITE] = None

    def expect(self, silence: float | None, worths: list[float]) -> None:
        """Before any reward, take the units from the settings, so that a rare purchase is no outlier."""
        self.silence, self.units.anchor = silence, silence or 0.0
        low, high = sum(worth for worth in worths if worth < 0), sum(worth for worth in worths if worth > 0)
        if high > low:
            self.units.unit = high - low
            for value in low, low, high, high:
                self.units.widen(value / (high - low))
            self.upkeep.refit(self.model, self.units)

    def open(self) -> User:
        return untracked(User())

    def aim(self, state: User) -> Vector:
        raise InputError(_NOT_VECTORS)

    def score(self, state: User, candidates: Candidates) -> Vector:
        raise InputError(_NOT_VECTORS)

    def queues(self) -> dict[str, deque[User]]:
        return {"revisits": self.upkeep.revisits}

    def learn(self, state: User, action: Any, reward: float) -> Events:
        """End a showing's wait. `reward` adds to what its kinds have earned."""
        if not isinstance(action, Showing):
            raise InputError(_NOT_VECTORS)
        if reward == self.silence and not self.heard and self.model.prior.record[0]["likes"]:
            return ()
        return self.credit(state, action, reward + action.earned, 1.0, early=reward != self.silence)

    def learn_late(self, state: User, action: Any, reward: float) -> Events:
        return self.learn(state, action, reward)

    def learn_before_switch(self, state: User, action: Any, reward: float) -> Events:
        """A switch only fades what a user did before, so such a reward still counts."""
        return self.learn(state, action, reward)

    def learn_found(self, user: User, showing: Showing, reward: float, is_kind: bool) -> Events:
        """Learn of an item that the user found, which they chose and so like, unless its reward is low.

        Where only the good ones are reported, as orders are, the reward itself says nothing more.
        """
        low, high = self.found or (reward, reward)
        low, high = min(low, reward), max(high, reward)
        self.found = self.found if is_kind else (low, high)
        if reward > (self.silence or 0.0) and (is_kind or low == high):
            self.like(user, showing.row)
            self.tend()
            return ()
        events = self.credit(user, showing, reward, 1.0)
        if not self.two_valued():
            self.like(user, showing.row, float(self.like_weights(np.array(self._base() + showing.credited))))
        return events

    def credit(
        self, user: User, showing: Showing, reward: float | None, waited: float, early: bool = False
    ) -> Events:
        """A showing has had that share of its wait, and has earned `reward` in all; None if nothing new."""
        model, units, row = self.model, self.units, showing.row
        if showing.generation != model.generations[row]:
            return ()
        events: Events = ()
        if reward is not None:
            self.heard = self.heard or reward != self.silence
            if units.are_wrong():
                self._restart(reward)
            span, (value, far) = units.span(), units.admit(reward)
            if far:
                evidence = {"reward": reward, "counted": units.outward(value)}
                events = (Event("outlier_reward", "a reward lies far outside those so far", evidence),)
            varied = model.prior.record[0]["varied"]
            if (span != units.span() or (not varied and units.low < units.high)) and (
                far or not varied or units.count < 100 or units.next_low >= units.next_high
            ):
                self.upkeep.refit(model, units)
        base, first = self._base(), showing.parts is None
        credited = showing.credited if reward is None else value - base
        if showing.parts is None:
            record, showing.parts = model.prior.record[0], np.empty(PARTS)
            if record["traffic"] - record["test"][WAITING] >= switches.SETTLED:
                showing.alarms = self.alarms
            showing.attention = self.attention.of(showing.place) if self.attention and showing.place else 1.0
        posterior, test = user.begin(row, model.generations)
        showing.predicted, switch, liked = steps.credit_showing(
            *model.views, model.prior.weights, user.entries, posterior, test, user.key,
            row, showing.context, showing.parts, showing.place is not None or self.two_valued(), first,
            showing.predicted, showing.attention, base, showing.waited, waited, showing.credited, credited,
            early, showing.alarms == self.alarms,
        )  # fmt: skip
        showing.waited, showing.credited = waited, credited
        if liked and user.key:
            self.likes.add(np.array([(user.key, row, 1.0)], LIKE))
        if waited == 1 and self.attention and showing.place is not None:
            self.attention.add(
                row | showing.generation << 32, showing.place, credited, self._lift(showing, base)
            )
        if reward is not None:
            self.upkeep.count(user)
            self.tend()
        return events + self._switched(user, switch) if switch else events

    def like(self, user: User, row: int, weight: float = 1.0, news: float = 1.0) -> None:
        """The user chose the item. That counts at once for its popularity and for their own scores."""
        model, record = self.model, self.model.prior.record[0]
        user.meet(np.array([row]), model.generations)
        entries = user.entries
        entry, before = entries[-1], float(entries[-1]["like"])
        # A repeat adds less and less, and the latest likes stand out of however long a history.
        entry["like"] = (before**2.5 + weight**2.5) ** 0.4 * bool(weight)
        entry["boost"] = max(1.0, np.count_nonzero(entries["like"]) / 20)
        if weight and not (entry["logged"] and before):
            model.summary[LIKERS, row] += weight
            record["likes"] += weight
            record["likers"] += not user.liker
            if user.key and not entry["logged"]:
                self.likes.add(np.array([(user.key, row, weight)], LIKE), news)
            user.liker = entry["logged"] = True

    def like_weights(self, values: Vector) -> Vector:
        """How much of a like it is to have chosen an item and then given it each of those rewards."""
        record = self.model.prior.record[0]
        return np.where(values >= record["mean"], 1.0, 0.3 * (values > record["low"]))

    def two_valued(self) -> bool:
        """Whether rewards are clicks. A no-click is never reported for an item that the user found."""
        count, total, squares = self.model.prior.record[0]["moments"].tolist()
        low, high = self.units.span()
        return bool(squares - (low + high) * total + count * low * high > -1e-3 * count * (high - low) ** 2)

    def redraw(self) -> None:
        """Go on to the next slate's random numbers, by Knuth's linear congruential generator."""
        self.draw = (self.draw * 6_364_136_223_846_793_005 + 1_442_695_040_888_963_407) % 2**62

    def tend(self) -> None:
        """Do a call's share of the upkeep."""
        upkeep, model = self.upkeep, self.model
        if upkeep.rewards >= upkeep.due:
            upkeep.refit(model, self.units)
        elif self.likes.due and (found := self.likes.step()):
            model.adopt(*found)
        upkeep.tend(model)

    def erase(self, state: User) -> None:
        """Take out what the user has taught the items."""
        model, entries = self.model, state.entries
        if state.queued:
            self.upkeep.revisits.remove(state)
        entries = entries[entries["generation"] == model.generations[entries["item"]]]
        rows, likers = entries["item"], model.summary[LIKERS]
        likers[rows] = np.maximum(likers[rows] - np.minimum(entries["like"], 1), 0)
        state.entries["exposure"] = state.entries["total"] = 0
        model.teach(state)
        model.solve(rows.astype(np.int64))

    def repair(self) -> None:
        self.model.moved()
        self.likes.restart()

    def representation(self) -> Representation:
        """Its rows are the items in the order of their rows, or the columns of a matrix of features."""
        model, unit = self.model, self.units.unit or 1.0
        if self.factors is not None:
            columns = model.prior.weights[: self.space.dim] * self.factors[:, None]
            basis, mean = columns[:, 1:] @ model.prior.axes, unit * columns[:, 0]
        else:
            rows = model.rows[: model.count]
            basis = model.directions(np.arange(model.count))
            mean = self.units.anchor + unit * (model.prior.record[0]["level"] + rows[:, 0])
        missing = max(self.space.dim - len(mean), 0)
        return Representation(
            np.linalg.qr(np.pad(basis, ((0, missing), (0, 0))))[0], np.pad(mean, (0, missing))
        )

    def representation_rank(self) -> int:
        if self.factors is not None:
            return min(self.model.prior.axes.shape[1], self.space.dim)
        return self.model.rank

    def noise(self) -> float | None:
        noise = float(self.model.prior.record[0]["noise"]) ** 0.5 * self.units.unit
        return noise if self.upkeep.rewards and noise else None

    def _lift(self, showing: Showing, base: float) -> float:
        """A showing's predicted reward over its item's usual one. Neither is trusted to be near nothing."""
        assert showing.parts is not None
        record = self.model.prior.record[0]
        least = max(float(record["mean"]) - base, 1e-9) / 2
        usual = float(record["level"] + record["scale"] * showing.parts[QUALITY])
        return max(showing.predicted - base, least) / max(usual - base, least)

    def _base(self) -> float:
        """What an ignored showing earns, in the model's units."""
        units = self.units
        return (
            units.span()[0] if self.silence is None else (self.silence - units.anchor) / (units.unit or 1.0)
        )

    def _restart(self, reward: float) -> None:
        """The rewards have another scale than the model's, so what was learned in the old one is dropped."""
        model, old = self.model, self.model.prior.record[0]
        self.units = Units(reward)
        model.fade(1e-12)
        model.prior = Prior(weights=np.zeros_like(model.prior.weights))
        for name in "established", "likers", "likes", "rows":
            model.prior.record[name] = old[name]
        model.moved()
        self.upkeep.rewards = 0
        self.upkeep.refit(model, self.units)
        self.upkeep.stale = 0
        model.solve(np.arange(model.count))

    def _switched(self, user: User, switch: int) -> Events:
        if switch == switches.USER_SWITCH:
            return (Event("task_switch", "the user's rewards fell below their predictions"),)
        model, record = self.model, self.model.prior.record[0]
        evidence = {"log_ratio": float(record["test"][:SHIFTS].max()), "users": int(record["witnesses"])}
        self.alarms += 1
        waiting = record["test"][WAITING] / max(record["traffic"], 1.0)
        model.fade(min(max(switches.KEPT, waiting), 1.0))
        self.likes.fade(switches.KEPT**0.5)
        for name in "gram", "moment", "traffic":
            record[name] *= switches.KEPT
        record["test"][:SHIFTS], record["witnesses"], record["established"] = 0, 0, 0
        # What was known of the items' chances has failed, and must earn its gain again.
        record["gains"] = np.minimum(record["gains"], GAINS[:, 0])
        model.items["established"] = False
        self.upkeep.rewards = int(self.upkeep.rewards * switches.KEPT)
        self.upkeep.refit(model, self.units)
        return (Event("representation_switch", "many users' rewards fell below their predictions", evidence),)
