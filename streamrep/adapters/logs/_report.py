"""A replay's findings, as plain values."""

import os
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from streamrep.agent import Agent


@dataclass(frozen=True, slots=True)
class Interval:
    """A value and its 95% interval. All are None where the log gives no estimate."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True, slots=True)
class OffPolicyValue(Interval):
    """A policy's mean reward on a bandit log. `value`, `low` and `high` are the self-normalised estimate.

    Attributes:
        rows_used: The rows whose logged choice the policy might have made.
        effective_sample_size: How many equally weighted rows those are worth.
        mean_weight: Near 1 if the propensities are true and the log tried all that the policy would choose.
        supported: False where the log is too thin, or too one-sided, for the estimate to be trusted.
    """

    ips: Interval = Interval()
    doubly_robust: Interval = Interval()
    rows_used: int = 0
    effective_sample_size: float = 0.0
    mean_weight: float | None = None
    supported: bool = False


@dataclass(frozen=True, slots=True)
class Report:
    """What `replay` found. docs/replay.md describes each field.

    Attributes:
        agent: The first learning policy's agent, as the replay left it.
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

    def to_dict(self) -> dict[str, Any]:
        """What `streamrep replay --json` prints."""
        return {part.name: _plain(getattr(self, part.name)) for part in fields(self) if part.name != "agent"}

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the policies' values, the lift, the cold-start curve and the leading directions."""
        from streamrep.adapters.logs._plot import draw

        draw(self, path)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part) for part in value]
    return asdict(value) if isinstance(value, Interval) else value
