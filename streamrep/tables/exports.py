"""A shop's files, read together: its items, its users and its history, and how well their ids match."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streamrep.core.errors import InputError
from streamrep.tables.attributes import Described, check_named, describe
from streamrep.tables.history import History, read_log
from streamrep.tables.id_matching import attributes_of, identifiers_of, match_ids, rename_items
from streamrep.tables.names import plain
from streamrep.tables.options import Subject, TableOptions
from streamrep.tables.summary import Summary

_EXAMPLES = 3


@dataclass(frozen=True, slots=True)
class Match:
    """How many of a history's items or users a table describes.

    Attributes:
        rows: The share of the history's rows that those have.
        missing: Some items that it lacks. Users' ids are not shown.
        by: The attributes, such as a SKU, by which the history calls some items.
    """

    history: str
    table: str
    subject: Subject
    found: int
    of: int
    rows: float
    missing: list[str]
    by: list[str]

    def brief(self) -> str:
        line = (
            f"{self.table} has {self.found:,} of the {self.of:,} {self.subject} of {self.history}, "
            f"with {np.floor(100 * self.rows):.0f}% of its rows."
        )
        if self.by:
            line += f" They are matched by {' and '.join(f'{name!r:.60}' for name in self.by)}."
        if self.missing:
            more = self.of - self.found - len(self.missing)
            line += f" It lacks {', '.join(f'{one!r:.60}' for one in self.missing)}"
            line += f" and {more:,} more." if more else "."
        return line


@dataclass(frozen=True, slots=True, eq=False)
class Exports:
    """`Recommender.from_table` takes `items`, and `warm_start` takes `history`, in the place of files."""

    items: Described | None
    users: Described | None
    history: History | None
    summaries: list[Summary]
    matches: list[Match]

    def brief(self) -> list[str]:
        """The short form of `streamrep inspect`: a line for each table, and one for each thing to know."""
        lines = []
        for summary in self.summaries:
            lines.append(summary.brief())
            lines += [
                f"{summary.name}: left out {why} ({count:,})." for why, count in summary.left_out.items()
            ]
            lines += [f"{summary.name}: {note}" for note in summary.notes]
        return lines + [match.brief() for match in self.matches]

    def check_match(self) -> None:
        """Refuse a history that has nothing to do with the items."""
        for match in self.matches:
            if match.subject == "items" and not match.found:
                raise InputError(
                    f"no item of {match.history}, such as {match.missing[0]!r:.60}, is in {match.table}; "
                    "do their ids match? `streamrep inspect` shows how the files are read"
                )


def read_exports(items: Any, users: Any, history: Any, options: TableOptions) -> Exports:
    """Read those of the three that are not None. The history's items get the ids that the items table has."""
    rows, log = (None, None) if history is None else read_log(history, options)
    catalogue = None if items is None else describe_beside(items, options, "items", log)
    people = None if users is None else describe_beside(users, options, "users", log)
    tables = [table for table in (catalogue, people) if table is not None]
    summaries, matches = [table.summary for table in tables], []
    check_named(options, summaries)
    if rows is not None and log is not None:
        rows = replace(rows, notes=[])  # the summary has them
        for table in tables:
            rows, match = match_tables(rows, log.name, table)
            matches.append(match)
        summaries.append(log)
    return Exports(catalogue, people, rows, summaries, matches)


def describe_beside(source: Any, options: TableOptions, subject: Subject, log: Summary | None) -> Described:
    """Read a table of items or users, whose ids may have the name that they have in a history.

    A history that calls items by SKU or by title does not change their ids. It is matched to them instead.
    """
    names = log.names(subject[:-1]) if log else []
    return describe(
        source, options, subject, [x for x in names if subject == "users" or plain(x).endswith("id")]
    )


def match_tables(history: History, name: str, table: Described) -> tuple[History, Match]:
    """The history under the table's ids, and how many of its items or users the table has."""
    subject: Subject = "users" if table.summary.subject == "users" else "items"
    renamed = match_ids(history.items, table.ids, identifiers_of(table)) if subject == "items" else {}
    history = rename_items(history, renamed)
    ids, codes = (history.items, history.item) if subject == "items" else (history.users, history.user)
    listed = set(map(str, table.ids))
    known = np.array([*(str(one) in listed for one in ids), False])  # an anonymous row reads the last place
    missing = [str(ids[at]) for at in np.flatnonzero(~known[:-1])[: _EXAMPLES * (subject == "items")]]
    counts = int(known.sum()), len(ids), float(known[codes].mean())
    return history, Match(name, table.name, subject, *counts, missing, attributes_of(renamed))
