"""A table in DuckDB: find its columns, load them, and refuse a bad cell by its line and column."""

import os
import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from streamrep.core.errors import InputError
from streamrep.tables import feeds, files, nested, sources, workbooks
from streamrep.tables.delimited import Layout, open_delimited
from streamrep.tables.names import is_index, plain
from streamrep.tables.options import TableOptions
from streamrep.tables.sql import literal, trimmed

SKIP_HINT = "(--skip-bad-rows leaves out such rows)"
_JSON = (".jsonl", ".ndjson", ".json")
_FEEDS = (".xml", ".rss", ".atom")
_LISTED = 40


class Table:
    """A table's header, and after `load` its rows: the DuckDB table `cells`, in `db`.

    `cells` has a column `row`, each row's number in the file, and one for each loaded role. Text is trimmed,
    and an empty cell is NULL.

    Attributes:
        name: What messages call the table.
        header: The column names, as written. A nested one has its path, as in `items.item_id`.
        delimiter: What parts the cells, in a text table.
        roles: The places in `header` of each loaded role's columns.
        notes: What was assumed in reading it.
        skipped: How many bad rows were left out, where the options allow that.
        left_out: How many sound rows were left out, by reason.
        key: A role whose cell tells a person which row a message is about.
    """

    def __init__(
        self, db: duckdb.DuckDBPyConnection, name: str, source: sources.Source, options: TableOptions
    ) -> None:
        self.db, self.name, self.options, self.skipped = db, name, options, 0
        self.header, self.delimiter, self.notes = source.header, source.delimiter, source.notes
        self.roles: dict[str, list[int]] = {}
        self.left_out = Counter[str]()
        self.key: str | None = None
        self._source = source
        self._types: dict[str, sources.Type] = {}

    def find(self, role: str, names: Sequence[str], required: bool = True, hint: str = "") -> int | None:
        """The place in `header` of the one column that goes by one of `names`. `hint` ends any message."""
        wanted = set(map(plain, names))
        found = [place for place, name in enumerate(self.header) if plain(name) in wanted]
        if len(found) > 1:
            found = [place for place in found if [self.header[place]] == list(names)] or found
        if len(found) > 1:
            raise self.ambiguous(role, found, hint)
        if not found and required:
            more = f" and {len(self.header) - _LISTED:,} more" if len(self.header) > _LISTED else ""
            raise InputError(
                f"{self.name} has no {role} column ({' or '.join(names)}); its columns are "
                f"{', '.join(repr(name[:40]) for name in self.header[:_LISTED])}{more}{hint}"
            )
        return found[0] if found else None

    def ambiguous(self, role: str, places: Sequence[int], hint: str) -> InputError:
        both = " and ".join(repr(self.header[place]) for place in places[:5])
        return InputError(f"{self.name}: the columns {both} could each be the {role}{hint}")

    def array_of(self, place: int) -> str | None:
        """The name of the list of objects that a column lies in, if any."""
        return self._source.columns[place].array

    def peek(self, places: Sequence[int], rows: int) -> list[list[str]]:
        """The cells that are not empty among the first rows of some columns, as text. It needs no `load`."""
        columns = [self._source.columns[place] for place in places]
        cells = [
            f"nullif(array_to_string({x.sql}, '|'), '')" if x.array else _as_text(x.sql, x.type)
            for x in columns
        ]
        found = self.db.sql(f"SELECT {', '.join(cells)} FROM {self._source.rows} LIMIT {rows}").fetchall()
        return [[row[at] for row in found if row[at] is not None] for at in range(len(places))]

    def load(
        self,
        roles: Mapping[str, int | Sequence[int]],
        fingerprint: Collection[str] | None = None,
        each: str | None = None,
    ) -> None:
        """Read the columns at these places into `cells`. A role's name must be an SQL identifier.

        Args:
            roles: A role with several columns has the first of their cells that is not empty.
            fingerprint: Add a column `_rest`, a hash of all of a row's cells but those of these roles.
            each: If this role lies in a list of objects, such as an order's lines, each gives a row.
        """
        source = self._source
        self.roles = {role: [at] if isinstance(at, int) else list(at) for role, at in roles.items()}
        columns = {at: source.columns[at] for places in self.roles.values() for at in places}
        parts = [columns[at] for at in self.roles.get(each or "", ())]
        arrays = {column.array for column in parts if column.array}
        single = " OR ".join(f"{column.sql} IS NOT NULL" for column in parts if not column.array) or "false"
        inner, types = ["row", f"{source.broken} AS _broken"], dict[int, sources.Type]()
        for at, column in columns.items():
            sql, kind, array = column.sql, column.type, column.array
            if array in arrays:
                sql = f"unnest(if(len({sql}) > 0 AND NOT ({single}), {sql}, [NULL]))"
            inner.append(f"{sql} AS cell{at}")
            types[at] = "list" if array and array not in arrays else kind
        outer = ["row", "_broken"]
        for role, places in self.roles.items():
            alike = len({types[at] for at in places}) == 1
            cells = [f"cell{at}" if alike else _as_text(f"cell{at}", types[at]) for at in places]
            self._types[role] = types[places[0]] if alike else "text"
            outer.append(f'coalesce({", ".join(cells)}) AS "{role}"')
        if fingerprint is not None:
            compared = {at for role in fingerprint for at in self.roles.get(role, ())}
            others = (x for at, x in enumerate(source.columns) if at not in compared and self._is_named(at))
            inner.append(f"hash({', '.join(dict.fromkeys(x.outer or x.sql for x in others)) or 0}) AS _rest")
            outer.append("_rest")
        self.db.execute(
            f"CREATE TABLE cells AS SELECT {', '.join(outer)} "
            f"FROM (SELECT {', '.join(inner)} FROM {source.rows} WHERE {source.filled} OR {source.broken})"
        )
        if source.problem:
            self.reject("_broken", None, source.problem)

    def replace(self, cells: Mapping[str, str], join: str = "", kind: sources.Type | None = None) -> None:
        """Give roles new cells, perhaps of a new type, from SQL over `cells` and what `join` adds to it."""
        changes = ", ".join(f'{sql} AS "{role}"' for role, sql in cells.items())
        self.db.execute(
            f"CREATE OR REPLACE TABLE cells AS SELECT cells.* REPLACE ({changes}) FROM cells {join}"
        )
        self._types |= dict.fromkeys(cells, kind) if kind else {}

    def unused(self) -> list[int]:
        """The places of the columns that have a name and no role."""
        used = {place for places in self.roles.values() for place in places}
        return [place for place in range(len(self.header)) if place not in used and self._is_named(place)]

    def _is_named(self, place: int) -> bool:
        return not is_index(self.header[place])

    def column_name(self, role: str) -> str:
        return self.header[self.roles[role][0]]

    def type(self, role: str) -> sources.Type:
        return self._types[role]

    def text(self, role: str) -> str:
        """SQL for a role's cells as text. A whole float is written as its integer."""
        return _as_text(f'"{role}"', self.type(role))

    def members(self, role: str, separator: str = "|") -> str:
        """SQL for a role's cells as lists of text: real lists, `a|b`, or lists printed in brackets.

        A separator after a backslash is plain text, as WooCommerce writes it.
        """
        cell, mark = self.text(role), literal(separator)
        if self.type(role) == "list":
            members = f'"{role}"::VARCHAR[]'
        else:
            spaced = literal(r"\[\s*[-+.\deE]+(\s+[-+.\deE]+)+\s*\]")
            parts = f"string_split(replace({cell}, '\\' || {mark}, chr(31)), {mark})"
            members = (
                f"CASE WHEN {cell} IS NULL OR {cell} NOT LIKE '[%]' "
                f"THEN list_transform({parts}, lambda part: replace(part, chr(31), {mark})) "
                f"WHEN json_valid({cell}) THEN {cell}->>'$[*]' "
                f"WHEN regexp_full_match({cell}, {spaced}) THEN regexp_extract_all({cell}, '[-+.\\deE]+') "
                f"ELSE coalesce(try_cast({cell} AS VARCHAR[]), [{cell}]) END"
            )
        return f"list_transform({members}, lambda member: {trimmed('member')})"

    def require(self, role: str) -> None:
        """Refuse rows where this cell is empty."""
        self.reject(f'"{role}" IS NULL', role, "")

    def reject(self, condition: str, role: str | None, problem: str) -> None:
        """Raise for the first row that meets the SQL `condition`; with `skip_bad`, count and drop them."""
        count, row = self.one(f"SELECT count(*), min(row) FROM cells WHERE {condition}")
        if count and not self.options.skip_bad:
            error = self.error(row, role, problem, condition)
            raise error if self.options.skip_bad is None else InputError(f"{error} {SKIP_HINT}")
        if count:
            self.skipped += count
            self.db.execute(f"DELETE FROM cells WHERE {condition}")

    def leave_out(self, condition: str, reason: str) -> None:
        """Count and drop sound rows that are not to be learned. `reason` is a plural, such as "returns"."""
        if count := self.one(f"DELETE FROM cells WHERE {condition}")[0]:
            self.left_out[reason] += count

    def error(self, row: int, role: str | None, problem: str, condition: str = "true") -> InputError:
        """The error for a row or, with a role, for a cell. `problem` follows the cell's text."""
        where = next(islice(self.places(), row - 1, None), f"{self.name}, row {row}")
        if role is None:
            return InputError(f"{where} {problem}")
        cell, key = self.one(
            f"SELECT {self.text(role)}, {self.text(self.key or role)} FROM cells "
            f"WHERE row = {row} AND ({condition})"
        )
        found = "the cell is empty" if cell is None else f"{cell[:60]!r} {problem}"
        about = "" if self.key in (None, role) else f" (id {key!r:.60})"
        return InputError(f"{where}, column {self.column_name(role)!r}: {found}{about}")

    def places(self) -> Iterator[str]:
        """The file and line of each row, from the first. Empty if the rows have no lines."""
        places = self._source.places
        return (f"{self.name}, {place}" for place in (places() if places else ()))

    def column(self, query: str) -> list[Any]:
        """The only column of a query's result."""
        return [cell for (cell,) in self.db.execute(query).fetchall()]

    def one(self, query: str) -> tuple[Any, ...]:
        """The only row of a query's result."""
        return self.db.execute(query).fetchall()[0]

    def any(self, condition: str) -> bool:
        """Whether some row of `cells` meets an SQL condition."""
        return bool(self.db.execute(f"SELECT 1 FROM cells WHERE {condition} LIMIT 1").fetchall())


