"""A model's settings as they are checked and stored. core/settings_table.py describes them."""

from typing import Any, Self

from pydantic import Field

from streamrep.core.inputs import MAX_DIM, MAX_MAGNITUDE
from streamrep.core.settings import Settings
from streamrep.core.settings_table import BY_NAME, MAX_TASKS, TIMED_PENDING, UNTIMED_PENDING


def default_pending(reward_timeout: float | None) -> int:
    return UNTIMED_PENDING if reward_timeout is None else TIMED_PENDING


def _field(name: str) -> Any:
    return Field(**BY_NAME[name].bounds)  # type: ignore[call-overload]


class AgentSettings(Settings):
    #: A recommender has one only if its items are the rows of a matrix.
    dim: int | None = Field(ge=1, le=MAX_DIM)
    seed: int | None = _field("seed")
    min_exploration: float = _field("min_exploration")
    max_pending: int = _field("max_pending")
    max_tasks: int = _field("max_tasks")
    reward_timeout: float | None = _field("reward_timeout")
    task_timeout: float | None = _field("task_timeout")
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
