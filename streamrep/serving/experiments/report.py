"""What an experiment shows: each arm against the control, with a verdict or the traffic that one needs."""

import math
from collections.abc import Mapping
from typing import Any

from streamrep.serving.experiments import intervals
from streamrep.serving.experiments.experiment import TOTAL, Arm, Experiment
from streamrep.serving.experiments.intervals import LEAST_REWARDED, Interval
from streamrep.serving.experiments.outcomes import Outcomes, cap_of

_NONE = Outcomes()


def report(experiment: Experiment, slates: Mapping[str, int], now: float) -> dict[str, Any]:
    """`slates` has each arm's count, and `now` is the date."""
    arms, started = experiment.arms, experiment.started
    kinds = sorted({kind for arm in arms for kind in arm.outcomes} - {TOTAL})
    caps, users = _caps(experiment, kinds), sum(arm.users for arm in arms)
    mismatch = intervals.is_mismatch([arm.users for arm in arms], [arm.share for arm in arms])
    described = []
    for arm in arms:
        total = _Comparison(experiment, arm, TOTAL, caps[TOTAL])
        verdict, growth = (
            (None, None) if arm is arms[0] else ("mismatch", None) if mismatch else total.verdict()
        )
        seconds = None
        if growth is not None and started is not None and experiment.ended is None and users:
            seconds = (growth - 1) * max(now - started, 0.0)
        by_kind = {
            kind: {"events": arm.events.get(kind, 0)}
            | _Comparison(experiment, arm, kind, caps[kind]).figures()
            for kind in kinds
        }
        described.append(
            {"name": arm.name, "share": arm.share, "defaults": arm.defaults, "own_list": arm.own_list}
            | {"users": arm.users, "slates": slates.get(arm.name, 0), "outcome": total.figures()}
            | {"kinds": by_kind, "verdict": verdict, "more_seconds": seconds}
            | {"more_users": None if growth is None else max(math.ceil((growth - 1) * max(users, 1)), 1)}
        )
    per_slate = experiment.per_slate
    return {
        "name": experiment.name,
        "started": started,
        "ended": experiment.ended,
        "placements": experiment.placements,
        "min_lift": experiment.min_lift,
        "mismatch": mismatch,
        "arms": described,
        "per_slate": per_slate and per_slate.report([arm.name for arm in arms]),
    }


def _caps(experiment: Experiment, kinds: list[str]) -> dict[str, float]:
    """The total's cap is no lower than a kind's, or rare purchases would be cut to the size of clicks."""
    if experiment.cap is not None:
        return dict.fromkeys([TOTAL, *kinds], math.inf)  # it was applied as the outcomes came
    caps = {
        kind: cap_of(arm.outcomes.get(kind, _NONE) for arm in experiment.arms) for kind in [TOTAL, *kinds]
    }
    highest = max(filter(None, caps.values()), default=math.inf)
    return {kind: cap or highest for kind, cap in caps.items()} | {TOTAL: highest}


class _Comparison:
    """One arm's outcome for each user, of one kind, against the control's."""

    def __init__(self, experiment: Experiment, arm: Arm, kind: str, cap: float) -> None:
        control = experiment.arms[0]
        self._experiment, self._cap, self._own = experiment, cap, arm.outcomes.get(kind, _NONE)
        theirs = control.outcomes.get(kind, _NONE)
        self._alpha = intervals.ALPHA / (len(experiment.arms) - 1)
        self._n = max(min(arm.observations, control.observations), 1)
        z = intervals.multiplier(self._n, self._alpha)
        self._mean, self._control = self._own.mean(arm.users, cap, z), theirs.mean(control.users, cap, z)
        self._support = min(self._own.users, theirs.users)
        # An arm that earns next to nothing is told apart from one that earns, or it could never be judged.
        if self._support < LEAST_REWARDED <= max(self._own.users, theirs.users) and min(
            arm.users, control.users
        ):
            bound = experiment.cap or cap
            self._mean = _allowing_for_unseen(self._mean, self._own, arm.users, bound, z)
            self._control = _allowing_for_unseen(self._control, theirs, control.users, bound, z)
            if self._mean.low > self._control.high or self._mean.high < self._control.low:
                self._support = LEAST_REWARDED
        self._difference: Interval | None = None
        if arm is not control and self._support >= LEAST_REWARDED:
            self._difference = intervals.difference(self._mean, self._control)

    def figures(self) -> dict[str, Any]:
        share = self._difference and intervals.relative(self._mean, self._control)
        if self._control.low < self._control.value / 2:  # a ratio to so uncertain a figure tells nothing
            share = None
        return {
            "per_user": self._mean.value,
            "rewarded_users": self._own.users,
            "cap": self._experiment.cap or (None if math.isinf(self._cap) else self._cap),
            "capped_users": None if self._experiment.cap else self._own.users_beyond(self._cap),
            "difference": self._difference and self._difference._asdict(),
            "relative": share and share._asdict(),
        }

    def verdict(self) -> tuple[str, float | None]:
        """And while there is no answer, about how many times the present traffic one needs."""
        if self._difference is None:
            return "too_few", LEAST_REWARDED / max(self._support, 0.5)
        gap, low, high = self._difference
        if low > 0 or high < 0:
            return "better" if low > 0 else "worse", None
        if max(-low, high) <= (least := self._experiment.min_lift * abs(self._control.value)):
            return "same", None
        # Either the gap comes clear of zero, or the whole interval comes within the least that matters.
        wanted = max(abs(gap), least - abs(gap), 1e-12)
        return "unclear", intervals.growth_needed(max(gap - low, high - gap), wanted, self._n, self._alpha)


def _allowing_for_unseen(mean: Interval, outcomes: Outcomes, users: int, cap: float, z: float) -> Interval:
    """With few rewarded users, allow that z² more of them might have reached the cap, on either side."""
    if outcomes.users >= LEAST_REWARDED:
        return mean
    return Interval(mean.value, mean.low - z * z * cap / users, mean.high + z * z * cap / users)
