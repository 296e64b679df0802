"""The response model's parts together: scoring candidates, learning from impressions, and the upkeep."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import numpy as np

from streamrep.core.types import Indices, Matrix, Vector
from streamrep.recommender.model.arrays import Floats, Records, Rows, records
from streamrep.recommender.model.choice_model import ChoiceModel
from streamrep.recommender.model.feature_versions import FeatureVersions
from streamrep.recommender.model.item_features import ItemFeatures
from streamrep.recommender.model.response import residuals, responses, scoring
from streamrep.recommender.model.response.baseline import Baseline
from streamrep.recommender.model.response.crosses import NO_CONTEXT, Crosses
from streamrep.recommender.model.response.factors import NO_TASTE, Factors
from streamrep.recommender.model.response.impressions import CROSSES, FACTORS, IMPRESSION, RIDGE
from streamrep.recommender.model.response.placement import PlacementModel
from streamrep.recommender.model.response.quality import Quality, converted
from streamrep.recommender.model.response.ridge import Ridge
from streamrep.recommender.model.response.weights import Weights
from streamrep.recommender.model.user import User
from streamrep.storage.schema import Index, Size, Within, transient

#: A refit takes the items that were shown most: this many, with this many features in all.
_REFIT_ITEMS, _REFIT_FEATURES = 4_096, 30_000
#: Refits come as the rewards grow by this share, or by this many. After one, each call solves that many rows.
_GROWTH, _EVERY, _SWEEP = 0.1, 2_000, 1_024
#: The latest users are updated again in turn, from the loadings as they now are: so many responses for a
#: reward.
_REVISITED, _REVISITS = 5_000, 24


class Occasion(NamedTuple):
    """How impressions came about: their context, their slate's first decision if any, and its placement."""

    context: Records = NO_CONTEXT
    slate: int | None = None
    placement: int = 0


