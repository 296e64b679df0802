"""The members of JSON objects as columns of their own, with names such as `properties.product_id`.

The objects may be a file's rows, a Parquet file's structs, or JSON in the cells of a text table.
"""

from collections import defaultdict
from typing import NamedTuple

import duckdb

from streamrep.core.errors import InputError
from streamrep.tables.sources import MAX_COLUMNS, Column, Source, Type, any_filled
from streamrep.tables.sql import literal, trimmed

MAX_DEPTH = 5
#: An object with more different keys than this has data for its keys, and stays one column.
MAX_MEMBERS = 1_000
#: A column of text is looked into if it has an object within this many rows.
_SAMPLE = 2_048


class _Found(NamedTuple):
    """What one column's cells hold: the JSON types under each key, and the shapes of the cells."""

    keys: dict[str, set[str]]
    shapes: set[str]


def open_rows(db: duckdb.DuckDBPyConnection, source: Source, name: str) -> None:
    """Give a source whose rows are objects, in the column `json`, a column for each key."""
    (found,) = _survey(db, source, [Column("json")], MAX_COLUMNS)
    if not found.keys or "object" not in found.shapes:
        raise InputError(
            f"{name} is neither JSON Lines nor a JSON array of objects: it holds no whole object"
        )
    if len(found.keys) > MAX_COLUMNS:
        raise InputError(f"{name} has more than {MAX_COLUMNS:,} different keys, the limit")
    source.header, source.columns = sorted(found.keys), _members(source, "json", found.keys, False)
    source.filled = any_filled(source.columns)


def expand(db: duckdb.DuckDBPyConnection, source: Source, name: str) -> None:
    """Put the members of each column of objects, or of lists of objects, in that column's place."""
    waiting = _candidates(db, source)
    for _ in range(MAX_DEPTH):
        if not waiting:
            break
        surveys = dict(zip(waiting, _survey(db, source, waiting, MAX_MEMBERS), strict=True))
        named, waiting = [], []
        for label, column in zip(source.header, source.columns, strict=True):
            found = surveys.get(column)
            if found is None or not 0 < len(found.keys) <= MAX_MEMBERS:
                named.append((label, column))
                continue
            if "other" in found.shapes and not column.array:
                rest = f"if({_shape(column.sql)} = 'other', {column.sql}, NULL)"
                named.append((label, Column(rest, outer=column.outer or column.sql)))
            listed = bool(column.array) or "list" in found.shapes
            objects = _objects(column) if listed else f"if({_is_object(column.sql)}, {column.sql}, NULL)"
            for key, member in zip(
                sorted(found.keys), _members(source, objects, found.keys, listed), strict=True
            ):
                array = column.array or (label if listed else None)
                named.append(
                    (f"{label}.{key}", member._replace(array=array, outer=column.outer or column.sql))
                )
                waiting += [named[-1][1]] * member.nests
        if len(named) > MAX_COLUMNS:
            raise InputError(f"{name} has more than {MAX_COLUMNS:,} columns with its nested ones, the limit")
        source.header, source.columns = [label for label, _ in named], [column for _, column in named]


def _candidates(db: duckdb.DuckDBPyConnection, source: Source) -> list[Column]:
    texts = [column for column in source.columns if column.raw and not column.nests]
    tests = ", ".join(f"regexp_matches({column.raw}, '^\\s*(\\[\\s*)?[{{]')" for column in texts)
    query = f"SELECT DISTINCT [{tests}] FROM (SELECT * FROM {source.rows} LIMIT {_SAMPLE})"
    rows = [flags for (flags,) in db.sql(query).fetchall()] if texts else []
    holding = [column for place, column in enumerate(texts) if any(flags[place] for flags in rows)]
    return [column for column in source.columns if column.nests] + holding


def _is_object(cell: str) -> str:
    return f"({cell} LIKE '{{%' AND json_valid({cell}))"


def _shape(cell: str) -> str:
    return (
        f"CASE WHEN {cell} IS NULL OR {cell} IN ('[]', 'null') THEN NULL "
        f"WHEN {_is_object(cell)} THEN 'object' "
        f"WHEN regexp_matches({cell}, '^\\[\\s*[{{]') AND json_valid({cell}) THEN 'list' ELSE 'other' END"
    )


def _objects(column: Column) -> str:
    """SQL for a list of the objects in each cell, with NULL in the place of anything else."""
    cell = column.sql
    if not column.array:
        cell = (
            f"CASE {_shape(cell)} WHEN 'object' THEN [{cell}::VARCHAR] WHEN 'list' THEN {cell}->>'$[*]' END"
        )
    return f"list_transform({cell}, lambda part: if({_is_object('part')}, part, NULL))"


def _survey(db: duckdb.DuckDBPyConnection, source: Source, columns: list[Column], most: int) -> list[_Found]:
    """One pass over the rows. A column with more than `most` keys gets one more than that."""
    cells = ", ".join(
        f"{{'place': {place}, 'shape': {'NULL' if column.array else _shape(column.sql)}::VARCHAR, "
        f"'objects': {_objects(column)}}}"
        for place, column in enumerate(columns)
    )
    rows = db.sql(
        "SELECT place, shape, key, type FROM (SELECT DISTINCT place, shape, "
        "unnest(coalesce(json_keys(object), [NULL])) AS key, unnest(json_type(object, '$.*')) AS type "
        "FROM (SELECT place, shape, unnest(coalesce(objects, [NULL])) AS object "
        f"FROM (SELECT unnest([{cells}], max_depth := 2) FROM {source.rows}))) "
        f"QUALIFY key IS NULL OR dense_rank() OVER (PARTITION BY place ORDER BY key NULLS LAST) <= {most + 1}"
    ).fetchall()
    found = [_Found(defaultdict(set), set()) for _ in columns]
    for place, shape, key, kind in rows:
        found[place].shapes.add(shape)
        if key is not None:
            found[place].keys[key] |= {kind} - {"NULL"}
    return found


def _members(source: Source, objects: str, keys: dict[str, set[str]], listed: bool) -> list[Column]:
    """A column for each key, in order. Each object is parsed once for all of them."""
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in sorted(keys))
    parsed = f"json_extract_string({'one' if listed else objects}, [{pointers}])"
    name = f"members{len(source.rows)}"
    if listed:
        parsed = f"list_transform({objects}, lambda one: {parsed})"
    source.rows = f"(SELECT *, {parsed} AS {name} FROM {source.rows})"
    columns = []
    for place, key in enumerate(sorted(keys), 1):
        cell = f"{'member' if listed else name}[{place}]"
        sql, kind = _typed(cell, keys[key])
        sql = f"list_transform({name}, lambda member: {sql})" if listed else sql
        nests = "OBJECT" in keys[key] or ("ARRAY" in keys[key] and not listed)
        columns.append(Column(sql, kind, cell if kind == "text" and not listed else None, nests))
    return columns


def _typed(cell: str, kinds: set[str]) -> tuple[str, Type]:
    if kinds and kinds <= {"BIGINT", "UBIGINT"}:
        return f"{cell}::HUGEINT", "integer"
    if kinds and kinds <= {"BIGINT", "UBIGINT", "DOUBLE"}:
        return f"nullif({cell}::DOUBLE, 'nan')", "float"
    return cell if kinds <= {"OBJECT", "ARRAY"} else trimmed(cell), "object" if "OBJECT" in kinds else "text"
