"""Another system's recommendations, as a table of users, items and ranks, and perhaps times."""

from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from streamrep.adapters.logs.log import LIVE_ONLY, Log, LogOptions, is_date
from streamrep.core.errors import InputError
from streamrep.evaluation.live_policies import DatedList
from streamrep.tables import Table, open_table
from streamrep.tables.names import NAMES, is_among
from streamrep.tables.numbers import read_numbers
from streamrep.tables.roles import find_role, known_names, read_ids
from streamrep.tables.summary import moment
from streamrep.tables.times import read_times

_ROLES = ("user", "item", "time")
#: The columns that may order a list, and whether the best comes first.
_ORDERS = {"rank": "", "position": "", "score": "DESC"}


def read_baseline(log: Log, options: LogOptions) -> list[DatedList]:
    """A table with no user column, or rows with no user, give the list for everyone else.

    Where the log is played in time order, the rows that share a user and a time are one list.
    """
    assert log.catalogue is not None
    reading, timeline = replace(options.for_tables(), columns={}), log.timeline
    logged = (name for role in _ROLES for name in log.columns.get(role, ()))
    with open_table(options.baseline, known_names(reading, *logged, *_ORDERS), reading) as table:
        order = next((x for x in _ORDERS if table.find(x, [x], required=False) is not None), "")
        found = {role: _find(table, log, role) for role in _ROLES if timeline or role != "time"}
        found["rank"] = table.find(order, [order]) if order else None
        table.load({role: place for role, place in found.items() if place is not None})
        user = read_ids(table, "user", required=False) if "user" in table.roles else "NULL"
        item, times = read_ids(table, "item"), read_times(table)
        time = f"{times.sql} / {times.per_second}" if times else "'-inf'"
        rank = f"{read_numbers(table, 'rank')} {_ORDERS[order]}," if order else ""
        rows = table.db.execute(
            f"SELECT ({time})::DOUBLE, {user}::VARCHAR, {item}::VARCHAR FROM cells ORDER BY 1, 2, {rank} row"
        ).fetchall()
        log.skipped["bad rows of the baseline"] = table.skipped
    ids = log.catalogue.ids
    numbers = {
        str(ids[at]): n for n, at in enumerate(timeline.items.tolist() if timeline else range(len(ids)))
    }
    lists = [
        DatedList(
            at, name, np.array([*dict.fromkeys(numbers[x] for *_, x in listed if x in numbers)], np.int64)
        )
        for (at, name), listed in groupby(rows, itemgetter(0, 1))
    ]
    unknown = sum(one not in numbers for *_, one in rows)
    if unknown == len(rows):
        raise InputError(f"{table.name} recommends none of the log's items")
    log.skipped["rows of the baseline whose item is not in the catalogue"] = unknown
    log.notes += table.notes
    if not order:
        log.notes.append(f"{table.name} has no rank or score column, so its order is the ranking.")
    if "user" not in table.roles:
        log.notes.append(f"{table.name} has no user column, so it is one list for everyone.")
    if timeline and times:
        _check_times(table.name, lists, float(timeline.stream.time[-1]), log)
    else:
        log.warnings.append(
            "The baseline is flattered if it was made with any of the rows that it is judged on."
        )
    if not timeline and any(is_among(name, tier) for name in table.header for tier in NAMES["time"]):
        log.warnings.append(f"The baseline's times are not used. They are for {LIVE_ONLY}.")
    if timeline and lists[-1].time < timeline.since:
        log.warnings.append(
            "The baseline stands still while the other policies learn. If your system's lists change, give "
            "them with a time column, up to the log's end. --split time holds every policy still."
        )
    return lists


def _check_times(name: str, lists: list[DatedList], end: float, log: Log) -> None:
    first, last = lists[0].time, lists[-1].time
    if is_date(last) != is_date(end):
        raise InputError(
            f"the times of {name} are not of the log's kind: it ends at {moment(last)}, and the log at "
            f"{moment(end)}. Write both as dates"
        )
    if first >= end:
        raise InputError(
            f"{name} has no list from before the log's end: its first is from {moment(first)}, and the log "
            f"ends at {moment(end)}. Correct its times, or remove that column"
        )
    length = np.mean([len(dated.items) for dated in lists])
    log.notes.append(
        f"{name} holds {len(lists):,} lists, of {length:.3g} items on average, "
        f"from {moment(first)} to {moment(last)}. Each event is scored on the latest one before it."
    )


def _find(table: Table, log: Log, role: str) -> int | None:
    """The column with the same name as in the log, or with a usual one."""
    same = table.find(role, log.columns.get(role, [])[:1], required=False)
    return next(iter(find_role(table, role, required=role == "item")), None) if same is None else same
