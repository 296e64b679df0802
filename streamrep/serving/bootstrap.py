"""Open a service's folder: resume it, or begin it from tables, a saved state or nothing."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from streamrep.core.errors import InputError
from streamrep.ledger.reconfiguring import retune
from streamrep.ledger.settings import AgentSettings
from streamrep.recommender import Recommender
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.recommender import state_of
from streamrep.serving.journal.folder import Model, has_state
from streamrep.serving.journal.journal import Journal, Offsets, folder_of
from streamrep.serving.json_stream import first_model
from streamrep.serving.shards.recommender import ShardedRecommender
from streamrep.serving.shards.shard import count_in

if TYPE_CHECKING:
    from streamrep.tables import TableOptions

#: A site reports clicks and not their absence, so by default an impression earns 0 after ten minutes.
WAIT = {"reward_timeout": 600.0, "default_reward": 0.0}

_MAX_TASKS = 100_000
_LOG = logging.getLogger("streamrep.serve")


class Sources(NamedTuple):
    """What a new folder begins from. A folder that has state does not read it again."""

    items: Path | None = None
    history: Path | None = None
    users: Path | None = None
    source: Path | None = None
    text: Sequence[str] = ()
    embed: bool = False
    reading: "TableOptions | None" = None
    #: The worth of each kind of reward.
    rewards: dict[str, float] | None = None


def open_shards(
    folder: Path, sources: Sources, settings: dict[str, Any], **options: Any
) -> ShardedRecommender:
    """`options` are those of the result. A restart keeps the folder's settings."""
    start = _first(folder, sources, settings, count_in(folder) is not None)[0]
    return ShardedRecommender(folder, cast(Recommender, start), **options)


def open_folder(folder: Path, sources: Sources, settings: dict[str, Any], **options: Any) -> Journal:
    """The same arguments serve for a restart. `options` are the journal's."""
    start, offsets = _first(folder, sources, settings, has_state(folder))
    journal = Journal(folder, start, offsets=offsets, **options)
    try:
        folder_of(journal).expect(settings)
        shop = folder_of(journal).target.shop
        if sources.rewards and (shop is None or sources.rewards != shop.kinds):
            raise InputError(f"{folder} was started with other kinds of reward; these need a new folder")
    except InputError:
        journal.close()
        raise
    return journal


def _first(
    folder: Path, sources: Sources, settings: dict[str, Any], resumes: bool
) -> tuple[Model | None, Offsets | None]:
    if sources.source is not None and any(sources._replace(source=None)):
        raise InputError(
            "--from has its own items, users and kinds of reward; leave out the options for those"
        )
    if resumes:
        if sources.items or sources.history or sources.users or sources.source:
            _LOG.info("the folder has state already, so the files that began it are not read again")
        return None, None
    if sources.source is not None:
        start, offsets = first_model(folder, sources.source, settings)
        _wait(start, settings)
        return start, offsets
    # The cap on users applies only once they have a disk to go to.
    shop = _from_tables(sources, settings | {"max_tasks": sys.maxsize})
    _wait(shop, settings)
    ledger, cap = state_of(shop).ledger, settings.get("max_tasks", _MAX_TASKS)
    ledger.settings = AgentSettings(**ledger.settings.model_dump() | {"max_tasks": cap})
    return shop, None


def _from_tables(sources: Sources, settings: dict[str, Any]) -> Recommender:
    from streamrep.tables import TableOptions, read_exports

    reading = sources.reading or TableOptions(flags=())
    text = (*reading.columns.get("items.text", ()), *sources.text)
    columns = {**reading.columns, **({"items.text": text} if text else {})}
    reading = replace(reading, columns=columns, kinds=sources.rewards or ())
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


def _wait(model: Model, settings: dict[str, Any]) -> None:
    """Give `WAIT` to a model that has no wait of its own. An item that was not rated has no rating of 0."""
    state = state_of(model) if isinstance(model, Recommender) else None
    if isinstance(state, CatalogueState):
        held, rated = state.ledger.settings, not state.kinds and state.model.units.graded
        wanted = {name: value for name, value in WAIT.items() if getattr(held, name) is None and not rated}
        retune(state.ledger, {name: value for name, value in wanted.items() if name not in settings})
