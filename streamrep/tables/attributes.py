"""A table of items or of users, as each one's id and named values."""

import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamrep.core.errors import InputError
from streamrep.tables import variants
from streamrep.tables.columns import read_column, sample_of
from streamrep.tables.id_columns import find_key, subject_of
from streamrep.tables.names import HIDING, KEYS, VARIANT_IDS, is_among, is_index, is_label, is_named_as, plain
from streamrep.tables.options import ATTRIBUTE_ROLES, Columns, Subject, TableOptions, as_columns
from streamrep.tables.personal_data import CONTACTS, only_looks_personal, personal_data, without_contacts
from streamrep.tables.roles import find_named, read_ids
from streamrep.tables.sql import FOOTERS, literal
from streamrep.tables.summary import LEFT_OUT, Summary, Use, summarise_columns
from streamrep.tables.table import Table, open_table
from streamrep.tables.variants import Column

Value: TypeAlias = float | str | tuple[str, ...] | NDArray[np.float64]

_LOG = logging.getLogger("streamrep")
_SHEETS = {"items": "items?|products?|catalog(ue)?", "users": "users?|customers?"}
_DECLARED = ("text", "categorical", "tags")


@dataclass(frozen=True, slots=True, eq=False)
class Described:
    """A table with a row for each item or user.

    Attributes:
        columns: Each column's kind and values, by its name.
        hidden: Those of `ids` that the table keeps off offer.
        skipped: How many bad rows were left out.
    """

    ids: list[str | int]
    columns: dict[str, Column]
    hidden: list[str | int]
    skipped: int
    summary: Summary

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def texts(self) -> list[str]:
        """The names of the attributes that are running text."""
        return [name for name, (kind, _) in self.columns.items() if kind == "text"]

    def rows(self) -> list[dict[str, Value]]:
        rows: list[dict[str, Value]] = [{} for _ in self.ids]
        for name, (_, values) in self.columns.items():
            for row, value in zip(rows, values, strict=True):
                if value is not None:
                    row[name] = value
        return rows

    def without(self, ids: Collection[str | int]) -> "Described":
        gone = set(ids)
        kept = [row for row, one in enumerate(self.ids) if one not in gone]
        columns = {name: (kind, [cells[row] for row in kept]) for name, (kind, cells) in self.columns.items()}
        hidden = [one for one in self.hidden if one not in gone]
        return replace(self, ids=[self.ids[row] for row in kept], columns=columns, hidden=hidden)


def read_attributes(
    source: Any,
    id: str | None = None,
    text: Collection[str] = (),
    categorical: Collection[str] = (),
    encoding: str | None = None,
    *,
    columns: Columns | None = None,
    subject: Subject | None = None,
) -> tuple[list[str | int], list[dict[str, Value]]]:
    """The ids in a file or a data frame of items or users, and each one's attributes, less any gaps.

    Hidden items are left out.

    Args:
        id, text, categorical: Short for those roles in `columns`. A column of text has the name given here.
        subject: "items" or "users". By default the names of the columns tell.
    """
    options = TableOptions(as_columns(columns, id=id, text=text, categorical=categorical), encoding)
    described = describe(source, options, subject)
    offered = described.without(described.hidden)
    return offered.ids, offered.rows()


def read_items(source: Any, columns: Columns | None, encoding: str | None, **short: Any) -> Described:
    """Read items for a call from Python, and log the notes. A `Described` is returned as it is."""
    if isinstance(source, Described):
        return source
    items = describe(source, TableOptions(as_columns(columns, **short), encoding), "items")
    for note in items.summary.notes:
        _LOG.warning("%s: %s", items.name, note)
    return items


def read_added(frame: Any, text: Collection[str]) -> tuple[list[str | int], list[dict[str, Any]]]:
    """A data frame's items that are not hidden, for a recommender that knows these names as `text`."""
    found = read_items(frame, None, None, text=[name for name in text if name in frame.columns])
    offered = found.without(found.hidden)
    marked = [name for name in found.texts if name not in text]
    rows = [row | {name: {"text": row[name]} for name in marked if name in row} for row in offered.rows()]
    return offered.ids, rows


