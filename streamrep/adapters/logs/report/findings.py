"""A replay's findings, as plain values."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any

from streamrep.agent import Agent
from streamrep.recommender import Recommender


@dataclass(frozen=True, slots=True)
class Interval:
    """A value and its 95% interval. All are None where the log gives no estimate."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class Weighted(Interval):
    """An estimate from a bandit log. `supported` is false if the log is too thin or too one-sided for it."""

    supported: bool = False


@dataclass(frozen=True, slots=True)
class OffPolicyValue(Weighted):
    """A policy's mean reward on a bandit log. `value`, `low` and `high` are the self-normalised estimate.

    Attributes:
        rows_used: The rows whose logged choice the policy might have made.
        effective_sample_size: How many equally weighted rows those are worth.
        mean_weight: Near 1 if the propensities are true and the log tried all that the policy would choose.
    """

    ips: Weighted = Weighted()
    doubly_robust: Weighted = Weighted()
    rows_used: int = 0
    effective_sample_size: float = 0.0
    mean_weight: float | None = None


@dataclass(frozen=True, slots=True)
class RankingValue(Interval):
    """A policy's figures on hidden likes. `value`, `low` and `high` are those of `ndcg`."""

    ndcg: Interval = Interval()
    recall: Interval = Interval()
    hit_rate: Interval = Interval()
    coverage: Interval = Interval()


@dataclass(frozen=True, slots=True)
class GroupValues:
    """The figures of the users who have a hidden like within a group. `lift` is in nDCG."""

    users: int
    policies: dict[str, RankingValue]
    lift: dict[str, Interval]
    likes: int


@dataclass(frozen=True, slots=True)
class Ranking:
    """How a history of likes was split, and the figures by group.

    Attributes:
        split: `live` or `time`, from the moment `since` on, or `user`.
    """

    top: int
    split: str
    since: float | None
    learned_rows: int
    hidden_likes: int
    groups: dict[str, GroupValues]


@dataclass(frozen=True, slots=True)
class Period:
    """Each policy's nDCG on consecutive scored events."""

    start: float
    end: float
    users: int
    likes: int
    policies: dict[str, Interval]


@dataclass(frozen=True, slots=True)
class Switch:
    """A moment at which the recommender found that tastes had changed."""

    time: float
    reason: str


@dataclass(frozen=True, slots=True)
class SignalShare:
    """The shares of the recommender's hits for which a signal was the strongest reason, and any reason."""

    signal: str
    strongest: float
    present: float


@dataclass(frozen=True, slots=True)
class Example:
    """One scored event, by title. It does not say who the user is."""

    time: float
    recent: list[str]
    chosen: str
    lists: dict[str, list[str]]


@dataclass(frozen=True, slots=True)
class Live:
    """What only a replay in time order finds.

    Attributes:
        repeats: Whether repeats count in the main figure.
        repeat_share: Their share of the likes after the history.
        half_life, half_lives: The seconds at which `trending` did best, and its nDCG at each that was tried.
    """

    repeats: bool
    repeat_share: float
    half_life: float | None
    half_lives: list[dict[str, float]]
    best_baseline: str | None
    periods: list[Period]
    switches: list[Switch]
    signals: list[SignalShare]
    examples: list[Example]


@dataclass(frozen=True, slots=True)
class Findings:
    """What `replay` found. docs/guides/replay.md describes each field.

    Attributes:
        agent: The agent of the policy `learner`, or else the catalogue policy's, as the replay left it.
        recommender: The catalogue policy's, likewise.
    """

    kind: str
    format: str
    rows: int
    users: int
    items: int
    features: int
    rounds: int | None
    skipped: dict[str, int]
    policies: dict[str, Interval]
    lift: dict[str, Interval]
    verdict: str
    warnings: list[str]
    notes: list[str]
    cold_start: dict[str, list[Interval]]
    rank: int | None
    directions: list[list[dict[str, Any]]]
    switches: dict[str, int]
    events: list[dict[str, Any]]
    agent: Agent | None = field(compare=False)
    learner: str | None = None
    ranking: Ranking | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    unused_columns: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    recommender: Recommender | None = field(default=None, compare=False)
    source: str = ""
    limits: str = ""
    live: Live | None = None

    def to_dict(self) -> dict[str, Any]:
        """What `streamrep replay --json` prints."""
        return _fields(self)


def _fields(record: Any) -> dict[str, Any]:
    return {part.name: _plain(getattr(record, part.name)) for part in fields(record) if part.compare}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return _fields(value) if is_dataclass(value) else value
