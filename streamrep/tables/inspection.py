"""Read any files of a shop, whatever each holds, for an account of them. One that fails spares the rest."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from streamrep.core.errors import InputError
from streamrep.tables import roles
from streamrep.tables.attributes import check_named
from streamrep.tables.exports import Match, describe_beside, match_tables
from streamrep.tables.history import read_log
from streamrep.tables.id_columns import subject_of
from streamrep.tables.names import KEYS, NAMES, is_label, is_named_as
from streamrep.tables.options import Subject, TableOptions
from streamrep.tables.summary import Summary
from streamrep.tables.table import Table, open_table
from streamrep.tables.workbooks import tables_in

_PEEKED = 10_000


@dataclass(slots=True)
class Inspection:
    tables: list[Summary] = field(default_factory=list)
    matches: list[Match] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    @contextmanager
    def noting_errors(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.errors.append(prefix + str(error))


def inspect_files(
    unknown: Sequence[Path],
    items: Sequence[Path],
    users: Sequence[Path],
    histories: Sequence[Path],
    options: TableOptions,
) -> Inspection:
    """Each sheet of a workbook in `unknown` is a table. Each history is matched with each other table."""
    found = Inspection()
    paths: dict[str, list[Path]] = {"items": [*items], "users": [*users], "history": [*histories]}
    for file in unknown:
        with found.noting_errors():
            for path in tables_in(file):
                paths[_guess_subject(path, options)].append(path)
    logs, tables = [], []
    for path in paths["history"]:
        with found.noting_errors("as a history, "):
            logs.append(read_log(path, options))
    subject: Subject
    for subject in ("items", "users"):
        for path in paths[subject]:
            with found.noting_errors(f"as {subject}, "):
                tables.append(describe_beside(path, options, subject, logs[0][1] if logs else None))
    found.tables = [table.summary for table in tables]
    if not found.errors:
        with found.noting_errors():
            check_named(options, found.tables)
    found.tables += [summary for _, summary in logs]
    found.matches = [match_tables(rows, log.name, table)[1] for rows, log in logs for table in tables]
    return found


def _guess_subject(path: Path, options: TableOptions) -> str:
    """A history has users and items. So may a catalogue that names sellers, but it lists each item once."""
    names = roles.known_names(options, *(name for tiers in KEYS.values() for tier in tiers for name in tier))
    with open_table(path, names, options, layout=roles.movielens_ratings) as table:
        has = {role for role in NAMES if _has(table, role)}
        if "propensity" in has or ("user" in has and has & {"kind", "order", "quantity"} and "time" in has):
            return "history"
        if "user" not in has:
            return "history" if {"order", "item"} <= has else subject_of(table)
        if not has & {"item", "title"}:
            return "history" if has & {"reward", "quantity", "order"} else subject_of(table)
        try:
            items = table.peek(roles.find_item(table)[:1], _PEEKED)[0]
        except InputError:
            return "history"
        described = any(is_label(name) or is_named_as(name, "price") for name in table.header)
        once = len(set(items)) == len(items) and not has & {"order", "quantity"}
        return "items" if described and once else "history"


def _has(table: Table, role: str) -> bool:
    try:
        return bool(roles.find_role(table, role))
    except InputError:  # several columns fit, or the one that was named is another table's
        return not table.options.named(role)