def describe(
    source: Any, options: TableOptions, subject: Subject | None, likely: Sequence[str] | None = None
) -> Described:
    """As `read_attributes`, by column.

    Args:
        likely: The names that a history has for the ids' column. Give it, even if empty, where the options
            serve several tables: a name in them may then be meant for another, which `check_named` settles.
    """
    subjects = [subject] if subject else list(KEYS)
    given = [name for role in ATTRIBUTE_ROLES for name in options.named(role, subject) or ()]
    keys = [*(likely or ()), *(name for one in subjects for name in options.named(one[:-1]) or ())]
    names = [*given, *keys, *(name for one in subjects for tier in KEYS[one] for name in tier)]
    with open_table(source, names, options, layout=_movielens_films, sheet=_SHEETS[subjects[0]]) as table:
        named = {role: _find_named(table, role, subject, likely is None) for role in ATTRIBUTE_ROLES}
        subject = subject or ("items" if named["id"] else subject_of(table))
        key = next(iter(named["id"]), None)
        key = find_key(table, subject, keys, likely is None) if key is None else key
        return _Reader(table, subject, key, named).read()


def check_named(options: TableOptions, summaries: Collection[Summary], others: Collection[str] = ()) -> None:
    """Refuse a name that is of no column in the tables that share the options, nor among `others`."""
    known = [column.name for summary in summaries for column in summary.columns]
    for role in ATTRIBUTE_ROLES:
        for name in (name for name in options.named(role) or () if not is_among(name, (*known, *others))):
            tables = " or ".join(summary.name for summary in summaries) or "the items or the users"
            raise InputError(f"{options.spell(role)} names {name!r}, which is no column of {tables}")


def _find_named(table: Table, role: str, subject: Subject | None, alone: bool) -> dict[int, str]:
    """The places of the columns that the options name for a role, and the names as they were given."""
    own = table.options.columns.get(f"{subject}.{role}", ())
    found: dict[int, str] = {}
    for name in table.options.named(role, subject) or ():
        members = [at for at, other in enumerate(table.header) if plain(other).startswith(plain(name) + ".")]
        if members and role not in ("id", "parent"):
            found |= {place: table.header[place] for place in members}
        elif (place := find_named(table, role, name, alone or name in own)) is not None:
            found[place] = name
    return found


