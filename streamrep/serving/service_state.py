"""What a service keeps beside its model. It is stored in the checkpoint, and holds no user's id."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from streamrep.core.ids import Id
from streamrep.core.types import TaskId
from streamrep.recommender import Recommendation
from streamrep.serving.holdout import MODEL, Holdout
from streamrep.serving.personalizer_events import RankEvent
from streamrep.serving.recent_activity import Activity
from streamrep.storage.schema import transient


@dataclass(slots=True)
class ImportStatus:
    """The latest word from `streamrep import`. One that stays "running" was killed."""

    time: float
    state: str
    message: str


@dataclass(slots=True, eq=False)
class ServiceState:
    holdout: Holdout | None = None
    #: By a digest of the event's id, oldest first.
    ranked: OrderedDict[str, RankEvent] = field(default_factory=OrderedDict)
    #: Those of `folder_settings.DEFAULTS` that `configure` has set.
    folder_settings: dict[str, Any] = field(default_factory=dict)
    #: The digests of the latest requests that imported history, and of their anonymous rows, oldest first.
    imported: OrderedDict[int, None] = field(default_factory=OrderedDict)
    imported_anonymous: OrderedDict[int, None] = field(default_factory=OrderedDict)
    last_import: ImportStatus | None = None
    #: There from the first time that a dashboard asks.
    activity: Activity | None = transient()

    def place(self, user: TaskId) -> tuple[int, int | None]:
        """The user's arm, and their bucket if they are part of an experiment."""
        return (MODEL, None) if self.holdout is None or user is None else self.holdout.place(str(user))

    def showed(self, arm: int, bucket: int | None, slate: Sequence[Recommendation]) -> None:
        if self.holdout is not None and bucket is not None:
            self.holdout.requests[arm, bucket] += 1
        if self.activity is not None:
            self.activity.showed(arm, slate)

    def earned(self, decision: int, user: TaskId, item: Id | None, worth: float) -> None:
        arm = MODEL
        if self.holdout is not None and user is not None and decision >= self.holdout.first_id:
            arm, bucket = self.holdout.place(str(user))
            self.holdout.rewards[arm, bucket] += worth
        if self.activity is not None:
            self.activity.earned(arm, item, worth)
