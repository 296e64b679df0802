"""The members of JSON objects as columns of their own, with names such as `properties.product_id`.

The objects may be a file's rows, a Parquet file's structs, or JSON in the cells of a text table.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import duckdb

from streamrep.core.errors import InputError
from streamrep.tables.sources import MAX_COLUMNS, Column, Source, Type, any_filled
from streamrep.tables.sql import literal, trimmed

MAX_DEPTH = 5
#: An object with more different keys than this has data for its keys, and stays one column.
MAX_MEMBERS = 1_000
#: The most objects and lists in one row. Far more, one within another, would overflow DuckDB's stack.
MAX_PARTS = 20_000
#: A column of text is looked into if it has an object within this many rows.
_SAMPLE = 2_048
_INTEGERS = {"BIGINT", "UBIGINT", "HUGEINT"}


@dataclass(slots=True)
class _Shape:
    """All that is found in one place of the rows' JSON.

    Attributes:
        kinds: DuckDB's types of what is neither an object nor a list of objects. "LIST" is any other list.
        members: The shapes within its objects.
        listed: Whether some of those objects are in lists.
    """

    kinds: set[str] = field(default_factory=set)
    members: dict[str, "_Shape"] = field(default_factory=dict)
    listed: bool = False

    def add(self, structure: Any, depth: int, most: int, in_list: bool = False) -> None:
        """Take in what `json_structure` gave. It says "JSON" of an empty object, and of a list's mixture."""
        if isinstance(structure, list) and isinstance(structure[0], dict) and not in_list:
            self.listed = in_list = True
            structure = structure[0]
        if isinstance(structure, dict) and depth:
            for key, inner in structure.items():
                if key in self.members or len(self.members) <= most:
                    self.members.setdefault(key, _Shape()).add(inner, depth - 1, MAX_MEMBERS, in_list)
        elif isinstance(structure, dict | list):
            self.kinds |= set() if structure == ["NULL"] else {"LIST"}
        elif structure != "NULL" and (in_list or structure != "JSON"):
            self.kinds.add(structure)


def open_rows(db: duckdb.DuckDBPyConnection, source: Source, name: str) -> None:
    """Give a source whose rows are objects, in the column `json`, a column for each key."""
    (shape,) = _survey(db, source, name, ["if(json LIKE '{%', json, NULL)"], MAX_COLUMNS)
    if not shape.members:
        raise InputError(
            f"{name} is neither JSON Lines nor a JSON array of objects: it holds no whole object"
        )
    if len(shape.members) > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} different keys, the limit")
    members = _members(source, "json", shape, listed=False)
    source.filled = any_filled(list(members.values()))
    named = [pair for key, x in members.items() for pair in _flattened(source, key, x, shape.members[key])]
    _set_columns(source, name, named)


def expand(db: duckdb.DuckDBPyConnection, source: Source, name: str) -> None:
    """Put the members of each column of objects, or of lists of objects, in that column's place."""
    texts = [
        column for column in source.columns if column.raw and column.type == "text" and not column.structs
    ]
    tests = ", ".join(f"regexp_matches({column.raw}, '^\\s*(\\[\\s*)?[{{]')" for column in texts)
    query = f"SELECT DISTINCT [{tests}] FROM (SELECT * FROM {source.rows} LIMIT {_SAMPLE})"
    rows = [flags for (flags,) in db.sql(query).fetchall()] if texts else []
    found = [column for place, column in enumerate(texts) if any(flags[place] for flags in rows)]
    found += [column for column in source.columns if column.structs]
    if not found:
        return
    shapes = dict(
        zip(found, _survey(db, source, name, [f"{x.raw}" for x in found], MAX_MEMBERS), strict=True)
    )
    named: list[tuple[str, Column]] = []
    for label, column in zip(source.header, source.columns, strict=True):
        named += _flattened(source, label, column, shapes.get(column, _Shape()))
    _set_columns(source, name, named)


def _set_columns(source: Source, name: str, named: list[tuple[str, Column]]) -> None:
    if len(named) > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns with its nested ones, the limit")
    source.header, source.columns = [label for label, _ in named], [column for _, column in named]


