"""The agent's settings, which docs/api.md describes."""

from typing import Any, Self

from pydantic import Field

from streamrep.core.inputs import MAX_DIM, MAX_MAGNITUDE
from streamrep.core.settings import Settings

#: The default `max_pending`; and that with a `reward_timeout`, which then is what bounds the decisions.
UNTIMED_PENDING, TIMED_PENDING = 100_000, 10_000_000
MAX_TASKS = 100_000


def default_pending(reward_timeout: float | None) -> int:
    return UNTIMED_PENDING if reward_timeout is None else TIMED_PENDING


class AgentSettings(Settings):
    #: A recommender has one only if its items are the rows of a matrix.
    dim: int | None = Field(ge=1, le=MAX_DIM)
    seed: int | None = Field(ge=0)
    min_exploration: float = Field(ge=0, le=1)
    max_pending: int = Field(ge=1)
    max_tasks: int = Field(ge=1)
    reward_timeout: float | None = Field(gt=0)
    task_timeout: float | None = Field(gt=0)
    default_reward: float | None = Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)

    @classmethod
    def of(cls, **given: Any) -> Self:
        """With the defaults for what is not given."""
        values: dict[str, Any] = (
            dict.fromkeys(cls.model_fields) | {"min_exploration": 0.0, "max_tasks": MAX_TASKS} | given
        )
        if values["max_pending"] is None:
            values["max_pending"] = default_pending(values["reward_timeout"])
        return cls(**values)

    @property
    def timed(self) -> bool:
        return self.reward_timeout is not None or self.task_timeout is not None
