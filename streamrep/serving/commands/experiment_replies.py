"""The form of the reply to `experiments`, for schemas. docs/guides/experiments.md explains each field."""

from typing import Any, Literal

from streamrep.serving.commands.replies import Form, Reply


class Interval(Form):
    value: float
    low: float
    high: float


class Outcome(Form):
    """What a user of the arm earned on average, and the intervals of its difference from the control's."""

    per_user: float
    rewarded_users: int
    cap: float | None
    capped_users: int | None
    difference: Interval | None
    relative: Interval | None


class KindOutcome(Outcome):
    events: int


class ArmReport(Form):
    name: str
    share: float
    defaults: dict[str, Any]
    own_list: bool
    users: int
    slates: int
    outcome: Outcome
    kinds: dict[str, KindOutcome]
    verdict: Literal["better", "worse", "same", "unclear", "too_few", "mismatch"] | None
    more_users: int | None
    more_seconds: float | None


class ExperimentReport(Form):
    name: str
    started: float | None
    ended: float | None
    placements: list[str]
    min_lift: float
    mismatch: bool
    arms: list[ArmReport]
    per_slate: dict[str, Any] | None


class ExperimentList(Reply):
    type: Literal["experiments"]
    experiments: list[ExperimentReport]