class _Reader:
    """Reads one open table, and keeps what became of each column in `uses`."""

    def __init__(self, table: Table, subject: Subject, key: int, named: dict[str, dict[int, str]]) -> None:
        self.table, self.subject, self.key, self.named = table, subject, key, named
        self.uses = {key: Use("id", "id")}
        self.roles = {
            at: f"c{at}" for at, name in enumerate(table.header) if at != key and not is_index(name)
        }

    def read(self) -> Described:
        table = self.table
        ids = self._load()
        attributes = {}
        for place, role in self.roles.items():
            sample = sample_of(table, role)
            if reason := self._unfit(place, sample):
                self.uses[place] = Use(LEFT_OUT, reason)
            else:
                attributes[place] = read_column(table, role, self._declared(place), sample)
        # Only now are all the bad rows gone.
        row_ids, hidden = self._cells(ids), self._hidden()
        groups, inherits = self._groups(row_ids, hidden)
        columns: dict[str, Column] = {}
        for place, attribute in attributes.items():
            name = self.named["text"].get(place, attribute.name)
            column = attribute.kind, self._private(place, attribute.values(self._cells(attribute.sql)))
            columns[name] = column if groups is None else variants.merge(name, column, groups, inherits)
            self.uses.setdefault(place, Use("attribute", "date" if attribute.dated else columns[name][0]))
        firsts: Sequence[int] = range(len(row_ids))
        if groups is not None:
            firsts = [rows[0] for rows in groups]
            table.notes.append(
                f"Rows of variants ({len(row_ids) - len(groups):,}) are merged into their products."
            )
            if inherits:
                variant_ids = [tuple(str(row_ids[row]) for row in rows[1:]) or None for rows in groups]
                columns.setdefault(VARIANT_IDS, ("tags", variant_ids))
        off_offer = [row_ids[row] for row in firsts if hidden[row]]
        summary = self._summary(len(firsts), len(off_offer))
        return Described([row_ids[row] for row in firsts], columns, off_offer, table.skipped, summary)

    def _load(self) -> str:
        """Returns SQL for the ids."""
        table, header = self.table, self.table.header
        seen: set[str] = set()
        for name in (header[place] for place in self.roles):
            if name in seen:
                raise InputError(f"{table.name} has two columns called {name!r}")
            seen.add(name)
        table.load({"id": self.key, **{role: place for place, role in self.roles.items()}})
        ids, table.key = read_ids(table, "id"), "id"
        if not (self.subject == "items" and variants.repeats_ids(table, self.key)):
            table.reject("row NOT IN (SELECT min(row) FROM cells GROUP BY id)", "id", "is listed twice")
        gaps = " OR ".join(f"{role} IS NULL" for role in self.roles.values()) or "false"
        footer = f"row = (SELECT max(row) FROM cells) AND lower({ids}::VARCHAR) IN {FOOTERS} AND ({gaps})"
        table.reject(footer, "id", "ends the table, and is no id; remove that row")
        return ids

    def _declared(self, place: int) -> str | None:
        declared = next((role for role in _DECLARED if place in self.named[role]), None)
        return declared or ("text" if is_label(self.table.header[place]) else None)

    def _asked_for(self, place: int) -> bool:
        return any(place in self.named[role] for role in (*_DECLARED, "keep"))

    def _unfit(self, place: int, sample: list[str]) -> str | None:
        """Why a column is no attribute."""
        name = self.table.header[place]
        if place in self.named["ignore"]:
            return "named to be ignored"
        if self._asked_for(place):
            return None
        if not sample:
            return "empty"
        if personal := personal_data(name, sample):
            return personal
        if self.subject == "users" and (is_label(name) or any(is_among(name, x) for x in KEYS["users"])):
            return "other ids and names"
        if is_named_as(name, "settings"):
            return "the shop's settings"
        if 2 * sum(cell.startswith(("http://", "https://")) for cell in sample) > len(sample):
            return "links"
        if 2 * sum(bool(re.match(r"\[?\{['\"}]", cell)) for cell in sample) > len(sample):
            raise InputError(
                f"{self.table.name}: {name!r} holds objects that are not JSON, or have too many keys or "
                f"levels to be columns; leave it out with {self.table.options.spell('ignore')}"
            )
        return None

    def _private(self, place: int, values: list[Any]) -> list[Any]:
        """The values, less any contact details within them."""
        table, name, pattern = self.table, self.table.header[place], CONTACTS[self.subject]
        found = f"regexp_matches({table.text(self.roles[place])}, {literal(pattern)})"
        if self._asked_for(place) or only_looks_personal(name) or not table.any(found):
            return values
        table.notes.append(f"Addresses and phone numbers within {name!r} are left out.")
        return [without_contacts(value, pattern) for value in values]

    def _hidden(self) -> list[bool | None]:
        """Whether each row is kept off offer. None if it does not say."""
        table, tests = self.table, ["NULL::BOOLEAN"]
        named = self.named["hidden"]
        usual = not named and table.options.named("hidden", self.subject) != ()
        for place, role in self.roles.items() if self.subject == "items" else ():
            if place in named or (usual and is_among(table.header[place], tuple(HIDING))):
                test = variants.hiding(table, role, place in named)
                if test and table.any(test):
                    tests.append(test)
                    self.uses[place] = Use("hidden", "flag")
        return self._cells(f"greatest({', '.join(tests)})")

    def _groups(self, ids: list[str | int], hidden: list[bool | None]) -> tuple[list[list[int]] | None, bool]:
        """Each product's rows, its own first, or None if each row is one. And whether rows name a parent."""
        named = self.table.options.named("parent", self.subject)
        parent = next(iter(self.named["parent"]), None) if named is not None else None
        if named is None and self.subject == "items":
            parent = variants.find_parent(self.table)
        owners = ids
        if parent in self.roles:
            owners = variants.owners_by_parent(self.table, ids, self.roles[parent], bool(named))
        groups: dict[str | int, list[int]] = {}
        for row in sorted(range(len(ids)), key=lambda row: owners[row] != ids[row]):
            groups.setdefault(owners[row], []).append(row)
        if len(groups) == len(ids):
            return None, False
        if inherits := owners != ids:
            assert parent is not None
            self.uses[parent] = Use("parent", "id")
            return [rows[:1] + [row for row in rows[1:] if not hidden[row]] for rows in groups.values()], True
        for rows in groups.values():  # a sorted sheet may not have the product's own row first
            hidden[rows[0]] = {hidden[row] for row in rows} - {None} == {True}
        return list(groups.values()), inherits

    def _summary(self, count: int, hidden: int) -> Summary:
        table = self.table
        if hidden == count > 0:
            marks = " and ".join(repr(table.header[at]) for at, x in self.uses.items() if x.role == "hidden")
            way = table.options.spell("hidden").replace("NAME", "''")
            raise InputError(f"{table.name}: by {marks}, every item is hidden; to offer them, give {way}")
        left_out = {"hidden items and drafts": hidden} if hidden else {}
        columns = summarise_columns(table, self.uses, "row numbers")
        return Summary(
            table.name, self.subject, {self.subject: count - hidden}, columns, left_out, table.notes
        )

    def _cells(self, value: str) -> list[Any]:
        return self.table.column(f"SELECT {value} FROM cells ORDER BY row")


def _movielens_films(first: list[str]) -> list[str] | None:
    fits = len(first) == 3 and first[0].isdigit() and first[1].endswith(")")
    return ["item", "title", "genres"] if fits else None
