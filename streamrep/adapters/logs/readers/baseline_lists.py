"""Another system's recommendations, as a table of users, items and ranks."""

from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from streamrep.adapters.logs.log import Log, LogOptions
from streamrep.core.errors import InputError
from streamrep.core.types import Indices, TaskId
from streamrep.evaluation.item_policies import Listed
from streamrep.tables import Table, open_table
from streamrep.tables.numbers import read_numbers
from streamrep.tables.roles import find_role, known_names, read_ids

#: The columns that may order a list, and whether the best comes first.
_ORDERS = {"rank": "", "position": "", "score": "DESC"}


def read_baseline(log: Log, options: LogOptions) -> Listed:
    """A table with no user column, or rows with no user, give the list for everyone else."""
    assert log.catalogue is not None
    reading = replace(options.for_tables(), columns={})
    names = known_names(reading, *log.columns["item"], *log.columns.get("user", ()), *_ORDERS)
    with open_table(options.baseline, names, reading) as table:
        order = next((x for x in _ORDERS if table.find(x, [x], required=False) is not None), "")
        found = {role: _find(table, log, role) for role in ("user", "item")}
        found["rank"] = table.find(order, [order]) if order else None
        table.load({role: place for role, place in found.items() if place is not None})
        user = read_ids(table, "user", required=False) if "user" in table.roles else "NULL"
        item, rank = (
            read_ids(table, "item"),
            f"{read_numbers(table, 'rank')} {_ORDERS[order]}," if order else "",
        )
        rows = table.db.execute(
            f"SELECT {user}::VARCHAR, {item}::VARCHAR FROM cells ORDER BY 1, {rank} row"
        ).fetchall()
        log.skipped["bad rows of the baseline"] = table.skipped
    numbers = {str(one): number for number, one in enumerate(log.catalogue.ids)}
    lists: dict[TaskId, Indices] = {
        name: np.array([*dict.fromkeys(numbers[one] for _, one in listed if one in numbers)], np.int64)
        for name, listed in groupby(rows, itemgetter(0))
    }
    unknown = sum(one not in numbers for _, one in rows)
    if unknown == len(rows):
        raise InputError(f"{table.name} recommends none of the log's items")
    log.skipped["rows of the baseline whose item is not in the catalogue"] = unknown
    log.notes += table.notes
    if not order:
        log.notes.append(f"{table.name} has no rank or score column, so its order is the ranking.")
    if "user" not in table.roles:
        log.notes.append(f"{table.name} has no user column, so it is one list for everyone.")
    log.warnings.append("The baseline is flattered if it was made with any of the rows that it is judged on.")
    return Listed(lists)


def _find(table: Table, log: Log, role: str) -> int | None:
    """The column with the same name as in the log, or with a usual one."""
    same = table.find(role, log.columns.get(role, [])[:1], required=False)
    return next(iter(find_role(table, role, required=role == "item")), None) if same is None else same
