"""Open the folder of `serve` or `stream`: resume it, or begin it from tables, a saved state or nothing."""

import hashlib
import logging
import shlex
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
from streamrep.serving.journal.outbox import OUTBOX, Offsets
from streamrep.serving.request_methods import Calls
from streamrep.serving.shards.recommender import ShardedRecommender
from streamrep.serving.shards.shard import count_in
from streamrep.storage.files import write_atomically

if TYPE_CHECKING:
    from streamrep.tables import TableOptions

_FOLDER = {setting.name for setting in FOLDER}
#: The file that says which tables a folder began from.
_SOURCES = "sources"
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
    start = _first(folder, sources, settings, count_in(folder) is not None, for_site=True)[0]
    with ExitStack() as stack:
        shards = stack.enter_context(
            ShardedRecommender(folder, cast(Recommender, start), **layout, **options)
        )
        if start is not None:
            _note_sources(folder, sources)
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
    start, offsets = _first(folder, sources, settings, has_state(folder), for_site)
    journal = Journal(folder, start, offsets=offsets, **options)
    try:
        if start is not None and for_site:
            _note_sources(folder, sources)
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
) -> tuple[Model | None, Offsets | None]:
    if sources.source is not None and any(sources._replace(source=None, rewards=None)):
        raise InputError("--from has its own items and users; leave out the options for those")
    if resumes:
        if sources.items or sources.history or sources.users or sources.source:
            _check_unchanged(folder, sources)
        return None, None
    if sources.source is not None:
        start, offsets = _from_state(folder, sources.source, settings)
        if for_site:
            _apply_service_defaults(start, settings)
        return start, offsets
    if not for_site:
        if "dim" not in settings:
            raise InputError(f"{folder} holds no state yet; start it with --dim or --from")
        return Agent(**settings), None
    # The cap on users applies only once they have a disk to go to.
    shop = _from_tables(sources, settings | {"max_tasks": sys.maxsize})
    _apply_service_defaults(shop, settings)
    ledger, cap = state_of(shop).ledger, settings.get("max_tasks", MAX_TASKS)
    ledger.settings = AgentSettings(**ledger.settings.model_dump() | {"max_tasks": cap})
    return shop, None


def _fingerprints(sources: Sources) -> dict[str, str]:
    """A digest of each table that is a file. A folder or a pipe is not read twice."""
    found = {}
    for name in "items", "users", "history":
        if (path := getattr(sources, name)) is not None and path.is_file():
            with path.open("rb") as file:
                found[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def _check_unchanged(folder: Path, sources: Sources) -> None:
    """A restart may name the files that began the folder. Others would be passed over in silence."""
    if not (record := folder / _SOURCES).exists():
        _LOG.warning(
            "the folder has state already, so its files are not read again; streamrep import loads them"
        )
        return
    held = record.read_text("ascii", "replace")
    if changed := [name for name, digest in _fingerprints(sources).items() if f"{name} {digest}" not in held]:
        options = " ".join(f"--{name} {shlex.quote(str(getattr(sources, name)))}" for name in changed)
        raise InputError(
            f"{folder} has state already, and did not begin from {options}. Start without "
            f"{'that' if len(changed) == 1 else 'those'}, and then run: streamrep import --url URL {options}"
        )


def _note_sources(folder: Path, sources: Sources) -> None:
    lines = "".join(f"{name} {digest}\n" for name, digest in _fingerprints(sources).items())
    write_atomically(folder / _SOURCES, lines.encode())


def _from_state(folder: Path, source: Path, settings: dict[str, Any]) -> tuple[Model, Offsets]:
    """With another folder's model comes its place in each queue, and what it had yet to publish.

    That folder becomes a copy. A file is one already, since ids may have been issued after it was saved.
    """
    offsets: Offsets = {}
    if source.is_dir():
        with Journal(source) as earlier:
            model, offsets = folder_of(earlier).target.model, earlier.offsets
            copies.mark_as_copy(source)
            if (source / OUTBOX).exists():
                folder.mkdir(parents=True, exist_ok=True)
                write_atomically(folder / OUTBOX, (source / OUTBOX).read_bytes())
    else:
        model = read_model(source)
    retune(ledger := ledger_of(model if isinstance(model, Agent) else model.agent), settings)
    if ledger.next_id and not source.is_dir():
        ledger.skip_ids(copies.first_unused_id(ledger.next_id))
    return model, offsets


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


def _apply_service_defaults(model: Model, settings: dict[str, Any]) -> None:
    """A model keeps a wait of its own. An item that was not rated has no rating of 0."""
    state = state_of(model) if isinstance(model, Recommender) else None
    if isinstance(state, CatalogueState):
        held, rated = state.ledger.settings, not state.kinds and state.model.units.graded
        unset = [name for name in SERVICE_DEFAULTS if name not in settings and getattr(held, name) is None]
        retune(state.ledger, {} if rated else {name: SERVICE_DEFAULTS[name] for name in unset})