def _as_text(cell: str, kind: sources.Type) -> str:
    whole = f"{cell} = floor({cell}) AND abs({cell}) < 1e18"
    return {
        "integer": f"({cell})::VARCHAR",
        "float": f"if({whole}, try_cast({cell} AS BIGINT)::VARCHAR, ({cell})::VARCHAR)",
        "time": f"make_timestamp({cell})::VARCHAR",
        "list": f"array_to_string({cell}, '|')",
    }.get(kind, cell)


@contextmanager
def open_table(
    source: Any,
    names: Collection[str],
    options: TableOptions,
    *,
    layout: Layout | None = None,
    sheet: str = "",
) -> Iterator[Table]:
    """Open a file, a folder of Parquet files or a data frame.

    Args:
        names: The header is the row, near the top, that holds most of these.
        layout: Names the columns of a table that has no header.
        sheet: A pattern for the usual names of the wanted sheet, in a workbook that has several.
    """
    encoding = "utf-8" if options.encoding is None else options.encoding
    files.check_encoding(encoding)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    name = str(path or "the data frame")
    with tempfile.TemporaryDirectory(prefix="streamrep-") as folder, _connect(folder) as db:
        copy = Path(folder, "rows")
        try:
            if path is None:
                opened = sources.open_frame(db, source)
            elif parts := files.parquet_parts(path):
                opened = sources.open_parquet(db, parts, path, copy.parent)
            elif workbook := workbooks.split_sheet(path):
                opened = workbooks.open_workbook(*workbook, copy, names, sheet)
            else:
                opened = _open_file(path, copy, names, layout, encoding, options.spell("encoding"))
            if not opened.columns:
                nested.open_rows(db, opened, name)
            nested.expand(db, opened, name)
            yield Table(db, name, opened, options)
        except duckdb.Error as error:
            reason = str(error).splitlines()[0].replace(str(copy.resolve()), name)
            raise InputError(f"cannot read {name}: {reason[:300]}") from None


def _open_file(
    path: Path, copy: Path, names: Collection[str], layout: Layout | None, encoding: str, option: str
) -> sources.Source:
    files.check_file(path)
    if (kind := files.kind_of(path)) == ".zip":
        raise InputError(f"{path} is a zip archive; unpack it, and give the table within it")
    if kind in _FEEDS:
        with files.open_bytes(path) as feed:
            feeds.copy_feed(feed, str(path), copy)
        return replace(sources.open_json(copy, lines=True), places=None)
    with files.open_text(path, encoding, option=option) as file:
        if kind in _JSON:
            return sources.open_json(copy, sources.copy_json(file, copy))
        return open_delimited(file, str(path), copy, names, layout)


def _connect(scratch: str) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "pandas_analyze_sample": 2**40,  # a type guessed from some rows would round the others
        "memory_limit": "256MB",
        "temp_directory": scratch,
        "threads": 1,
    }
    return duckdb.connect(config=config).execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
