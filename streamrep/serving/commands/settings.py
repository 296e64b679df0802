"""A live folder's settings, and its placements."""

import copy
from operator import attrgetter
from typing import Any, Literal

from streamrep.core.results import Figures
from streamrep.core.settings_table import FOLDER
from streamrep.recommender import Recommender, configuration
from streamrep.recommender.recommender import state_of
from streamrep.serving import folder_settings
from streamrep.serving.commands import replies
from streamrep.serving.commands.base import Command, Outcome, Query, Target
from streamrep.serving.commands.fields import Many, Named, Whole
from streamrep.serving.figures.sums import grouped
from streamrep.storage.decision_log import Record

_FOLDER = {setting.name for setting in FOLDER}
#: These come from the service's store of figures.
_COUNTS = "slates", "impressions", "rewards", "earned"


class Configure(Command):
    """Change the settings that are given, and keep all that has been learned. The reply has every setting.

    `placements` maps a name to its `reward_timeout` and its defaults for `recommend`, or to null to drop it.
    """

    reply_form = replies.AllSettings

    type: Literal["configure"] = "configure"
    rewards: dict[str, float] | None = None
    placements: dict[str, Named | None] | None = None
    positions: bool | None = None
    without: Many[str] | None = None
    text: Many[str] | None = None
    embed: bool | str | None = None
    seed: Whole | None = None
    min_exploration: float | None = None
    reward_timeout: float | None = None
    default_reward: float | None = None
    max_pending: Whole | None = None
    max_tasks: Whole | None = None
    task_timeout: float | None = None
    retention_bytes: Whole | None = None
    retention_days: float | None = None
    checkpoint_bytes: Whole | None = None

    def check(self, target: Target) -> Record:
        given = self.given()
        own = folder_settings.check({name: given.pop(name) for name in given.keys() & _FOLDER})
        return own | configuration.check(target.ledger, _state(target), given)

    def apply(self, target: Target) -> Outcome:
        given, before = self.given(), _settings_of(target)
        target.service.folder_settings |= {name: given.pop(name) for name in given.keys() & _FOLDER}
        configuration.apply(target.ledger, _state(target), given)
        return Outcome(lines=[] if self.key is None and before == _settings_of(target) else None)

    def result(self, outcome: Outcome, target: Target) -> Record:
        return _settings_of(target)

    def reply(self, result: Any) -> Record:
        return {"type": "settings", **result}

    def arguments(self) -> Record:
        """A null is a value here."""
        return self.given()


class Placements(Query):
    """Each placement's settings and figures. The one with no name has the requests that name none."""

    reply_form = replies.PlacementList
    everywhere = True

    type: Literal["placements"] = "placements"

    def ask(self, target: Target) -> dict[str | None, Figures]:
        sums = grouped(target.service.figures.totals(), attrgetter("placement"))
        return {
            name: own._replace(**{count: getattr(sums[name], count) for count in _COUNTS})
            for name, own in target.recommender.placements.items()
        }

    def combine(self, results: list[Any]) -> dict[str | None, Figures]:
        """Counts add up. The level and the examination are those of the shard that has served most."""
        combined = {}
        for name in dict.fromkeys(name for result in results for name in result):
            own: list[Figures] = [result[name] for result in results if name in result]
            sums: Record = {
                count: sum(getattr(each, count) for each in own) for count in (*_COUNTS, "pending")
            }
            combined[name] = max(own, key=lambda each: each.slates)._replace(**sums)
        return combined

    def reply(self, result: Any) -> Record:
        return {
            "type": "placements",
            "placements": [{"name": name} | own._asdict() for name, own in result.items()],
        }


def _state(target: Target) -> Any:
    return state_of(target.model) if isinstance(target.model, Recommender) else None


def _settings_of(target: Target) -> Record:
    folder = folder_settings.DEFAULTS | target.service.folder_settings
    return copy.deepcopy(configuration.settings_of(target.ledger, _state(target)) | folder)
