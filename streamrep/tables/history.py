"""A table of past feedback, as arrays in time order."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamrep.core.errors import InputError
from streamrep.core.text import fold
from streamrep.tables import roles
from streamrep.tables.events import COMPARED, clean_events
from streamrep.tables.kinds import usual_worth
from streamrep.tables.options import Columns, TableOptions, as_columns
from streamrep.tables.summary import Summary, summarise_log
from streamrep.tables.table import Table, open_table

_ROLES = ("user", "item", "reward", "time", "kind")
_OPTIONS = (*_ROLES, "date_format", "encoding")
_LISTED = 12


@dataclass(frozen=True, slots=True, eq=False)
class History:
    """Rows in time order. All rows of a table with no time keep the table's order.

    A purchase that was taken back is absent, and so is its return.

    Attributes:
        users, items: The different ids, with 9 before 10.
        user, item: Each row's place in `users` and in `items`. A row with no user has -1.
        reward: None if the table has no such column, as with `time` and `kind`.
        time: Seconds, since 1970 if the table holds dates.
        kind: Each row's place in `kinds`, such as click or purchase.
        dropped: How many rows were left out for equalling an earlier one in every field, time included.
        notes: What was assumed and left out, and columns that may have been meant.
    """

    users: list[str | int]
    items: list[str | int]
    user: NDArray[np.int64]
    item: NDArray[np.int64]
    reward: NDArray[np.float64] | None
    time: NDArray[np.float64] | None
    kind: NDArray[np.int64] | None
    kinds: list[str]
    dropped: int
    notes: list[str]

    def __len__(self) -> int:
        return len(self.user)


def read_history(
    source: Any, rewards: Collection[str] = (), /, *, columns: Columns | None = None, **options: str | None
) -> History:
    """Read a file or a data frame of users and items, with rewards, times and kinds of event if it has them.

    Args:
        source: A `History` is returned as it is.
        rewards: The kinds of event to which the caller gives a worth.
        columns: Names the columns that have unusual names, by role.
        options: `user`, `item`, `reward`, `time` and `kind` are short for those roles in `columns`.
            `date_format` is a strptime format, and `encoding` any codec that Python knows.
    """
    for name, value in options.items():
        if name not in _OPTIONS:
            raise InputError(f"{name} is not an option; they are columns, {', '.join(_OPTIONS)}")
        if not isinstance(value, str | None):
            raise InputError(f"{name} must be a string, not {type(value).__name__}")
    if isinstance(source, History):
        return source
    named = as_columns(columns, **{role: options.get(role) for role in _ROLES})
    return read_log(
        source, TableOptions(named, options.get("encoding"), options.get("date_format"), rewards)
    )[0]


def read_log(source: Any, options: TableOptions) -> tuple[History, Summary]:
    """As `read_history`, with an account of how the table was read."""
    names = roles.known_names(options)
    with open_table(source, names, options, layout=roles.movielens_ratings, sheet=roles.LOG_SHEETS) as table:
        kind = roles.find_role(table, "kind")
        found = {"user": roles.find_role(table, "user", required=True), "item": roles.find_item(table)}
        found |= {
            "reward": roles.find_reward(table, kind),
            "time": roles.find_role(table, "time"),
            "kind": kind,
        }
        settled = roles.settle_roles(table, found, roles.find_details(table, found))
        table.load(settled, COMPARED if found["time"] else None, each="item")
        if options.kinds and not kind:
            table.notes.append(
                f"{table.name} has no column of kinds, so the kinds' worths do not apply to it. "
                f"If it has one, name it with {options.spell('kind')}."
            )
        return _read(table)


def _read(table: Table) -> tuple[History, Summary]:
    times, reward = clean_events(table)
    ids = {role: roles.read_ids(table, role, required=False) for role in ("user", "item")}
    values = {} if reward is None else {"reward": reward}
    if "kind" in table.roles:
        ids["kind"] = f"coalesce({table.text('kind')}, '')"
    if times:
        values |= {"time": times.sql, "rest": "_rest"}
    names = {role: _number(table, role, sql) for role, sql in ids.items()}
    if not names["item"]:
        raise InputError(f"{table.name} has no rows")
    wanted = [f"coalesce({role}_ids.rowid, -1) AS {role}" for role in ids]
    wanted += [f"{sql} AS {name}" for name, sql in values.items()]
    joins = " ".join(f"LEFT JOIN {role}_ids ON {role}_ids.id = {sql}" for role, sql in ids.items())
    rows: dict[str, Any] = table.db.execute(
        f"SELECT row, {', '.join(wanted)} FROM cells {joins}"
    ).fetchnumpy()

    kinds: dict[str, str] = {}
    if "kind" in rows:
        spellings = [kinds.setdefault(fold(name), name) for name in names["kind"]]
        places = {name: place for place, name in enumerate(kinds.values())}
        rows["kind"] = np.array([places[name] for name in spellings])[rows["kind"]]
    order, count = np.argsort(rows.pop("row"), kind="stable"), len(rows["user"])
    if times:
        order = order[np.argsort(rows["time"][order], kind="stable")]
        order = order[~_repeats([column[order] for column in rows.values()])]
    rows = {role: column[order] for role, column in rows.items()}
    time = rows["time"] / times.per_second if times else None
    if len(kinds) > 1 and reward is None and not table.options.kinds:
        listed = ", ".join(f"{kind!r:.40} {usual_worth(kind):g}" for kind in list(kinds.values())[:_LISTED])
        table.notes.append(f"No worths were given, so the kinds have their usual ones: {listed}.")
    if anonymous := np.count_nonzero(rows["user"] < 0):
        table.notes.append(f"Rows with no user ({anonymous:,}) count as anonymous.")
    table.notes += _float_like(table, names)
    history = History(
        *(names["user"], names["item"], rows["user"], rows["item"]),
        *(rows.get("reward"), time, rows.get("kind"), list(kinds.values())),
        dropped=count - len(order),
        notes=[*table.notes, *(f"Left out: {why} ({n:,})." for why, n in table.left_out.items())],
    )
    if history.dropped:
        table.left_out["rows that equal an earlier one in every field"] = history.dropped
    counts = {"rows": len(history), "users": len(history.users), "items": len(history.items)}
    span = None if time is None else (float(time[0]), float(time[-1]))
    return history, summarise_log(
        table, counts, span, {"time", "date"}.difference(times.roles if times else ())
    )


def _number(table: Table, role: str, sql: str) -> list[Any]:
    """List a column's different values, in a table whose row numbers are their codes."""
    whole = table.db.sql(f"SELECT {sql} FROM cells").types[0].id != "varchar"
    table.db.execute(
        f"CREATE TABLE {role}_ids AS FROM (SELECT DISTINCT {sql} AS id FROM cells) "
        f"WHERE id IS NOT NULL ORDER BY {'id' if whole else 'length(id), id'}"
    )
    return table.column(f"FROM {role}_ids")


def _repeats(columns: list[NDArray[Any]]) -> NDArray[np.bool_]:
    """Which rows equal an earlier one. Only rows that share a hash are compared, since that takes a sort."""
    mixed = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        mixed = (mixed ^ (mixed >> 29) ^ column.view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    ordered = np.sort(mixed)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    repeats = np.zeros(len(mixed), bool)
    if len(shared):
        suspects = np.flatnonzero(shared[np.searchsorted(shared[:-1], mixed)] == mixed)
        suspects = suspects[np.argsort(mixed[suspects], kind="stable")]
        later, earlier = suspects[1:], suspects[:-1]
        repeats[later] = np.all([column[later] == column[earlier] for column in columns], axis=0)
    return repeats


def _float_like(table: Table, names: dict[str, list[Any]]) -> list[str]:
    return [
        f"The ids in {table.column_name(role)!r} are text, so {ids[0]!r} is not {ids[0][:-2]}."
        for role, ids in names.items()
        if ids and all(isinstance(one, str) and one.endswith(".0") for one in ids)
    ]
