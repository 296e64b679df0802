"""What DuckDB needs to read a table, and how to get it for data frames, Parquet and JSON."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple
from urllib.parse import unquote

import duckdb

from streamrep.core.errors import InputError
from streamrep.tables.files import unpacked_parquet
from streamrep.tables.sql import identifier, literal, location, trimmed

#: `category` is text that its table declares to be no number. `time` is in microseconds.
Type = Literal["text", "category", "integer", "float", "time", "list", "object"]
MAX_COLUMNS = 10_000
_INTEGERS = ("tinyint", "smallint", "integer", "bigint", "hugeint")


class Column(NamedTuple):
    """SQL for a column's cells, with NULL for an empty one.

    Attributes:
        raw: For text, shorter SQL for the cells, which may have space around them.
        structs: Its table declares it to hold objects.
        array: The name of the list of objects that it lies in. `sql` then gives a list of cells of `type`.
        outer: For a nested column, SQL for the table's own column that holds it.
    """

    sql: str
    type: Type = "text"
    raw: str | None = None
    structs: bool = False
    array: str | None = None
    outer: str | None = None


@dataclass(slots=True, eq=False)
class Source:
    """A table whose header has been read.

    Attributes:
        rows: SQL for the rows, with their numbers from 1 as `row`.
        filled: SQL that is false for a blank row.
        broken: SQL that is true for a row that is wrong as a whole, for the reason in `problem`.
        places: Where each row is, such as "line 7", if that is more than its number.
        notes: What was assumed.
    """

    header: list[str]
    rows: str
    columns: list[Column]
    filled: str
    broken: str = "false"
    problem: str = ""
    delimiter: str | None = None
    places: Callable[[], Iterator[str]] | None = None
    notes: list[str] = field(default_factory=list)


def any_filled(columns: list[Column]) -> str:
    return " OR ".join(f"{column.sql} IS NOT NULL" for column in columns)


def open_frame(db: duckdb.DuckDBPyConnection, frame: Any) -> Source:
    levels = getattr(getattr(frame, "index", None), "names", ())
    if named := [name for name in levels if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)  # DuckDB passes over an index
    if levels and duckdb.__version__.startswith("1.4."):  # which does not know the strings of pandas 3
        frame = frame.astype({name: object for name, kind in frame.dtypes.items() if kind == "str"}).copy()
    if levels and frame.columns.is_unique:  # DuckDB prints objects whose keys differ as Python does
        nested = [name for name, kind in frame.dtypes.items() if kind == "O" and _holds_objects(frame[name])]
        frame = frame.copy(deep=False)
        for name in nested:
            frame[name] = frame[name].map(_as_json, na_action="ignore").astype(object)
    try:
        db.register("frame", frame)
    except (duckdb.Error, TypeError, ValueError) as error:
        if not hasattr(type(frame), "columns"):
            raise InputError(f"expected a path or a data frame, not {type(frame).__name__}") from None
        raise InputError(f"cannot read the data frame: {str(error).splitlines()[0]}") from None
    return _open_typed(db, "frame")


def _holds_objects(column: Any) -> bool:
    cells = column.dropna().head(1_000)
    return any(isinstance(x[0] if isinstance(x, list) and x else x, dict) for x in cells)


def _as_json(cell: Any) -> str:
    return json.dumps(cell, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))


def open_parquet(db: duckdb.DuckDBPyConnection, parts: list[Path], root: Path, scratch: Path) -> Source:
    """Below a folder, names such as `day=3` are columns too, unless the files have such a column."""
    files = [location(unpacked_parquet(part, scratch / f"{at}.parquet")) for at, part in enumerate(parts)]
    source = f"read_parquet([{', '.join(files)}], hive_partitioning=false, union_by_name={root.is_dir()})"
    partitions = [
        dict(name.split("=", 1) for name in part.relative_to(root).parts[:-1] if "=" in name[1:])
        for part in parts
    ]
    own, added = {name.lower() for name in db.sql(f"FROM {source}").columns}, ["*"]
    for key in dict.fromkeys(key for keys in partitions for key in keys if key.lower() not in own):
        cells = [keys.get(key, "NULL").replace("__HIVE_DEFAULT_PARTITION__", "NULL") for keys in partitions]
        whole = all(re.fullmatch(r"NULL|0|-?[1-9]\d{0,17}", cell) for cell in cells)
        listed = ", ".join(cell if whole or cell == "NULL" else literal(unquote(cell)) for cell in cells)
        added.append(f"[{listed}][file_index::BIGINT + 1] AS {identifier(key)}")
    return _open_typed(db, f"(SELECT {', '.join(added)} FROM {source})")


def _open_typed(db: duckdb.DuckDBPyConnection, source: str) -> Source:
    relation = db.sql(f"FROM {source}")
    names = [f"c{place}" for place in range(len(relation.columns))]
    columns = [_typed(name, kind.id, str(kind)) for name, kind in zip(names, relation.types, strict=True)]
    rows = f"(SELECT row_number() OVER () AS row, * FROM {source} AS t({', '.join(names)}))"
    return Source(relation.columns, rows, columns, any_filled(columns))


def _typed(name: str, kind: str, spelled: str) -> Column:
    if spelled.startswith(("STRUCT", "MAP", "JSON")):
        text = f"(to_json({name})->>'$')"
        return Column(text, "text" if spelled == "JSON" else "object", text, structs=True)
    if kind.removeprefix("u") in _INTEGERS:
        return Column(name, "integer")
    if kind == "boolean":
        return Column(f"{name}::TINYINT", "integer")
    if kind in ("float", "double"):  # a short float passes through text, so that 0.1 stays 0.1
        return Column(f"if(isnan({name}), NULL, {name}{'::VARCHAR::DOUBLE' * (kind == 'float')})", "float")
    if kind.startswith(("timestamp", "date")):
        return Column(f"epoch_us({name})", "time")
    if kind in ("list", "array"):
        return Column(name, "list")
    text = f"{name}::VARCHAR"
    return Column(trimmed(text), "category") if kind == "enum" else Column(trimmed(text), raw=text)


def copy_json(file: IO[str], copy: Path) -> bool:
    """Write the text as UTF-8. Returns whether it has an object on each line."""
    start = file.read(4_096)
    with copy.open("w", encoding="utf-8", newline="") as target:
        target.write(start)
        shutil.copyfileobj(file, target)
    return not start.lstrip().startswith(("[", "{\n"))


def open_json(copy: Path, lines: bool) -> Source:
    """An object on each line, or an array of objects. The columns are left to `nested.open_rows`."""
    layout = "'newline_delimited', ignore_errors=true" if lines else "'auto'"

    def places() -> Iterator[str]:
        with copy.open(encoding="utf-8") as file:
            yield from (f"line {number}" for number, line in enumerate(file, 1) if line.strip(" \t\n\v\f"))

    return Source(
        [],
        "(SELECT row_number() OVER () AS row, json::VARCHAR AS json "
        f"FROM read_json_objects({location(copy)}, format={layout}, hive_partitioning=false))",
        [],
        "true",
        broken="NOT coalesce(json LIKE '{%', false)",
        problem="is not a JSON object",
        places=places if lines else None,
    )