def _survey(
    db: duckdb.DuckDBPyConnection, source: Source, name: str, cells: list[str], most: int
) -> list[_Shape]:
    """The shape of each of some columns, in one pass. One with more than `most` keys gets one more."""
    db.execute("SET memory_limit = '1GB'")  # a batch of rows is held once for each level, and cannot spill
    parts = "strlen(cell) - strlen(replace(replace(cell, '[', ''), '{', ''))"
    result = db.execute(
        f"SELECT DISTINCT place, CASE WHEN strlen(cell) > {MAX_PARTS} AND {parts} > {MAX_PARTS} THEN NULL "
        f"""WHEN json_valid(cell) THEN json_structure(cell) ELSE '"VARCHAR"' END """
        f"FROM (SELECT unnest(range({len(cells)})) AS place, unnest([{', '.join(cells)}]) AS cell "
        f"FROM {source.rows}) WHERE trim(cell) != ''"
    )
    shapes = [_Shape() for _ in cells]
    while row := result.fetchone():
        if row[1] is None:
            raise InputError(f"{name} has a row with more than {MAX_PARTS:,} objects and lists, the limit")
        try:
            shapes[row[0]].add(json.loads(row[1]), MAX_DEPTH, most)
        except RecursionError:
            raise InputError(f"{name} has a row that is nested too deeply") from None
    return shapes


def _flattened(source: Source, label: str, column: Column, shape: _Shape) -> Iterator[tuple[str, Column]]:
    """A column, or its members with theirs. Cells that are no objects stay, under the column's own name."""
    if not 0 < len(shape.members) <= MAX_MEMBERS:
        yield label, column
        return
    cell, outer, array = column.raw or column.sql, column.outer or column.raw, column.array
    if array:
        objects = f"list_transform({column.sql}, lambda part: if(json_valid(part), part, NULL))"
    else:
        objects = f"if(json_valid({cell}), {cell}, NULL)" if shape.kinds or column.type == "text" else cell
        if shape.kinds:
            held = f"regexp_matches({cell}, '^\\s*(\\[\\s*)?[{{]') AND json_valid({cell})"
            yield label, Column(f"if({held}, NULL, {trimmed(cell)})", outer=outer)
        if shape.listed:
            array = label
            objects = (
                f"json_extract(if(ltrim({objects}) LIKE '{{%', '[' || {cell} || ']', {objects}), '$[*]')"
            )
    for key, member in _members(source, objects, shape, bool(array)).items():
        inner = member._replace(array=array, outer=outer)
        yield from _flattened(source, f"{label}.{key}", inner, shape.members[key])


def _members(source: Source, objects: str, shape: _Shape, listed: bool) -> dict[str, Column]:
    """A column for each key, in order. Each object is parsed once for all of them."""
    keys, name = sorted(shape.members), f"members{len(source.rows)}"
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    parsed = f"json_extract_string({'one' if listed else objects}, [{pointers}])"
    if listed:
        parsed = f"list_transform({objects}, lambda one: {parsed})"
    source.rows = f"(SELECT *, {parsed} AS {name} FROM {source.rows})"
    columns = {}
    for place, key in enumerate(keys, 1):
        cell = f"{'member' if listed else name}[{place}]"
        sql, kind = _typed(cell, shape.members[key])
        if listed:
            columns[key] = Column(f"list_transform({name}, lambda member: {sql})", kind)
        else:
            columns[key] = Column(sql, kind, cell if kind == "text" or shape.members[key].members else None)
    return columns


def _typed(cell: str, shape: _Shape) -> tuple[str, Type]:
    if not shape.members and not shape.kinds:
        return "NULL::VARCHAR", "text"
    if shape.members:
        return cell, "object"
    if shape.kinds <= _INTEGERS:
        return f"try_cast({cell} AS HUGEINT)", "integer"
    if shape.kinds <= {*_INTEGERS, "DOUBLE"}:
        return f"nullif(try_cast({cell} AS DOUBLE), 'nan')", "float"
    return trimmed(cell), "text"
