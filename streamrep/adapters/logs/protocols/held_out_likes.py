"""Split a history into what the policies learn and the likes that they must find."""

from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import numpy as np

from streamrep.adapters.logs.log import Likes, Log, LogOptions
from streamrep.adapters.logs.readers import table_batches
from streamrep.adapters.logs.readers.table_columns import Columns
from streamrep.adapters.logs.readers.timeline import read_timeline
from streamrep.core.errors import InputError
from streamrep.evaluation.ranking import Hidden
from streamrep.tables import Table
from streamrep.tables.summary import moment

_HIDDEN = 0.2
_MOST_USERS = 10_000


def split_likes(table: Table, columns: Columns, log: Log, options: LogOptions) -> None:
    """Give the log its `timeline` or its `likes`."""
    timed = "time" in columns.values
    if not timed and (options.split in ("live", "time") or options.since is not None):
        raise InputError(f"{table.name} has no times to split it by; name a column with --time")
    if options.split == "user" and options.since is not None:
        raise InputError("--since sets where a split by time falls, so it does not go with --split user")
    liked = "reward > 0" if options.liked is None else f"reward >= {options.liked!r}::DOUBLE"
    if not table.one(f"SELECT count(*) FROM log WHERE {liked}")[0]:
        raise InputError(f"{table.name} has no like: no row has {liked.removesuffix('::DOUBLE')}")
    if timed and options.split in (None, "live"):
        since = _since(table, log, options)
        if table.one("SELECT min(time) FROM log")[0] < since:
            log.timeline = read_timeline(table, columns, log, options, liked, since)
            return
        if options.split:
            raise InputError(f"most rows of {table.name} share its first time; give a later one with --since")
    log.likes = _hide_likes(table, columns, log, options, liked)


def _hide_likes(table: Table, columns: Columns, log: Log, options: LogOptions, liked: str) -> Likes:
    """The table `pairs` gets a row for each user and item, and `learned` the rows that are not hidden."""
    timed = "time" in columns.values
    table.db.execute(
        f"CREATE TABLE pairs AS SELECT name, code, min(rowid) AS first, bool_or({liked}) AS liked, "
        f"{'min(time)' if timed else 0} AS start, false AS hidden FROM log GROUP BY name, code"
    )
    since = _split_by_time(table, log, options) if options.split == "time" else None
    if since is None:
        if timed and options.split is None:
            log.notes.append("Most rows share the first time, so the log cannot be played in time order.")
        _split_by_user(table, log, timed, options.seed)
    kept = "ANTI JOIN (FROM pairs WHERE hidden) USING (name, code)" if since is None else "WHERE time < $1"
    table.db.execute(
        f"CREATE TABLE learned AS SELECT log.* FROM log {kept} ORDER BY log.rowid",
        [since] * (since is not None),
    )
    users, hidden = table.one("SELECT count(DISTINCT name), count(*) FROM pairs WHERE hidden AND liked")
    if users > _MOST_USERS:
        log.notes.append(f"A random {_MOST_USERS:,} of the {users:,} users with hidden likes are judged.")
    if table.one("SELECT count(*) FROM pairs")[0] < log.rows:
        log.notes.append("Only an item that is new to the user counts as a hit; repeats are only learned.")
    table.db.execute(
        "CREATE TABLE judged AS SELECT name, code, hidden FROM pairs WHERE (liked OR NOT hidden) AND name IN "
        "(SELECT name FROM pairs WHERE hidden AND liked GROUP BY name "
        f"ORDER BY {_shuffled('name', options.seed)} LIMIT {_MOST_USERS}) ORDER BY name, code"
    )
    assert log.catalogue is not None
    size = len(log.catalogue.ids)
    counts = table.db.execute(
        f"SELECT code, count(DISTINCT name) FILTER ({liked}) AS likes FROM learned GROUP BY code"
    ).fetchnumpy()
    codes = np.asarray(counts["code"], np.int64)
    return Likes(
        since=since,
        rows=table.one("SELECT count(*) FROM learned")[0],
        hidden=hidden,
        users=min(users, _MOST_USERS),
        counts=np.bincount(codes, np.asarray(counts["likes"], float), size).astype(float),
        known=np.bincount(codes, minlength=size) > 0,
        judged=partial(_judged, table),
        history=partial(table_batches.write_history, table, columns, names=("learned",)),
        batches=partial(table_batches.batches, table, columns, log.catalogue, log.items, "learned"),
    )


def _since(table: Table, log: Log, options: LogOptions) -> float:
    """The moment at which the history ends."""
    if options.since is None:
        return float(table.one(f"SELECT time FROM log WHERE rowid = {int(log.rows * (1 - _HIDDEN))}")[0])
    since, (first, last) = _seconds(options.since), table.one("SELECT min(time), max(time) FROM log")
    if not first < since <= last:
        raise InputError(
            f"--since must fall within the log, which runs from {moment(first)} to {moment(last)}"
        )
    return since


def _split_by_time(table: Table, log: Log, options: LogOptions) -> float:
    """Hide everything from one moment on, and return it."""
    since = _since(table, log, options)
    table.db.execute("UPDATE pairs SET hidden = start >= ?", [since])
    log.notes.append(f"The policies learn the rows before {moment(since)}, and the rest are hidden.")
    return since


def _split_by_user(table: Table, log: Log, timed: bool, seed: int) -> None:
    """Hide a fifth of the items of each user who has two or more. A file's own order may be by item."""
    order = "first DESC" if timed else _shuffled("name || '|' || code", seed)
    table.db.execute(
        "CREATE OR REPLACE TABLE pairs AS SELECT * REPLACE (row_number() OVER (PARTITION BY name ORDER BY "
        f"{order}) <= least(n - 1, greatest(round({_HIDDEN} * n), 1)) AS hidden) "
        "FROM (SELECT *, count(*) OVER (PARTITION BY name) AS n FROM pairs)"
    )
    log.notes.append(
        "The latest fifth of each user's items is hidden. The policies may so learn from what other users "
        "did later, which a live system could not."
        if timed
        else "The log has no times, so a random fifth of each user's items is hidden."
    )


def _shuffled(key: str, seed: int) -> str:
    return f"md5({key} || '|{seed}')"


def _judged(table: Table) -> Iterator[Hidden]:
    for user, codes, hidden in table_batches.by_user(table, "judged", "hidden"):
        yield Hidden(user, codes[~hidden], codes[hidden])


def _seconds(since: str | float) -> float:
    try:
        time = datetime.fromisoformat(str(since))
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    except ValueError:
        try:
            return float(since)
        except ValueError:
            raise InputError(f"--since must be like 2024-03-01, or Unix seconds, not {since!r}") from None
