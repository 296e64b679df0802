"""A catalogue's rows that are variants of one product, and those that it keeps off offer."""

from collections.abc import Sequence
from typing import Any

from streamrep.tables import names
from streamrep.tables.columns import Kind
from streamrep.tables.names import HIDING, is_among, is_label, is_named_as, plain
from streamrep.tables.sql import literals
from streamrep.tables.table import Table

Column = tuple[Kind, list[Any]]


def find_parent(table: Table) -> int | None:
    """The place of WooCommerce's `Parent`, in which a row of the type `variation` names its product."""
    if not any(plain(name) == "type" for name in table.header):
        return None
    return table.find("parent", ["parent"], required=False)


def repeats_ids(table: Table, key: int) -> bool:
    """Whether the header tells of a row for each variant or image, under its product's id."""
    varied = any(plain(name).startswith(("variant", "option1")) for name in table.header)
    return is_among(table.header[key], names.HANDLES) or varied


def owners_by_parent(table: Table, ids: Sequence[str | int], role: str, named: bool) -> list[str | int]:
    """The id of each row's product. A parent is written as its id, as `id:` and its id, or as its SKU."""

    def cells(*wanted: str) -> list[Any]:
        found = [role for role in table.roles if is_among(table.column_name(role), wanted)]
        return table.column(f"SELECT {table.text(found[0]) if found else 'NULL'} FROM cells ORDER BY row")

    known = {sku: one for sku, one in zip(cells("sku"), ids, strict=True) if sku is not None}
    known |= {f"id:{cell}": one for cell, one in zip(cells("id"), ids, strict=True)}
    known = {str(one): one for one in ids} | known
    parents = table.column(f"SELECT {table.text(role)} FROM cells ORDER BY row")
    varies = [named or "variation" in (kind or "").lower() for kind in cells("type")]
    rows = zip(ids, parents, varies, strict=True)
    owners = {str(one): known.get(parent, one) if is_variant else one for one, parent, is_variant in rows}
    # A variant of a variant stays an item, so that parents in a ring lose nothing.
    return [owner if owners[str(owner := owners[str(one)])] == owner else one for one in ids]


def hiding(table: Table, role: str, named: bool) -> str | None:
    """SQL for whether a row's cell keeps it off offer. None if the column is of another meaning."""
    cells = next((x for name, x in HIDING.items() if plain(name) == plain(table.column_name(role))), None)
    cell = f"lower(ltrim({table.text(role)}, ''''))"
    if cells is None:
        cells = (*names.YES, *HIDING["status"]) if named else ()
    elif cells[0] in names.YES + names.NO and not named:
        flags = literals((*names.YES, *names.NO, *cells))
        cells = () if table.any(f"{cell} NOT IN {flags}") else cells  # such as the year of publication
    return f"({cell} IN {literals(cells)})" if cells else None


def merge(name: str, column: Column, groups: Sequence[Sequence[int]], inherits: bool) -> Column:
    """One value for each group of rows, whose first row is the product's own.

    A price is the lowest, a stock is the sum, and categories that differ become tags.

    Args:
        inherits: The product's own row speaks for all, wherever it has a value.
    """
    kind, cells = column
    own = inherits and not is_named_as(name, "identifier")
    found = [
        [cells[rows[0]]] if own and cells[rows[0]] is not None else [cells[row] for row in rows]
        for rows in groups
    ]
    found = [[value for value in values if value is not None] for values in found]
    if kind == "number" and (is_named_as(name, "price") or is_named_as(name, "stock")):
        join: Any = min if is_named_as(name, "price") else sum
        return kind, [join(values) if values else None for values in found]
    if kind == "number" and is_named_as(name, "identifier") and any(len(set(x)) > 1 for x in found):
        return "tags", [tuple(dict.fromkeys(f"{x:.16g}" for x in values)) or None for values in found]
    if kind == "category" and not is_label(name) and any(len(set(values)) > 1 for values in found):
        return "tags", [tuple(dict.fromkeys(values)) or None for values in found]
    if kind == "tags":
        return kind, [
            tuple(dict.fromkeys(tag for tags in values for tag in tags)) or None for values in found
        ]
    return kind, [values[0] if values else None for values in found]
