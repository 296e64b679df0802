"""What a service keeps beside its model. It is stored in the checkpoint, and holds no user's id."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from streamrep.recommender.model.user import User
from streamrep.serving.experiments.experiment import Experiment
from streamrep.serving.figures.store import Figures
from streamrep.serving.personalizer_events import RankEvent


@dataclass(slots=True)
class ImportStatus:
    """The latest word from `streamrep import`. One that stays "running" was killed."""

    time: float
    state: str
    message: str


@dataclass(slots=True, eq=False)
class ServiceState:
    #: Oldest first. Only the last may be running.
    experiments: list[Experiment] = field(default_factory=list)
    figures: Figures = field(default_factory=Figures)
    #: By a digest of the event's id, oldest first.
    ranked: OrderedDict[str, RankEvent] = field(default_factory=OrderedDict)
    #: Those of `folder_settings.DEFAULTS` that `configure` has set.
    folder_settings: dict[str, Any] = field(default_factory=dict)
    #: The digests of the latest requests that imported history, and of their anonymous rows, oldest first.
    imported: OrderedDict[int, None] = field(default_factory=OrderedDict)
    imported_anonymous: OrderedDict[int, None] = field(default_factory=OrderedDict)
    last_import: ImportStatus | None = None

    @property
    def running(self) -> Experiment | None:
        return self.experiments[-1] if self.experiments and self.experiments[-1].ended is None else None

    def split_off(self, users: Mapping[str, User]) -> "ServiceState":
        """For a new shard: the settings, and those users' part of the running experiment. The rest stays."""
        experiments = [] if self.running is None else [self.running.split_off(users)]
        return replace(self, experiments=experiments, figures=Figures(), ranked=OrderedDict())

    def experiment_of(self, decision: int) -> Experiment | None:
        """The latest that had begun when that decision was made."""
        return next((each for each in reversed(self.experiments) if each.first_id <= decision), None)
