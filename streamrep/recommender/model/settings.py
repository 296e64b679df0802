"""The model's settings, which docs/reference/recommender.md describes."""

from pydantic import Field

from streamrep.core.settings import Settings
from streamrep.storage.schema import stored

#: The parts that `without` may name, beside the signals.
PARTS = (
    "ranker", "quality", "exploration", "engagement", "factors", "residuals", "crosses", "ridge", "weights",
    "switches", "probes",
)  # fmt: skip


@stored("recommender.settings")
class ModelSettings(Settings):
    """Attributes:
    rewards: The worth of each kind of reward.
    kinds: Once `rewards` has been changed, every kind that it has had, in the order of their numbers.
    positions: Whether to learn how often each place of a slate is looked at.
    without: The signals and parts that are switched off.
    """

    rewards: dict[str, float] = Field(default_factory=dict)
    kinds: list[str] = Field(default_factory=list)
    positions: bool = True
    without: list[str] = Field(default_factory=list)

    def number_of(self, kind: str) -> int:
        return (self.kinds or list(self.rewards)).index(kind)
