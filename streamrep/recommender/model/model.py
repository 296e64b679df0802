"""The whole model: the items' rows, the choice model and the response model, and ranking by both."""

import dataclasses
import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streamrep.core.records import Events, Representation
from streamrep.core.types import Indices, Matrix, Vector
from streamrep.ledger.task_model import TaskModel
from streamrep.native.growable import lengthened, room_for
from streamrep.native.untracked import untracked
from streamrep.recommender.model.arrays import Mask, Records, Rows, zeros
from streamrep.recommender.model.choice_model import FEW, ChoiceModel
from streamrep.recommender.model.choices import CHOICE, LONG_AGO, NO_CHOICES, NO_SEGMENTS, UNTIMED, joined
from streamrep.recommender.model.clock import Clock
from streamrep.recommender.model.item_features import ItemFeatures
from streamrep.recommender.model.probes import Probes
from streamrep.recommender.model.query import CANDIDATES, NO_ROWS
from streamrep.recommender.model.response import responses
from streamrep.recommender.model.response.crosses import NO_CONTEXT
from streamrep.recommender.model.response.impressions import ANONYMOUS, KNOWN
from streamrep.recommender.model.response.quality import QUALITY
from streamrep.recommender.model.response.response_model import ResponseModel
from streamrep.recommender.model.response.units import Units
from streamrep.recommender.model.settings import ModelSettings
from streamrep.recommender.model.signals import Signal
from streamrep.recommender.model.switches import Switches
from streamrep.recommender.model.user import User
from streamrep.storage.schema import FINITE, Scope, Shape, Shared, Within, stored

#: A filter that lets at most this many items through has them all ranked.
_FILTERED = 2_500
#: The response model proposes this many candidates, or more if the signals have proposed fewer than that.
_PROPOSED, _FEWEST = 16, 128
#: No signal proposes by context, so a request that has one also gets a sample of rows, at these distances.
_SAMPLED = np.arange(24) ** 2 * 7_919
#: What a switch keeps of the evidence before it: of rewards, and of choices.
KEPT_REWARDS, KEPT_CHOICES = 0.05, 0.2


class Ask(NamedTuple):
    """One request, in the model's terms.

    Attributes:
        now: The time on the agent's clock.
        recent: Rows that count as the user's latest choices, oldest first.
        skip_seen: Whether to bar what the user has chosen or seen.
        skip_liked: Whether to bar what they have chosen.
        placement: The number of the placement whose level applies.
    """

    user: User
    now: float
    context: Records = NO_CONTEXT
    recent: Rows = NO_ROWS
    barred: Rows = NO_ROWS
    skip_seen: bool = False
    skip_liked: bool = False
    placement: int | None = None


