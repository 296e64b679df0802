"""Every setting of a model and of its folder, described once.

The options of `serve` and `stream`, the checks of the Python arguments and docs/reference/settings.md come
from this table. It imports nothing slow, so that `--help` stays quick.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

#: The default `max_pending`; and that with a `reward_timeout`, which then is what bounds the decisions.
UNTIMED_PENDING, TIMED_PENDING = 100_000, 10_000_000
MAX_TASKS, CHECKPOINT_BYTES = 100_000, 16_000_000
#: A site reports clicks and not their absence, so under `serve` an impression earns 0 after ten minutes.
SERVICE_DEFAULTS = {"reward_timeout": 600.0, "default_reward": 0.0}


class Setting(NamedTuple):
    """`default` is in words, and `bounds` are pydantic's."""

    name: str
    kind: type
    default: str
    meaning: str
    bounds: Mapping[str, float] = MappingProxyType({})

    @property
    def option(self) -> str:
        return "--" + self.name.replace("_", "-")


#: The arguments of `Agent` and `Recommender`. A folder keeps those that it began with.
MODEL = (
    Setting("seed", int, "none", "The same seed and the same calls give the same decisions.", {"ge": 0}),
    Setting(
        "min_exploration",
        float,
        "0",
        "Each of K candidates has at least this probability over K, so the log can judge other policies.",
        {"ge": 0, "le": 1},
    ),
    Setting(
        "reward_timeout", float, "none", "The seconds for which a decision waits for a reward.", {"gt": 0}
    ),
    Setting(
        "default_reward",
        float,
        "none",
        "What a decision has earned if no reward comes in time. Without it, nothing is learned.",
    ),
    Setting(
        "max_pending",
        int,
        f"{UNTIMED_PENDING:,}, or {TIMED_PENDING:,} with a timeout",
        "The most decisions that wait for a reward. Past it, the oldest expires.",
        {"ge": 1},
    ),
    Setting(
        "max_tasks",
        int,
        f"{MAX_TASKS:,}",
        "The most users in memory. A folder keeps the others on disk, and a model without one forgets them.",
        {"ge": 1},
    ),
    Setting("task_timeout", float, "none", "The seconds after which an idle user is forgotten.", {"gt": 0}),
)
#: The arguments of `Journal`. They are given again at each start.
FOLDER = (
    Setting("retention_bytes", int, "all", "About how many bytes of the log are kept. The oldest go first."),
    Setting("retention_days", float, "for ever", "For about how many days the log is kept."),
    Setting(
        "checkpoint_bytes",
        int,
        f"{CHECKPOINT_BYTES:,}",
        "The bytes of log that bring on a checkpoint, unless the last checkpoint was larger.",
    ),
)
BY_NAME = {setting.name: setting for setting in (*MODEL, *FOLDER)}
