"""A small table as a list of rows."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamrep.core.errors import InputError
from streamrep.tables.numbers import read_numbers
from streamrep.tables.options import TableOptions
from streamrep.tables.table import open_table


@dataclass(frozen=True, slots=True)
class Row:
    """One row. `row[role]` is its text, or a float for a number; None if it or its column is absent."""

    values: dict[str, Any]
    #: The file and line, for messages.
    where: str
    _header: dict[str, str]

    def __getitem__(self, role: str) -> Any:
        return self.values.get(role)

    def error(self, role: str, problem: str) -> InputError:
        """The error for one cell. `problem` follows the cell's value: "is not a colour"."""
        found = "the cell is empty" if self[role] is None else f"{self[role]!r} {problem}"
        return InputError(f"{self.where}, column {self._header.get(role, role)!r}: {found}")


def read_rows(
    source: Any,
    columns: Mapping[str, Sequence[str]],
    *,
    numbers: Collection[str] = (),
    optional: Collection[str] = (),
    encoding: str = "utf-8",
) -> list[Row]:
    """Every row of a file or a data frame, in order.

    Args:
        columns: For each role, the header names that its column may go by.
        numbers: The roles to read as numbers. Others stay text.
        optional: The roles whose column may be missing, and whose cells may be empty.
    """
    known = [name for names in columns.values() for name in names]
    with open_table(source, known, TableOptions(encoding=encoding)) as table:
        found = {role: table.find(role, names, role not in optional) for role, names in columns.items()}
        places = {role: place for role, place in found.items() if place is not None}
        table.load({f"c{place}": place for place in places.values()})
        values = []
        for role, place in places.items():
            if role not in optional:
                table.require(f"c{place}")
            cell = f"c{place}"
            values.append(read_numbers(table, cell, required=False) if role in numbers else table.text(cell))
        header = {role: table.header[place] for role, place in places.items()}
        lines = list(table.places())
        return [
            Row(
                dict(zip(places, cells, strict=True)),
                lines[row - 1] if row <= len(lines) else f"{table.name}, row {row}",
                header,
            )
            for row, *cells in table.db.sql(
                f"SELECT row, {', '.join(values)} FROM cells ORDER BY row"
            ).fetchall()
        ]