@stored("recommender.model")
@dataclass(slots=True, eq=False)
class Model(TaskModel[User]):
    """Each item has a row. `count` rows have been given out, and the arrays have room for more."""

    settings: Annotated[ModelSettings, Shared("policy")]
    rng: np.random.Generator
    features: Annotated[ItemFeatures, Shared("item features")] = field(default_factory=ItemFeatures)
    count: Annotated[int, Within(0, "items")] = 0
    #: Which rows are on offer, and how many.
    offered: Annotated[Mask, Shape("items")] = zeros(0, dtype=np.bool_)
    on_offer: Annotated[int, Within(0, "items")] = 0
    #: How many times rows have been given up, and that count as each row last was.
    recycled: Annotated[int, Within(0)] = 0
    recycled_at: Annotated[Rows, Shape("items")] = zeros(0, dtype=np.int32)
    choice: ChoiceModel = field(default_factory=ChoiceModel)
    response: ResponseModel = field(default_factory=ResponseModel)
    units: Units = field(default_factory=Units)
    clock: Clock = field(default_factory=Clock)
    switch_test: Switches = field(default_factory=Switches)
    switches: Annotated[int, Within(0)] = 0
    probes: Probes = field(default_factory=Probes)
    #: Fixes the random parts of the next slate.
    draw: Annotated[int, Within(0, 2**62)] = 0
    #: Where items are rows of a matrix, the factor by which each of its columns became a feature.
    column_scales: Annotated[Vector | None, Shape(None), FINITE] = None

    @classmethod
    def of(cls, settings: ModelSettings, seed: int | None, signals: list[Signal]) -> "Model":
        rng = np.random.default_rng(seed)
        model = cls(settings, rng, draw=int(rng.integers(2**61)))
        model.attach(signals)
        return model

    def after_loading(self, scope: Scope) -> None:
        self.attach([])

    def attach(self, signals: list[Signal]) -> None:
        settings = self.settings
        self.choice.attach(self.features, settings.without, signals)
        self.response.attach(
            self.choice, self.features, frozenset(settings.without + ["positions"] * (not settings.positions))
        )

    def has(self, part: str) -> bool:
        return part not in self.response.without

    def append(self, count: int) -> Indices:
        """Rows for that many more items. They must be solved before they are offered."""
        rows, self.count = np.arange(self.count, self.count + count), self.count + count
        if (room := room_for(self.count, len(self.offered))) > len(self.offered):
            self.reserve(room)
        return rows

    def reserve(self, room: int) -> None:
        self.features.reserve(room)
        self.offered, self.recycled_at = lengthened(self.offered, room), lengthened(self.recycled_at, room)
        for signal in self.choice.signals:
            signal.reserve(room)
        self.response.reserve(room)
        self.attach([])

    def recycle(self, rows: Indices) -> None:
        """Give up rows, so that they can pass to other items. Users drop them when they are next used."""
        self.recycled = self.recycled_at[rows] = self.recycled + 1
        self.features.spans[rows] = 0
        self.choice.clear(rows)
        self.response.clear(rows)

    def describe(self, rows: Indices, x: csr_array, names: Indices, anew: bool) -> None:
        """Give items their features. With `anew`, the columns have changed their meanings."""
        self.response.versions.keep(rows, self.features, anew)
        self.features.put(rows, x, names, anew)
        for signal in self.choice.signals:
            signal.describe(rows, self.features, anew)
        self.response.describe(anew)
        for _ in range(3 * (anew and self.response.rewards > 0)):
            self.response.refit()

    def open(self) -> User:
        return untracked(User(recycled=self.recycled, switches=self.switches))

    def close(self, state: User) -> Events:
        """Their responses stay, since those may wait for another visit of the factor model."""
        state.earlier_ids = None
        state.choices, state.seen, state.attributes, state.segments = NO_CHOICES, NO_ROWS, None, NO_SEGMENTS
        return ()

    def current(self, user: User) -> User:
        """The user, or a copy without the rows that have been given up since they were last used."""
        if user.recycled == self.recycled:
            return user
        kept = [
            self.recycled_at[rows] <= user.recycled
            for rows in (user.choices["item"], user.seen, user.responses["item"])
        ]
        own = user.choices[kept[0]], user.seen[kept[1]], user.responses[kept[2]]
        return dataclasses.replace(
            user, recycled=self.recycled, choices=own[0], seen=own[1], responses=own[2]
        )

    def refresh(self, user: User) -> None:
        """Bring a user up to date before they are changed. A switch fades what they did before it."""
        if user.recycled != self.recycled:
            fresh = self.current(user)
            user.recycled, user.choices, user.seen, user.responses = (
                fresh.recycled,
                fresh.choices,
                fresh.seen,
                fresh.responses,
            )
        if passed := self.switches - user.switches:
            user.switches, user.sums = self.switches, None
            user.fade_choices(KEPT_CHOICES ** min(passed, 8))
            user.choices["weight"] *= KEPT_CHOICES ** min(passed, 8)
            responses.scale(user.responses, KEPT_REWARDS ** min(passed, 8))

    def begin(self, ask: Ask, allowed: Mask) -> User:
        """Start the query, whose marks then say what is barred. Returns the user as they now are."""
        user, now = self.current(ask.user), self.clock.now(ask.now)
        choices = user.choices
        if not ask.now and len(choices) and (last := choices["time"].item(-1)) > UNTIMED:
            # With no clock, nothing says that a user of long ago has come back today.
            now = min(now, last + LONG_AGO)
        if len(ask.recent):
            recent = np.zeros(len(ask.recent), CHOICE)
            recent["item"], recent["time"], recent["worth"] = ask.recent, now, 1
            choices = joined(choices, recent)
        barred = ask.barred
        if ask.skip_seen:
            barred = np.concatenate([barred, user.seen]) if len(barred) else user.seen
        self.choice.query.begin(choices, user.segments, now, allowed, barred, ask.skip_seen or ask.skip_liked)
        return user

    def propose(
        self,
        ask: Ask,
        allowed: Mask,
        count: int,
        extra: Rows = NO_ROWS,
        favoured: Sequence[tuple[Mask, int]] = (),
    ) -> User:
        """Gather candidates for a slate of `count`, among the `allowed` rows. Returns what `begin` does.

        Args:
            extra: Rows to take first, allowed or not.
            favoured: Sets of allowed rows, each with how many of its best must be candidates.
        """
        user, choice, query = self.begin(ask, allowed), self.choice, self.choice.query
        if len(extra):
            query.propose(extra, choice.everything)
        if allowed is choice.nothing:
            query.close()
            choice.propose()
        elif self.on_offer <= FEW or (allowed is not self.offered and np.count_nonzero(allowed) <= _FILTERED):
            query.propose(np.flatnonzero(allowed))
            query.close()
            choice.propose()
        else:
            choice.propose()
            self.response.quality.candidates(
                query, max(count, _PROPOSED, _FEWEST - query.arrays.sizes.item(CANDIDATES))
            )
            if len(ask.context):
                query.propose((self.draw % self.count + _SAMPLED) % self.count)
            for query.allowed, most in favoured:
                self.response.quality.candidates(query, most)
        return user

    def rank(
        self,
        ask: Ask,
        allowed: Mask,
        count: int,
        reference: float = math.nan,
        extra: Rows = NO_ROWS,
        favoured: Sequence[tuple[Mask, int]] = (),
    ) -> None:
        """`propose` candidates and score them. Nothing that is stored changes.

        Args:
            reference: That of an earlier ranking, for scores on its scale.
        """
        user = self.propose(ask, allowed, count, extra, favoured)
        self.choice.score()
        self.response.score(user, audience_of(user), ask.context, self.draw, reference)

    def best(self, count: int) -> Records:
        """The impressions of the best candidates of the latest ranking."""
        return self.response.impressions(self.response.best(count))

    def assess(self, ask: Ask, rows: Rows) -> Records:
        """The impressions that those different rows would be, in that order, in a request with no rules."""
        self.rank(
            ask._replace(barred=NO_ROWS, skip_seen=False, skip_liked=False), self.offered, 1, extra=rows
        )
        return self.response.impressions(np.arange(len(rows), dtype=np.int32))

    def worth(self, user: User) -> float:
        """What a score of 1 is worth to this user, in the units of rewards and above their floor."""
        return (self.units.unit or 1.0) * self.response.level(user, audience_of(user))

    def is_heard(self, user: User) -> bool:
        """Anonymous slates may be a crawler's, so an experiment takes them only where they are usual."""
        return bool(user.key) or self.response.baseline.usual_audience == ANONYMOUS

    def served(self, user: User, impressions: Records) -> None:
        """Go on to the next slate's random numbers, by Knuth's linear congruential generator."""
        if self.probes.running:
            examination = self.response.placements[self.response.main].examination
            self.probes.shown(impressions, examination.of(impressions["place"]), user.key)
        self.draw = (self.draw * 6_364_136_223_846_793_005 + 1_442_695_040_888_963_407) % 2**62

    def keep_up(self) -> None:
        """Do a call's share of the refits."""
        self.choice.refit()
        if users := self.response.keep_up():
            for user in users:
                self.refresh(user)
                user.revisited = True
            self.response.revisit(users)

    def erase(self, state: User) -> None:
        """Take out what was learned from the user's responses. Their choices are erased by their key."""
        self.refresh(state)
        if state.queued:
            self.response.revisits.remove(state)
        self.response.forget(state, np.arange(len(state.responses)))

    def queues(self) -> dict[str, deque[User]]:
        return {"revisits": self.response.revisits}

    def unchanged_in_queues(self) -> Iterator[User]:
        for user in self.response.revisits:
            if not user.revisited:
                yield user
            user.revisited = False

    def scope(self) -> Scope:
        return {"learner": self, "items": len(self.offered)}

    def repair(self) -> None:
        self.features.renew_view()
        for part in *self.choice.signals, self.response.quality:
            if (rebuild := getattr(part, "after_loading", None)) is not None:
                rebuild(self.scope() | {"choice log": self.choice.log})
        self.attach([])

    def evidence(self, rows: Indices) -> Vector:
        """About how many impressions or choices stand behind each of those items."""
        counts: Vector = np.maximum(
            self.response.quality.shown[rows].sum(axis=1), self.choice.trend.sales[rows]
        )
        return counts

    @property
    def _choices_say_more(self) -> bool:
        """Choices that are all clicks have the directions of what was shown, and not of taste."""
        return (
            self.choice.found > self.choice.clicked / 2
            and self.choice.affinity.embedding.rank > self.response.factors.axes.shape[1]
        )

    def directions(self, rows: Indices) -> Matrix:
        """(rows, rank) the directions of taste, from the choices or from the rewards, whichever has more."""
        factors, embedding = self.response.factors, self.choice.affinity.embedding
        if self._choices_say_more:
            return embedding.vectors[rows, : min(embedding.rank, self.count)].astype(np.float64)
        return factors.loadings[rows, 0, 1:] @ factors.axes[:, : self.count]

    def representation(self) -> Representation:
        """Its rows are the items in the order of their rows, or the columns of a matrix of features."""
        response, worth = self.response, self.worth(User(key=1))
        if (scales := self.column_scales) is not None:
            basis = (
                response.factors.attributes.weights[: len(scales), 1:]
                * scales[:, None]
                @ response.factors.axes
            )
            mean = worth * response.quality.attributes.weights[: len(scales), 0] * scales
        else:
            basis = self.directions(np.arange(self.count))
            mean = self.units.floor + worth * response.quality.values[: self.count, 0, QUALITY].astype(
                np.float64
            )
        return Representation(np.linalg.qr(basis)[0], mean)

    def representation_rank(self) -> int:
        if self.column_scales is not None:
            return min(self.response.factors.axes.shape[1], len(self.column_scales))
        return int(self.directions(np.zeros(0, np.int64)).shape[1])

    def noise(self) -> float | None:
        noise = self.response.baseline.noise
        return noise and noise * self.units.unit


def audience_of(user: User) -> int:
    return KNOWN if user.key else ANONYMOUS
