"""The agent's settings, which docs/api.md describes."""

from pydantic import Field

from streamrep.core.inputs import MAX_DIM, MAX_MAGNITUDE
from streamrep.core.settings import Settings

#: The default `max_pending`; and that with a `reward_timeout`, which then is what bounds the decisions.
UNTIMED_PENDING, TIMED_PENDING = 100_000, 10_000_000


def default_pending(reward_timeout: float | None) -> int:
    return UNTIMED_PENDING if reward_timeout is None else TIMED_PENDING


class AgentSettings(Settings):
    dim: int = Field(ge=1, le=MAX_DIM)
    seed: int | None = Field(ge=0)
    min_exploration: float = Field(ge=0, le=1)
    max_pending: int = Field(ge=1)
    max_tasks: int = Field(ge=1)
    reward_timeout: float | None = Field(gt=0)
    task_timeout: float | None = Field(gt=0)
    default_reward: float | None = Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)
