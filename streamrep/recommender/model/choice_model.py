"""What a user would choose next. Signals propose and describe candidates, and the ranker weighs them.

It learns only from choices, by a softmax over candidates. So ignored slates, robots and the scale of rewards
cannot move it.
"""

import math
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Annotated, TypeVar

import numpy as np

from streamrep.core.types import Indices, Vector
from streamrep.recommender.model import influence
from streamrep.recommender.model.arrays import Floats, Mask, Records, Rows
from streamrep.recommender.model.choices import CHOICE, DAY, MAX_CHOICES, WINDOW, ChoiceLog, Choices, joined
from streamrep.recommender.model.item_features import ItemFeatures
from streamrep.recommender.model.query import CANDIDATES, Query
from streamrep.recommender.model.ranker import HIDDEN, Ranker
from streamrep.recommender.model.shard_outbox import Outbox
from streamrep.recommender.model.signals import BUILT_IN
from streamrep.recommender.model.signals.affinity import Affinity
from streamrep.recommender.model.signals.attributes import Attributes
from streamrep.recommender.model.signals.base import Signal
from streamrep.recommender.model.signals.trend import Trend
from streamrep.recommender.model.user import User
from streamrep.storage.schema import Shared, Within, transient

#: Among at most this many items, every one is a candidate.
FEW = 400
#: Clicks on the recommender's own slates count toward a trend as long as they are at most this many times
#: the choices that users made by themselves. Counts of nothing but such clicks would feed on themselves.
_CLICKS = 2.0
NO_OFFSETS: Floats = np.zeros(0, np.float32)
_Kind = TypeVar("_Kind", bound=Signal)


