"""Learning a table of past feedback in bulk: the same sums as live events make, and the ranker's training."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from streamrep.core.types import Indices, Vector
from streamrep.recommender.model import influence
from streamrep.recommender.model.arrays import Floats, Mask, Records, slices_of
from streamrep.recommender.model.choice_model import NO_OFFSETS
from streamrep.recommender.model.choices import CHOICE, MAX_CHOICES, NO_SEGMENTS, UNTIMED, Choices, joined
from streamrep.recommender.model.model import Model
from streamrep.recommender.model.response import responses
from streamrep.recommender.model.response.impressions import FOUND, IMPRESSION, TERMS
from streamrep.recommender.model.user import User

#: Called with what is being done, now and then.
Progress: TypeAlias = Callable[[str], None]

#: The ranker learns from the end of a history: this share of it, or more if that has too few choices. It
#: takes that many of them, each as it stood before it was counted, and then goes over them again until it has
#: taken about this many steps.
_SHARE, _EXAMPLES, _STEPS = 0.08, 6_000, 15_000
#: It goes over them once more for each this many, since it would learn a few by heart.
_FEW = 100
#: The factor model sweeps over about this many ratings in all, and from 5 to 20 times over each.
_SWEPT = 3_000_000


class Past(NamedTuple):
    """Rows of a history, in time order. `owners` are places in a list of users, or -1 for anonymous ones."""

    owners: Indices
    rows: Indices
    times: Vector | None
    values: Vector
    kinds: Indices | None = None

    def where(self, kept: np.ndarray) -> "Past":
        return Past(*(None if column is None else column[kept] for column in self))  # type: ignore[arg-type]


def learn_choices(
    model: Model, users: Sequence[User], past: Past, clicked: Mask | bool, now: float, progress: Progress
) -> None:
    """Count choices, whose `values` are their worths.

    Those that were `clicked` were on some system's slates.
    """
    choice, (order, rows) = model.choice, _choices(model, users, past, now)
    owners, clicks = past.owners[order], np.broadcast_to(clicked, len(rows))[order]
    choice.found, choice.clicked = choice.found + int((~clicks).sum()), choice.clicked + int(clicks.sum())
    rows["trending"] = np.where(clicks, choice.click_share, 1.0)
    width, segments = max(len(user.segments) for user in users) if users else 0, None
    if width:
        segments = np.zeros((len(users) + 1, width), np.int32)
        for number, user in enumerate(users):
            segments[number, : len(user.segments)] = user.segments
    batch = Choices.of_many(rows, None if segments is None else segments[owners])
    influence.weigh(rows, batch.previous, 0)
    order = np.argsort(owners, kind="stable")
    by_user, bounds = rows[order], np.searchsorted(owners[order], np.arange(len(users) + 1))
    count, done = len(rows), 0

    def advance(stop: int) -> None:
        nonlocal done
        for piece in slices_of(stop - done, 100_000):
            choice.count(batch._replace(start=done + piece.start, stop=done + piece.stop), 1.0)
        done = stop

    if model.has("ranker") and count > len(choice.log) / 4:
        start = count - max(int(_SHARE * count), min(_EXAMPLES, count // 3))
        progress("counting")
        advance(start)
        choice.log.add(rows[:start])
        choice.refit(at_once=True)
        places, examples = np.argsort(order), list[tuple[Floats, int, float]]()
        for n in np.unique(np.linspace(start, count, _EXAMPLES, endpoint=False).astype(np.int64)).tolist()[
            : count - start
        ]:
            advance(n)
            owner, row, time = owners.item(n), rows["item"].item(n), rows["time"].item(n)
            own = (
                by_user[max(bounds[owner], places[n] - MAX_CHOICES) : places[n]]
                if owner >= 0
                else by_user[:0]
            )
            own_segments = users[owner].segments if owner >= 0 else NO_SEGMENTS
            time = model.clock.now(now) if time == UNTIMED else time
            place, weight = (
                choice.examine(own, own_segments, time, row, model.offered, model.on_offer),
                influence.for_ranker(rows[n : n + 1]),
            )
            if place >= 0:
                examples.append((choice.features[:, : len(choice.query.rows)].copy(), place, weight))
            ratio = choice.learn_found(place, row, weight)
            model.switch_test.establish(ratio)
            if not len(examples) % 500:
                progress("ranking")
        choice.log.add(rows[start:])
        _train_again(model, examples)
        choice.ranker.doubt_unseen()
    else:
        choice.log.add(rows)
    advance(count)
    choice.log.given = len(choice.log)
    progress("fitting")
    choice.refit(at_once=True)
    for user, first, last in zip(users, bounds.tolist(), bounds[1:].tolist(), strict=False):
        own = by_user[max(first, last - MAX_CHOICES) : last]
        if len(user.choices):
            own = joined(user.choices, own)
            own = own[np.argsort(own["time"], kind="stable")[-MAX_CHOICES:]]
        user.choices = joined(own) if len(own) else user.choices


def _choices(model: Model, users: Sequence[User], past: Past, now: float) -> tuple[Indices, Records]:
    """The rows' order, and the choices in it, which is by time.

    Rows that share a time, or have none, are shuffled: a table's own order says nothing.
    """
    keys = np.array([*(user.key for user in users), 0])[past.owners]
    timed = past.times is not None and past.times[0] < past.times[-1]
    times = (
        model.clock.take(now, past.times) if past.times is not None and timed else np.full(len(keys), UNTIMED)
    )
    pairs = keys.astype(np.uint64) + past.rows.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    order = np.argsort(pairs, kind="stable")
    starts = np.flatnonzero(np.r_[True, pairs[order][1:] != pairs[order][:-1]])
    occurrence = np.empty(len(keys), np.uint64)
    occurrence[order] = np.arange(len(keys)) - np.repeat(starts, np.diff(starts, append=len(keys)))
    mixed = (
        (pairs ^ pairs >> np.uint64(31)) + occurrence * np.uint64(0xD6E8FEB86659FD93) + np.uint64(model.draw)
    )
    for factor in 0xBF58476D1CE4E5B9, 0x94D049BB133111EB:
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(factor)
    order = np.lexsort((mixed, times))
    rows = np.zeros(len(keys), CHOICE)
    rows["user"], rows["time"], rows["item"], rows["worth"] = (
        keys[order],
        times[order],
        past.rows[order],
        past.values[order],
    )
    rows["kind"], rows["repeat"] = 0 if past.kinds is None else past.kinds[order], keys[order] != 0
    rows["repeat"][np.unique(pairs[order], return_index=True)[1]] = False
    return order, rows


def _train_again(model: Model, examples: list[tuple[Floats, int, float]]) -> None:
    choice = model.choice
    for _ in range(min(_STEPS // max(len(examples), 1), len(examples) // _FEW, 3)):
        for n in model.rng.permutation(len(examples)).tolist():
            x, place, weight = examples[n]
            choice.ranker.learn(x, x.shape[1], place, weight, NO_OFFSETS, choice.hidden, choice.scores)


def learn_responses(
    model: Model, users: Sequence[User], past: Past, audience: int | None, now: float, progress: Progress
) -> None:
    """Take rewards, whose `values` are in the model's units. With no `audience` they are dislikes alone."""
    response, order = model.response, np.argsort(past.owners, kind="stable")
    baseline, quality, (owners, rows, _, values, _) = response.baseline, response.quality, past.where(order)
    if audience is not None:
        mean, variance = float(values.clip(0).mean()), float(values.clip(0).var())
        baseline.assume(audience, len(values), mean, variance, variance)
    response.refit()
    usual = 0.0 if audience is None else values.clip(0).mean() / baseline.dispersion
    clicks, qualities = values / baseline.dispersion, np.ones(len(model.offered))
    earned = np.bincount(owners + 1, clicks.clip(0), len(users) + 1)
    for _ in range(3):
        expected = np.bincount(owners + 1, usual * qualities[rows], len(users) + 1)
        engagements = (baseline.engagement_prior + earned) / (baseline.engagement_prior + expected)
        base = usual * engagements[owners + 1]
        prior = 4 / baseline.variance
        qualities = (prior + np.bincount(rows, clicks.clip(0), len(qualities))) / (
            prior + np.bincount(rows, base, len(qualities))
        )
    bounds, influences = np.searchsorted(owners, np.arange(len(users) + 1)).tolist(), np.ones(len(rows))
    present = [(user, number) for number, user in enumerate(users) if bounds[number] < bounds[number + 1]]
    for user, number in present:
        user.own_sums()[:2] += np.array([earned[number + 1], expected[number + 1]])
        for start in range(bounds[number], bounds[number + 1], responses.KEPT):
            own = slice(start, min(start + responses.KEPT, bounds[number + 1]))
            shown = np.zeros(own.stop - start, IMPRESSION)
            shown["row"], shown["clicks"], shown["base"] = rows[own], clicks[own], base[own]
            shown["chance"] = shown["lift"] = shown["exposed"] = 1
            user.responses = responses.updated(
                user.responses, shown, model.clock.now(now), np.zeros(TERMS), float(engagements[number + 1])
            )
            influences[own] = shown["influence"]
    everything = np.arange(len(model.offered))
    for anonymous in 0, 1:
        weights = influences * ((owners < 0) == anonymous)
        sums = [np.bincount(rows, weights * x, len(everything)).astype(float) for x in (clicks, base, 1)]
        quality.add(everything, anonymous, *sums)
    first, sweeps = not response.rewards and audience == FOUND, min(max(_SWEPT // len(rows), 6), 20)
    response.rewards += int(np.count_nonzero(values > 0))
    for sweep in range(sweeps if audience is not None else 1):
        response.refit()
        response.solve(everything)
        for user, _ in present:
            response.update_user(user, everything[:0], audience is not None, sweeps=0)
        if first and present and 0 < sweep < sweeps - 1 and model.has("factors"):
            _fit_noise(model, [user for user, _ in present])
        progress("ratings")
    response.solve(everything)
    for user, _ in present:
        response.update_user(user, everything[:0], False, sweeps=4)


def _fit_noise(model: Model, users: list[User]) -> None:
    """Take the dispersion from what the fit leaves of those users' ratings, which are all that there are."""
    response = model.response
    squares = sum(response.update_taste(user) for user in users)
    factor = response.baseline.scale_noise(max(squares / sum(len(user.responses) for user in users), 0.1))
    response.quality.sums *= factor
    response.factors.sums *= factor
    for user in users:
        responses.scale(user.responses, factor)
        user.own_sums()[:2] *= factor
