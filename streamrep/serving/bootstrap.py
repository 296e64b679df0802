"""Open the folder of `serve` or `stream`: resume it, or begin it from tables, a saved state or nothing."""

import logging
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from streamrep.agent import Agent
from streamrep.core.errors import InputError
from streamrep.core.settings_table import FOLDER, MAX_TASKS, SERVICE_DEFAULTS
from streamrep.ledger.base_agent import ledger_of
from streamrep.ledger.reconfiguring import retune
from streamrep.ledger.settings import AgentSettings
from streamrep.recommender import Recommender
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.recommender import state_of
from streamrep.serving import folder_settings
from streamrep.serving.commands.settings import Configure
from streamrep.serving.journal import copies
from streamrep.serving.journal.folder import Model, has_state, read_model
from streamrep.serving.journal.journal import Journal, QueueClock, folder_of
from streamrep.serving.request_methods import Calls
from streamrep.serving.shards.recommender import ShardedRecommender
from streamrep.serving.shards.shard import count_in

if TYPE_CHECKING:
    from streamrep.tables import TableOptions

_FOLDER = {setting.name for setting in FOLDER}
_LOG = logging.getLogger("streamrep.serve")


class Sources(NamedTuple):
    """What a new folder begins from."""

    items: Path | None = None
    history: Path | None = None
    users: Path | None = None
    source: Path | None = None
    text: Sequence[str] = ()
    embed: bool = False
    reading: "TableOptions | None" = None
    #: The worth of each kind of reward.
    rewards: dict[str, float] | None = None

    def table_options(self) -> "TableOptions":
        from streamrep.tables import TableOptions

        reading = self.reading or TableOptions(flags=())
        text = (*reading.columns.get("items.text", ()), *self.text)
        columns = {**reading.columns, **({"items.text": text} if text else {})}
        return replace(reading, columns=columns, kinds=self.rewards or ())


def split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The model's settings, and the option of the journal that cannot be configured."""
    folder_settings.check({name: given[name] for name in given.keys() & _FOLDER})
    settings = {name: value for name, value in given.items() if name not in {"keep_log", *_FOLDER}}
    return settings, {name: given[name] for name in given.keys() & {"keep_log"}}


def _configure(model: Calls, sources: Sources, given: dict[str, Any]) -> None:
    changes = {name: value for name, value in given.items() if name in Configure.parameters}
    changes |= {"rewards": sources.rewards} if sources.rewards else {}
    if changes:
        model.run(Configure.of(**changes))


def open_shards(folder: Path, sources: Sources, given: dict[str, Any], **layout: Any) -> ShardedRecommender:
    """At a restart, the settings that are given are configured."""
    settings, options = split(given)
    start = _first(folder, sources, settings, count_in(folder) is not None, for_site=True)
    with ExitStack() as stack:
        shards = stack.enter_context(
            ShardedRecommender(folder, cast(Recommender | Journal, start), **layout, **options)
        )
        _configure(shards, sources, given)
        stack.pop_all()
    return shards


def open_folder(
    folder: Path, sources: Sources, given: dict[str, Any], for_site: bool = True, queued: bool = False
) -> Journal:
    """The same arguments serve for a restart, at which the settings that are given are configured.

    Args:
        given: The settings of the model and of the folder that were given.
        for_site: Whether a new folder gets a service's defaults. One with no `sources` begins as an empty
            recommender if so, and as a bare agent if not.
        queued: Whether a queue will be read into it, so that no timeout may be applied before that.
    """
    settings, options = split(given)
    start = _first(folder, sources, settings, has_state(folder), for_site)
    journal = Journal(folder, start, **options)
    try:
        if queued:
            QueueClock(journal)
        folder_of(journal).expect({name: settings[name] for name in settings.keys() & {"dim", "seed"}})
        _configure(journal, sources, given)
    except InputError:
        journal.close()
        raise
    return journal


def _first(
    folder: Path, sources: Sources, settings: dict[str, Any], resumes: bool, for_site: bool
) -> Model | Journal | None:
    if sources.source is not None and any(sources._replace(source=None, rewards=None)):
        raise InputError("--from has its own items and users; leave out the options for those")
    if resumes:
        return None
    if sources.source is not None:
        start = _read_source(sources.source)
        model = folder_of(start).target.model if isinstance(start, Journal) else start
        retune(ledger_of(model if isinstance(model, Agent) else model.agent), settings)
        if for_site:
            _apply_service_defaults(model, settings)
        return start
    if not for_site:
        if "dim" not in settings:
            raise InputError(f"{folder} holds no state yet; start it with --dim or --from")
        return Agent(**settings)
    # The cap on users applies only once they have a disk to go to.
    shop = _from_tables(sources, settings | {"max_tasks": sys.maxsize})
    _apply_service_defaults(shop, settings)
    ledger, cap = state_of(shop).ledger, settings.get("max_tasks", MAX_TASKS)
    ledger.settings = AgentSettings(**ledger.settings.model_dump() | {"max_tasks": cap})
    return shop


def _read_source(source: Path) -> Model | Journal:
    """A folder becomes a copy. A file is one already, since ids may have been issued after it was saved."""
    if source.is_dir():
        with Journal(source) as earlier:
            copies.mark_as_copy(source)
        return earlier
    model = read_model(source)
    if (ledger := ledger_of(model if isinstance(model, Agent) else model.agent)).next_id:
        ledger.skip_ids(copies.first_unused_id(ledger.next_id))
    return model


def _from_tables(sources: Sources, settings: dict[str, Any]) -> Recommender:
    from streamrep.tables import read_exports

    reading = sources.table_options()
    text = reading.columns.get("items.text", ())
    files = read_exports(sources.items, sources.users, sources.history, reading)
    for line in files.brief():
        _LOG.info("%s", line)
    files.check_match()
    own: dict[str, Any] = {"embed": sources.embed, "rewards": sources.rewards, **settings}
    shop = (
        Recommender(text=text, **own) if files.items is None else Recommender.from_table(files.items, **own)
    )
    if files.users is not None:
        for user, attributes in zip(files.users.ids, files.users.rows(), strict=True):
            shop.set_user(user, attributes)
    if files.history is not None:
        # Past orders name items that have since left the catalogue.
        learned: Any = shop.warm_start(files.history, skip_unknown=True)
        _LOG.info("learned the history", extra={"rows": int(learned)})
        if learned.skipped:
            _LOG.warning(
                "rows of the history name items that are not on offer", extra={"rows": learned.skipped}
            )
    return shop


def _apply_service_defaults(model: Model, settings: dict[str, Any]) -> None:
    """A model keeps a wait of its own. An item that was not rated has no rating of 0."""
    state = state_of(model) if isinstance(model, Recommender) else None
    if isinstance(state, CatalogueState):
        held, rated = state.ledger.settings, not state.kinds and state.model.units.graded
        unset = [name for name in SERVICE_DEFAULTS if name not in settings and getattr(held, name) is None]
        retune(state.ledger, {} if rated else {name: SERVICE_DEFAULTS[name] for name in unset})