@dataclass(slots=True, eq=False)
class ChoiceModel:
    log: Annotated[ChoiceLog, Shared("choice log")] = field(default_factory=ChoiceLog)
    signals: list[Signal] = field(default_factory=list)
    ranker: Ranker = field(default_factory=Ranker)
    anonymous: influence.AnonymousInfluence = field(default_factory=influence.AnonymousInfluence)
    #: How many choices users made by themselves, and how many were clicks.
    found: Annotated[float, Within(0)] = 0.0
    clicked: Annotated[float, Within(0)] = 0.0
    #: The share of found items that were among the candidates.
    recall: Annotated[float, Within(0.01, 0.99)] = 0.5
    outbox: Outbox | None = None

    query: Query = transient()
    #: Each signal that is switched on, with its rows of `features`.
    active: list[tuple[Signal, Floats]] = transient(factory=list)
    #: Scratch space: the candidates' features and scores, and the ranker's hidden units.
    features: Floats = transient()
    scores: Floats = transient()
    hidden: Floats = transient()
    everything: Mask = transient()
    nothing: Mask = transient()
    trend: Trend = transient()
    affinity: Affinity = transient()
    attributes: Attributes = transient()
    #: The feature that marks an item which nobody has chosen, and the features of the attributes.
    _unchosen: tuple[int, slice] | None = transient()
    _fitted: list[Signal] = transient(factory=list)

    def attach(self, described: ItemFeatures, without: list[str], more: list[Signal]) -> None:
        """Get ready for that many items. A signal that the state lacks is filled from the log."""
        items, held = len(described.spans), {signal.name for signal in self.signals}
        for signal in [kind() for kind in BUILT_IN if kind.name not in held] + more:
            signal.reserve(items)
            signal.describe(np.arange(items), described, True)
            if len(rows := self.log.rows()):
                signal.update(Choices.of_many(rows), 1.0)
                signal.refit(self.log, True)
            self.signals.append(signal)
        self.trend, self.affinity, self.attributes = (
            self._the(Trend),
            self._the(Affinity),
            self._the(Attributes),
        )
        self._fitted = [signal for signal in self.signals if type(signal).refit is not Signal.refit]
        active = [signal for signal in self.signals if signal.name not in without]
        self.ranker.use(
            {f"{each.name}.{name}": weight for each in active for name, weight in each.weights.items()}
        )
        if self.trend in active and self.attributes in active:
            first = self.ranker.names.index("attributes.last")
            alike = slice(first, first + len(Attributes.weights))
            self._unchosen = self.ranker.names.index("trend.unchosen"), alike
        self.query = query = Query(items, described)
        self.features, self.hidden, self.scores = (
            query.table(len(self.ranker.names)),
            query.table(HIDDEN),
            query.table(1)[0],
        )
        ends = accumulate(len(signal.weights) for signal in active)
        self.active = [
            (s, self.features[end - len(s.weights) : end]) for s, end in zip(active, ends, strict=True)
        ]
        self.everything, self.nothing = np.ones(items, np.bool_), np.zeros(items, np.bool_)

    def _the(self, kind: type[_Kind]) -> _Kind:
        return next(signal for signal in self.signals if isinstance(signal, kind))

    def clear(self, rows: Indices) -> None:
        self.log.clear(rows, len(self.everything))
        self.anonymous.clear(rows)
        for signal in self.signals:
            signal.clear(rows)

    def fade(self, kept: float) -> None:
        self.log.fade(kept)
        for signal in self.signals:
            signal.fade(kept)

    def propose(self) -> None:
        """Have the signals add their candidates to the query."""
        query = self.query
        for signal, _ in self.active:
            signal.candidates(query)

    def describe(self) -> int:
        """Fill in the candidates' features. Returns how many candidates there are."""
        query = self.query
        for signal, out in self.active:
            signal.features(query, out)
        return query.arrays.sizes.item(CANDIDATES)

    def score(self) -> Floats:
        """Each candidate's log chance, up to a constant.

        Only its attributes speak for an item that nobody has chosen. The hidden units have hardly met such
        items, and may rank the least alike first, so there the attributes count through the linear layer
        alone.
        """
        count = self.describe()
        if self._unchosen is None or not len(self.attributes.index):
            self.ranker.score(self.features, count, self.hidden, self.scores)
        else:
            self.ranker.score_apart(self.features, count, *self._unchosen, self.hidden, self.scores)
        return self.scores

    def examine(
        self, choices: Records, segments: Rows, time: float, row: int, offered: Mask, count: int
    ) -> int:
        """Describe what a user with those choices could have picked. Returns the row's place there, or -1."""
        query = self.query
        query.begin(choices, segments, time, offered)
        if count <= FEW:
            query.propose(np.flatnonzero(offered))
            query.close()
        self.propose()
        self.describe()
        for signal, _ in self.active:
            signal.calibrate(query, row)
        return query.arrays.marks.item(row) - 1

    def learn_found(self, place: int, row: int, weight: float) -> float:
        """Learn that the user just examined found that row.

        Returns the log of its share of all choices over its chance for this user.
        """
        rows, counts, recall = self.query.rows, self.trend.evidence, self.recall
        self.recall = min(max(recall + ((place >= 0) - recall) / 200, 0.01), 0.99)
        total = self.trend.totals.item(-1) + len(counts)
        if place < 0:
            return math.log(max(1 - (counts[rows].sum() + len(rows)) / total, 1e-3) / (1 - recall))
        self.ranker.learn(self.features, len(rows), place, weight, NO_OFFSETS, self.hidden, self.scores)
        chance = 1 + self.scores.item(place) / weight
        return math.log((counts.item(row) + 1) / total / max(recall * chance, 1e-9))

    def learn_click(
        self, user: User, now: float, rows: Rows, place: int, offsets: Vector, weight: float
    ) -> None:
        """Learn a click against its own slate, which does not imitate the model that made the slate.

        `offsets` are the logs of how much more each place was expected to earn for reasons other than chance.
        """
        query = self.query
        query.begin(user.choices, user.segments, now, self.everything)
        query.propose(rows)
        query.close()
        self.propose()
        self.describe()
        for signal, _ in self.active:
            signal.calibrate(query, int(rows[place]))
        self.ranker.learn(
            self.features, len(rows), place, weight, offsets.astype(np.float32), self.hidden, self.scores
        )

    @property
    def click_share(self) -> float:
        """How much of a click the shared signals count."""
        return min(_CLICKS * max(self.found - 1, 0) / (self.clicked + 20), 1.0) ** 2

    def new(self, user: User, row: int, time: float, worth: float, clicked: bool) -> Records:
        """A choice that has not been counted yet, as an array of one."""
        trending = self.click_share if clicked else 1.0
        choice = np.array([(user.key, time, row, worth, worth, trending, 0, 0, False)], CHOICE)
        if not user.key:
            choice["weight"] *= self.anonymous.take(row, len(self.everything), time)
        elif len(own := user.choices):
            own = own[: own["time"].searchsorted(time, "right")]
            choice = joined(own[own["time"].searchsorted(time - DAY) :], choice)
            influence.weigh(choice, np.arange(-1, len(choice) - 1, dtype=np.int32), len(choice) - 1)
            choice = choice[-1:]
            choice["repeat"] = row in own["item"].tolist()
        self.found, self.clicked = self.found + (not clicked), self.clicked + clicked
        return choice

    def add(self, user: User, choice: Records) -> None:
        """Count a choice. One that comes late takes its place in the user's order."""
        at = int(user.choices["time"].searchsorted(choice["time"].item(), "right"))
        self._splice(user, at, at, choice)
        self.log.add(choice)
        self.log.trim(len(self.everything))

    def take_back(self, user: User, at: int) -> None:
        """Take out the user's choice at that place."""
        choice = user.choices[at : at + 1].copy()
        self._splice(user, at, at + 1, choice[:0])
        choice["weight"] *= -1
        self.log.add(choice)

    def insert(self, user: User, choices: Records) -> None:
        """Count choices that were made under another id, each in its place in the user's order."""
        if not len(choices):
            return
        start = int(user.choices["time"].searchsorted(choices["time"].min(), "right"))
        both = joined(user.choices[start:], choices)
        order = np.argsort(both["time"], kind="stable")
        both, added, had = (
            joined(both[order]),
            order >= len(both) - len(choices),
            set(user.choices["item"][:start].tolist()),
        )
        for n, row in enumerate(both["item"].tolist()):
            both["repeat"][n] = row in had if added[n] else both["repeat"][n]
            had.add(row)
        self._splice(user, start, len(user.choices), both)
        self.log.add(both[added])

    def take_back_all(self, user: User) -> None:
        choices = user.choices.copy()
        self._splice(user, 0, len(choices), choices[:0])
        choices["weight"] *= -1
        self.log.add(choices)

    def _splice(self, user: User, start: int, stop: int, new: Records) -> None:
        """Put `new` in the place of some of a user's choices, and count those that follow it again."""
        old, first = user.choices, max(start - WINDOW, 0)
        if start < len(old):
            self._count_own(
                Choices.of_one_user(old[first : stop + WINDOW], user.segments, start - first), -1.0
            )
        rows = joined(old[:start], new, old[stop:])
        if start < len(rows):
            self._count_own(
                Choices.of_one_user(rows[first : start + len(new) + WINDOW], user.segments, start - first),
                1.0,
            )
        if user.key:
            user.choices = rows[-MAX_CHOICES:]

    def count(self, choices: Choices, sign: float, segmented: bool = False) -> None:
        """With `segmented`, only the signals that go by segments count them."""
        for signal in self.signals:
            if signal.segmented or not segmented:
                signal.update(choices, sign)

    def merge(self, choices: Choices, sign: float, segmented: bool) -> None:
        """Count the choices of another shard's user."""
        self.count(choices, sign, segmented)
        if not segmented:
            logged = choices.new.copy()
            logged["weight"] *= sign
            self.log.add(logged)
            self.log.trim(len(self.everything))

    def _count_own(self, choices: Choices, sign: float, segmented: bool = False) -> None:
        self.count(choices, sign, segmented)
        if self.outbox is not None:
            self.outbox.add(choices, sign, segmented)

    def regroup(self, user: User, segments: Rows) -> None:
        """Count the user's choices under other segments."""
        if len(user.choices) and not np.array_equal(segments, user.segments):
            self._count_own(Choices.of_one_user(user.choices, user.segments), -1.0, segmented=True)
            self._count_own(Choices.of_one_user(user.choices, segments), 1.0, segmented=True)
        user.segments = segments

    def erase(self, key: int, segments: Rows) -> None:
        """Take a user's choices out of every signal and of the log."""
        if len(rows := self.log.rows(key)):
            self.count(choices := Choices.of_one_user(rows, segments), -1.0)
            if self.outbox is not None and len(segments):
                self.outbox.add(choices, -1.0, segmented=True)
        self.log.erase(key)
        if self.outbox is not None:
            self.outbox.erase(key)

    def refit(self, at_once: bool = False) -> None:
        for signal in self._fitted:
            signal.refit(self.log, at_once)
