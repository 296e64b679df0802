"""SQL that reads a column as numbers, in the one spelling that fits the whole column."""

from streamrep.core.text_parsing import CURRENCY
from streamrep.tables.sql import bound, literal
from streamrep.tables.table import Table

#: WooCommerce writes `parent` for a variation that has no number of its own.
_MISSING = "('na', 'n/a', '#n/a', 'nan', 'null', 'none', '-', '?', 'parent')"


def is_gap(table: Table, role: str) -> str:
    """SQL for whether a cell of a column of numbers is empty, or says that it is."""
    said = f' OR lower("{role}") IN {_MISSING}' if table.type(role) == "text" else ""
    return f'("{role}" IS NULL{said})'


def read_numbers(table: Table, role: str, required: bool = True) -> str:
    """SQL for a role's cells as finite numbers, whichever decimal mark they use. Refuses other cells."""
    value = reading(table, role)
    empty = "" if required else f'"{role}" IS NOT NULL AND '
    table.reject(f"{empty}NOT coalesce(abs({value}) <= 1e30, false)", role, "is not a finite number")
    return value


def read_numbers_or_gaps(table: Table, role: str) -> str:
    """As `read_numbers`, with NULL for a cell that is empty or says so."""
    if table.any(f'"{role}" IS NOT NULL AND {is_gap(table, role)}'):
        table.replace({role: f'if({is_gap(table, role)}, NULL, "{role}")'})
    return read_numbers(table, role, required=False)


def any_reading(cell: str) -> str:
    """A cell as a number with either decimal mark, or NULL."""
    return f"coalesce(try_cast({cell} AS DOUBLE), {_spelled(cell, '.', ',')}, {_spelled(cell, ',', '.')})"


def reading(table: Table, role: str) -> str:
    """The reading, with decimal points or with decimal commas, that fits more of the column."""
    if table.type(role) in ("integer", "float"):
        return f'"{role}"::DOUBLE'
    cell = table.text(role)
    simple, point, comma = f"try_cast({cell} AS DOUBLE)", _spelled(cell, ".", ","), _spelled(cell, ",", ".")
    fits, has_point = table.one(
        f"SELECT count({cell}) = count({simple}), bool_or(contains({cell}, '.')) FROM cells"
    )
    if fits and (
        table.delimiter is None or not has_point or table.any(f"{simple} IS NOT NULL AND {comma} IS NULL")
    ):
        return simple
    sign = f"nullif(regexp_extract({cell}, '{CURRENCY}'), '')"
    points, commas, differs, has_comma, first = table.one(
        f"SELECT count({point}), count({comma}), min(row) FILTER ({point} != {comma}), "
        f"bool_or(contains({cell}, ',')), arg_min({sign}, row) FROM cells"
    )
    if first:
        table.reject(f"{sign} != '{first}'", role, f"is in another currency than the column's {first}")
    if points != commas or differs is None:
        return point if points >= commas else comma
    # The column holds only the likes of 1,234 or 1.234, so other columns must show the decimal mark. Or the
    # delimiter does, if the mark is its usual one: spreadsheets use semicolons where the comma is taken.
    marks = {mark for mark in ".," if _shows_decimal(table, mark)}
    if (table.delimiter == ";") == has_comma:
        marks = {"," if has_comma else "."} | (marks if len(marks) == 1 else set())
    if len(marks) == 1:
        return point if marks == {"."} else comma
    raise table.error(
        differs,
        role,
        f"may hold a decimal {'comma' if has_comma else 'point'} or a thousands mark; "
        "leave out thousands marks, or write four decimals",
    )


def _spelled(cell: str, decimal: str, grouping: str) -> str:
    """A cell as a number with these marks, or NULL. True is 1, 5% is 0.05, and (2) and 2- are -2.

    A currency is nothing, and nor is the apostrophe by which an export keeps -1 from being a formula.
    """
    sign = literal(f"^(-?)(?:{CURRENCY})[ \u00a0]?|[ \u00a0]?(?:{CURRENCY})$")
    signed = f"replace(ltrim({cell}, ''''), '\u2212', '-')"
    signed = f"regexp_replace({signed}, '^\\((.+)\\)$|^(.+)-$', '-\\1\\2')"
    bare = f"regexp_replace({signed}, {sign}, '\\1')"
    marks = f"[{grouping} '\u2019\u00a0\u202f]"
    grouped = literal(rf"[-+]?[1-9]\d{{0,2}}({marks}\d{{3}})+([{decimal}]\d*)?")
    digits = (
        f"CASE WHEN regexp_full_match(it, {grouped}) THEN regexp_replace(it, {literal(marks)}, '', 'g') "
        f"WHEN NOT contains(it, '{grouping}') THEN rtrim(it, '% \u00a0') END"
    )
    return bound(
        bare,
        f"coalesce(try_cast(replace({digits}, ',', '.') AS DOUBLE) / if(suffix(it, '%'), 100, 1), "
        "CASE lower(it) WHEN 'true' THEN 1 WHEN 'false' THEN 0 END)",
    )


def _shows_decimal(table: Table, mark: str) -> bool:
    """Whether some cell is a number in which this mark cannot be grouping thousands."""
    pattern = rf"'[-+]?(0[{mark}]\d+|\d+[{mark}](\d\d?|\d{{4,}}))'"
    return table.any(" OR ".join(f"regexp_full_match({table.text(role)}, {pattern})" for role in table.roles))