@dataclass(slots=True, eq=False)
class ResponseModel:
    #: By number; and the number of the one with about the most rewards, by which the priors are scaled.
    placements: Annotated[list[PlacementModel], Size("placements")] = field(
        default_factory=lambda: [PlacementModel()]
    )
    main: Annotated[int, Index("placements")] = 0
    quality: Quality = field(default_factory=Quality)
    factors: Factors = field(default_factory=Factors)
    crosses: Crosses = field(default_factory=Crosses)
    ridge: Ridge = field(default_factory=Ridge)
    weights: Weights = field(default_factory=Weights)
    versions: FeatureVersions = field(default_factory=FeatureVersions)
    #: How many rewards have been learned, and the count at which the next refit is due.
    rewards: Annotated[int, Within(0)] = 0
    due: Annotated[int, Within(0)] = 0
    #: The rows before this one have not been solved since the last refit.
    stale: Annotated[int, Within(0, "items")] = 0
    #: How many responses may be revisited now.
    allowance: int = 0
    revisits: deque[User] = transient(factory=deque)

    #: The main placement's.
    baseline: Baseline = transient()
    without: frozenset[str] = transient(frozenset())
    #: A column for each candidate, with the rows that scoring.py names; and the log of their chances'
    #: divisor.
    table: Floats = transient()
    reference: float = transient(0.0)
    #: The weights, β and reach of that ranking.
    _mix: tuple[Vector, float, float] = transient()
    _choice: ChoiceModel = transient()
    _features: ItemFeatures = transient()
    _kernel: residuals.Kernel | None = transient()

    def attach(self, choice: ChoiceModel, features: ItemFeatures, without: frozenset[str]) -> None:
        self._choice, self._features, self._kernel, self.without = choice, features, None, without
        self.table, self.baseline = choice.query.table(scoring.ROWS), self.placements[self.main].baseline

    def open_placement(self, number: int, name: str) -> None:
        self.placements[number : number + 1] = [PlacementModel(name, self.baseline.for_another_placement())]
        self.baseline = self.placements[self.main].baseline

    def reserve(self, items: int) -> None:
        for part in self.quality, self.factors, self.crosses, self.ridge:
            part.reserve(items)

    def clear(self, rows: Indices) -> None:
        for part in self.quality, self.factors, self.crosses, self.ridge:
            part.clear(rows)

    def describe(self, anew: bool) -> None:
        for part in self.quality.attributes, self.factors.attributes, self.crosses:
            part.describe(self._features.width, anew)

    def convert(self, shift: float, factor: float, width: float) -> None:
        """What was a reward of y is now one of `shift` + `factor` · y, and their range has that width."""
        moved = shift / (factor * self.baseline.level(self.baseline.usual_audience))
        for placement in self.placements:
            placement.baseline.convert(shift, factor, width)
        if moved:
            quality, stretch = self.quality, max(1 + moved, 0.01)
            quality.sums[:, :, :2] = converted(quality.sums, stretch - 1, stretch)
            quality.others, self.stale = converted(quality.others, stretch - 1, stretch), len(quality.sums)

    def fade(self, kept: float) -> None:
        for part in self.quality, self.factors, self.crosses, self.ridge, self.weights:
            part.fade(kept)
        self.stale = len(self._features.spans)

    @property
    def kernel(self) -> residuals.Kernel:
        kernel, geometry, width = self._kernel, self._choice.affinity.covariance, self._features.width
        if kernel is None or kernel.scales is not geometry[2] or len(kernel.profile) != width:
            kernel = self._kernel = residuals.Kernel.of(*geometry, self._choice.attributes.importance, width)
        return kernel

    @property
    def unranked(self) -> float:
        """From 0 where users' own choices have ranked the items, to 1 where only rewards on slates can."""
        return (self.rewards + 1) / (self.rewards + 1 + 3 * self._choice.found)

    @property
    def exponent(self) -> float:
        """β. Clicks alone make a poor choice model, so it starts lower without other choices."""
        return (
            self.weights.ratio * min(0.3 + self.baseline.variance**0.5, 1.0) * (1 - 0.85 * self.unranked**2)
        )

    @property
    def reach(self) -> float:
        """The share of an item's reward that its chance decides: all of a click, and little of a rating."""
        variance = self.baseline.variance
        return 1.0 if variance >= 1 else min((3 - 2 * self.unranked) * variance**0.5, 1.0)

    def level(self, user: User, audience: int, placement: int | None = None) -> float:
        """What the user is expected to give an item of usual chance, quality and lift, in the first place."""
        baseline = self.baseline if placement is None else self.placements[placement].baseline
        return baseline.level(audience) * self.engagement(user)

    def engagement(self, user: User) -> float:
        return (
            1.0 if user.sums is None or "engagement" in self.without else self.baseline.engagement(user.sums)
        )

    def variances(self, user: User, reach: float) -> residuals.Variances:
        return residuals.variances_of(self.baseline.variance, residuals.doubt_of(user.choices, reach), reach)

    def score(
        self, user: User, audience: int, context: Records, draw: int, reference: float = math.nan
    ) -> None:
        """Score the query's candidates, which the choice model has just scored."""
        query, table, off = self._choice.query, self.table, self.without
        weights, _, reach = self._mix = self.weights.values, self.exponent, self.reach
        scoring.empty(query.arrays, table)
        if "quality" not in off:
            self.quality.score(query, audience, draw, table[scoring.QUALITIES], table[scoring.BONUSES])
        if user.taste is not None:
            self.factors.score(query, user.taste, table[FACTORS])
        if len(user.responses) and "residuals" not in off:
            variances, extras = self.variances(user, reach), table[scoring.EXTRAS]
            residuals.score(
                query.arrays, user.responses, self.kernel, query.x, weights, variances, table, extras
            )
        if len(context):
            self.crosses.score(query, context, table[CROSSES])
            if self.ridge.active and "ridge" not in off:
                self.ridge.score(
                    query, context, self.baseline.level(audience), weights[RIDGE] * self.unranked,
                    table[scoring.QUALITIES], table[RIDGE], table[scoring.EXTRAS],
                )  # fmt: skip
        logits, curious = self._choice.scores, "exploration" not in off
        self.reference = scoring.combine(query.arrays, logits, table, *self._mix, curious, reference)

    def best(self, count: int) -> Rows:
        """The places of the best candidates, best first."""
        query = self._choice.query
        chosen = np.empty(min(count, len(query.rows)) + 1, np.int32)
        if len(chosen) > 1:
            scoring.best(query.arrays, self.table, chosen, self._choice.hidden[0])
        return chosen[1:]

    def impressions(self, chosen: Rows) -> Records:
        """Those of the candidates in these places."""
        out, choice = records(len(chosen), IMPRESSION), self._choice
        scoring.describe(
            choice.query.arrays, choice.scores, self.table, *self._mix, self.reference, chosen, out
        )
        return out

    def learn(
        self, user: User, audience: int, impressions: Records, occasion: Occasion, now: float, counted: bool
    ) -> None:
        """Learn from one impression with its reward, or from those of a slate that earned nothing."""
        off, baseline, features, own = (
            self.without,
            self.baseline,
            self._features,
            self.placements[occasion.placement],
        )
        rewarded, engagement = impressions["reward"].item(0) > 0, self.engagement(user)
        dispersion, level, shares = own.baseline.dispersion, baseline.level(audience), own.examination.shares
        own.baseline.update(
            impressions, audience, engagement, user.own_sums(), shares, self.quality.values, counted
        )
        if user.key:
            user.responses = responses.updated(
                user.responses, impressions, now, self.weights.values, engagement
            )
        else:
            impressions["influence"] = 0.5 ** impressions["promotion"]
        rows = impressions["row"].copy()
        self.quality.update(impressions, audience, counted)
        self.quality.solve(rows, features, self._choice.trend.evidence)
        # A rating is many clicks, and yet should be remembered for as long as one click is.
        size = min(baseline.variance, 1.0)
        if "positions" not in off:
            own.examination.update(impressions, len(features.spans), size)
        if "weights" not in off:
            self.weights.update(impressions, self.reach, size)
        if len(context := occasion.context):
            if "crosses" not in off:
                x = self.versions.as_shown(rows, occasion.slate, features)
                self.crosses.update(impressions, context, x, len(features.spans), baseline.variance)
            if self.ridge.active and "ridge" not in off:
                self.ridge.update(impressions, context, dispersion, level)
        if user.key and counted and not rewarded:
            # A default reward moves a taste so little that it can wait for the next reward or revisit.
            self.update_residuals(user, engagement, 1)
        elif user.key:
            self.update_user(user, rows, rewarded)
        if rewarded:
            self.rewards, self.allowance = self.rewards + 1, self.allowance + _REVISITS
            if own.baseline is not baseline and own.baseline.rewards > 1.2 * baseline.rewards:
                self.main, self.baseline, self.due = occasion.placement, own.baseline, 0

    def update_user(self, user: User, rows: Indices, rewarded: bool, sweeps: int = 2) -> None:
        """Bring a user's taste up to date, and the loadings of those rows. Only a reward starts a taste."""
        if rewarded and "factors" not in self.without:
            user.taste = NO_TASTE.copy() if user.taste is None else user.taste
            self.queue(user)
        if user.taste is not None:
            self.update_taste(user)
            self.factors.solve(rows, self._features)
        self.update_residuals(user, self.engagement(user), sweeps)

    def update_residuals(self, user: User, engagement: float, sweeps: int) -> None:
        if sweeps and "residuals" not in self.without:
            taste = NO_TASTE if user.taste is None else user.taste
            residuals.update(
                user.responses, self.kernel, self._features.view, self.quality.values, self.factors.loadings,
                taste, self.weights.values, self.variances(user, self.reach), engagement, sweeps,
            )  # fmt: skip

    def update_taste(self, user: User) -> float:
        assert user.taste is not None
        return self.factors.update(user.responses, user.taste, self.engagement(user), self.quality.values)

    def forget(self, user: User, which: Indices) -> None:
        """Take those of a user's responses out of all that was learned from them."""
        gone = user.responses[which]
        rows = gone["item"].astype(np.int64)
        self.quality.add(
            rows, 0, -gone["quality_clicks"], -gone["quality_exposure"], -np.minimum(gone["shown"], 5)
        )
        if user.taste is not None:
            self.factors.erase(gone, user.taste)
        user.responses = np.delete(user.responses, which)
        self.solve(rows)

    def queue(self, user: User) -> None:
        if not user.queued:
            user.queued = True
            self.revisits.append(user)
            if len(self.revisits) > _REVISITED:
                self.revisits.popleft().queued = False

    def solve(self, rows: Indices) -> None:
        if not len(rows):
            return  # with no items a column passes for contiguous, and a kernel would keep that type
        self.quality.solve(rows, self._features, self._choice.trend.evidence)
        self.factors.solve(rows, self._features)

    def refit(self) -> None:
        """Bring the priors up to date. Refits come at every reward at first, and then ever more seldom."""
        baseline, features = self.baseline, self._features
        level = baseline.level(baseline.usual_audience)
        self.quality.rescale(
            baseline.variance, level / baseline.dispersion, baseline.mean / level, self.unranked
        )
        self.factors.variance = baseline.variance
        shown = self.quality.shown[:, 0] + self.quality.shown[:, 1]
        shown[list(self.versions.earlier)] = 0  # what these earned, they earned with other features
        rows = np.flatnonzero(shown > 1e-3)
        if len(rows := rows[np.argsort(-shown[rows], kind="stable")[:_REFIT_ITEMS]]):
            rows = features.within(rows, _REFIT_FEATURES)
            self.quality.refit(rows, features, self._choice.trend.evidence)
            self.factors.refit(rows, features, baseline.dispersion / (baseline.mean or 1.0))
        self.due = self.rewards + min(1 + int(_GROWTH * self.rewards), max(_EVERY, len(shown) // 100))
        self.stale = len(shown)

    def keep_up(self) -> list[User]:
        """Do a call's share of the work that no one reward causes. Returns the users to `revisit` now."""
        if self.rewards >= max(self.due, 1) or abs(self.unranked - self.quality.unranked) > 0.1:
            self.refit()
        if self.stale:
            start = max(self.stale - _SWEEP, 0)
            self.solve(np.arange(start, self.stale))
            self.stale = start
        users: list[User] = []
        if self.allowance >= 16 * _REVISITS:
            while self.allowance > 0 and len(users) < len(self.revisits):
                users.append(self.revisits[0])
                self.revisits.rotate(-1)
                self.allowance -= len(users[-1].responses) + 4
            self.allowance = min(self.allowance, 0)
        return users

    def disown(self, shares: Vector) -> None:
        """On a new shard, count that share of each item's sums as the other shards'."""
        quality, factors = self.quality, self.factors
        quality.others = quality.sums[:, :, :2] * shares[:, None, None]
        factors.others = factors.sums * shares[:, None].astype(np.float32)
        quality.sums[:, :, :2] -= quality.others
        factors.sums -= factors.others

    def adopt(self, qualities: Matrix, factors: Floats) -> None:
        """Replace the other shards' part of the items' sums."""
        self.quality.others, self.factors.others = qualities, factors
        self.refit()
        self.solve(np.flatnonzero(qualities.any(axis=(1, 2))))

    def revisit(self, users: list[User]) -> None:
        for user in users:
            self.update_taste(user)
        rows = np.unique(np.concatenate([user.responses["item"] for user in users]))
        self.factors.solve(rows.astype(np.int64), self._features)
