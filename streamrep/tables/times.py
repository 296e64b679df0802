"""SQL that reads a column as times, in the one spelling that fits the whole column."""

import re
from typing import NamedTuple

import duckdb

from streamrep.core.errors import InputError
from streamrep.tables.names import words
from streamrep.tables.numbers import any_reading, reading
from streamrep.tables.sql import literal
from streamrep.tables.table import Table

_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_ZONED = ("%a %d %b %Y %H:%M:%S %z", "%a %d %b %Y %H:%M:%S GMT")
_NAMED = ("%d %b", "%d %B", "%b %d", "%B %d", "%a %d %b", "%A %d %B", "%a %b %d", "%A %B %d")
#: A time of day and its offset from UTC, with whatever Go or JavaScript write after that.
_OFFSET = r"(:\d\d(?:\.\d+)?(?: [AP]M)?) ?(?:UTC|GMT)?([-+]\d\d):?(\d\d)(?: .*)?$"
#: Go writes the first day of the year 1 for a time that was never set.
_UNSET = "starts_with({}, '0001-01-01')"
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
#: Seconds from 1970 to about 1980 and 2100. A number between them, in some unit, is taken for a Unix time.
_EPOCHS = (3e8, 4.2e9)
#: What a spreadsheet calls the same days, and the first day of 1970.
_SERIALS, _SERIAL_1970 = (29_100, 74_000), 25_569
_UNITS = {1: "seconds", 10**3: "milliseconds", 10**6: "microseconds", 10**9: "nanoseconds"}


class Times(NamedTuple):
    """SQL for numbers that sort exactly, and how many of their units make a second."""

    sql: str
    per_second: int = 10**6
    #: The columns that they come from.
    roles: tuple[str, ...] = ("time",)


def read_times(table: Table) -> Times | None:
    """The times in the role `time`, which are all numbers or all dates. None if it has no cell.

    If the role `date` is loaded too and `time` holds times of day, the two are put together.
    """
    if "time" not in table.roles or not table.any("time IS NOT NULL"):
        return None
    clock = _clock(table) if "date" in table.roles and table.type("time") != "time" else None
    if clock is None:
        return _without_unset(table, _read(table, "time"))
    table.reject(f"({clock}) IS NULL", "time", "is not a time of day, as the others are")
    day = _read(table, "date")
    # Numbered days, such as a spreadsheet's, come as plain numbers.
    numbered = day.per_second == 1 and not table.any(f"{day.sql} >= {_EPOCHS[0]}")
    return Times(
        f"({day.sql} * {86_400 if numbered else 1 / day.per_second}::DOUBLE + {clock})", 1, ("date", "time")
    )


def _without_unset(table: Table, times: Times) -> Times | None:
    """Rows whose time was never set count as the earliest."""
    if table.type("time") != "text" or not table.any(_UNSET.format("time")):
        return times
    (first,) = table.one(f"SELECT min({times.sql}) FROM cells WHERE NOT {_UNSET.format('time')}")
    return None if first is None else times._replace(sql=f"greatest({times.sql}, {first})")


def _clock(table: Table) -> str | None:
    """SQL for seconds since midnight, if most cells are times of day: 23:05, 11:05 PM, 2305 or 230500."""
    cell = table.text("time")
    spaced = f"regexp_replace({cell}, '[ \u00a0\u202f]+', ' ', 'g')"
    written = f"epoch(try_strptime({spaced}, {list(_CLOCKS)})::TIME)"
    number = f"try_cast({cell} AS DOUBLE)"
    cells, clocks, numbers, most = table.one(
        f"SELECT count({cell}), count({written}), count({number}), max(abs({number})) FROM cells"
    )
    if 2 * clocks > cells:
        return written
    if 2 * numbers <= cells or not most < 240_000:
        return None
    if most <= 24:
        return f"({number} * 3600)"
    digits = f"({number} * {100 if most <= 2_400 else 1})"
    hours, minutes, seconds = f"floor({digits} / 10000)", f"floor({digits} / 100) % 100", f"{digits} % 100"
    if table.any(f"{minutes} >= 60 OR {seconds} >= 60"):
        return number
    return f"({hours} * 3600 + {minutes} * 60 + {seconds})"


def _read(table: Table, role: str) -> Times:
    date_format = table.options.date_format
    cell, problem = table.text(role), "is not a number, as the other times are"
    if table.type(role) == "time":
        times = Times(f'"{role}"')
    elif date_format is not None:
        times = Times(f"epoch_us({_formatted(table, cell, date_format)})")
        problem = f"does not fit the date format {date_format!r}"
    elif table.type(role) in ("integer", "float") or _mostly_numbers(table, cell):
        times = _numbered(table, role)
    else:
        times = Times(f"epoch_us({_dated(table, role)})")
        problem = (
            f"is not a date like the others; give its spelling with {table.options.spell('date_format')}"
        )
    table.reject(f"({times.sql}) IS NULL", role, problem)
    return times


def _mostly_numbers(table: Table, cell: str) -> bool:
    sample = f"(FROM cells WHERE {cell} IS NOT NULL LIMIT 200)"
    return any(
        table.one(f"SELECT 2 * count({number}) > count(*) FROM {sample}")[0]
        for number in (f"try_cast({cell} AS DOUBLE)", any_reading(cell))
    )


def _numbered(table: Table, role: str) -> Times:
    """Unix times in any one unit, dates such as 20240131, or numbers that only give an order."""
    value, cell = reading(table, role), table.text(role)
    value = f"if(abs({value}) <= 1e30, {value}, NULL)"
    least, most = table.one(f"SELECT coalesce(min({value}), 0), coalesce(max({value}), 0) FROM cells")
    if (spelling := _COMPACT.get(len(f"{most:.0f}"))) and f"{least:.0f}"[:2] in ("19", "20"):
        compact = f"epoch_us(try_strptime({cell}, '{spelling}'))"
        if not table.any(f"{value} IS NOT NULL AND {compact} IS NULL"):
            return Times(compact)
    within = {unit: f"{value} BETWEEN {_EPOCHS[0] * unit} AND {_EPOCHS[1] * unit}" for unit in _UNITS}
    units = [unit for unit in _UNITS if least <= _EPOCHS[1] * unit and most >= _EPOCHS[0] * unit]
    if len(units) > 1:
        units = [unit for unit in units if table.any(within[unit])]
        # A counter that runs through two such ranges has values between them, too.
        if len(units) > 1 and not table.any(f"{value} > 0 AND NOT ({' OR '.join(within.values())})"):
            small, large = _UNITS[units[0]], _UNITS[units[-1]]
            (row,) = table.one(f"SELECT min(row) FROM cells WHERE {within[units[-1]]}")
            raise table.error(row, role, f"is in {large}, but other times are in {small}; use one unit")
    serial = _SERIALS[0] < least <= most < _SERIALS[1]
    if serial and re.search(r"\b(date|datetime|at)\b", words(table.column_name(role))):
        return Times(f"round(({value} - {_SERIAL_1970}) * 86400, 3)", 1)
    if serial and role == "time":
        table.notes.append(
            f"{table.column_name(role)!r} may hold a spreadsheet's days, but is read as seconds."
        )
    if 2**53 < most < 2**63 and least >= 0 and table.type(role) != "float":  # too long for a float
        value = f"try_cast({cell} AS BIGINT)"
    return Times(value, units[0] if len(units) == 1 else 1)


def dates_in(table: Table, role: str) -> str | None:
    """SQL for a column of attributes as Unix seconds, if each of its cells is plainly a date."""
    cell = table.text(role)
    if table.any(
        f"NOT regexp_matches({cell}, '\\d.*[-/., ].*\\d\\d') OR length({cell}) NOT BETWEEN 6 AND 64"
    ):
        return None
    if (date_format := table.options.date_format) is not None:
        dates = _formatted(table, cell, date_format)
        if not table.any(f"{cell} IS NOT NULL AND {dates} IS NULL"):
            return f"epoch({dates})"
    try:
        dates = _dated(table, role)
    except InputError:
        name = table.column_name(role)
        table.notes.append(f"{name!r} may put the day or the month first, so its dates count as categories.")
        return None
    if table.any(f"{cell} IS NOT NULL AND {dates} IS NULL"):
        return None
    return f"if({_UNSET.format(cell)}, NULL, epoch({dates}))"


def _formatted(table: Table, cell: str, date_format: str) -> str:
    dates = f"try_strptime({cell}, {literal(date_format)})"
    try:
        table.one(f"SELECT count({dates}) FROM (FROM cells LIMIT 1)")
    except duckdb.Error:
        raise InputError(f"the date format {date_format!r} is not a strptime format") from None
    return dates


def _iso(cell: str) -> str:
    """A cell as an ISO 8601 date or time, or NULL. A space may come before its offset."""
    joined = f"regexp_replace({cell}, '{_OFFSET}', '\\1\\2:\\3')"
    tight = f"if(regexp_matches({cell}, ' (UTC|GMT)?[-+]'), {joined}, {cell})"
    return f"if(regexp_matches({cell}, '^\\d{{4}}'), try_cast({tight} AS TIMESTAMPTZ), NULL)"


def _dated(table: Table, role: str) -> str:
    cell = table.text(role)
    if table.one(f"SELECT count({cell}) = count({_iso(cell)}) FROM cells")[0]:
        return _iso(cell)
    # Trying every spelling is slow, so each different cell is read once.
    day, month = (f"coalesce({_iso('cell')}, {_dates('cell', order)})" for order in ("%d %m", "%m %d"))
    table.db.execute(
        f"CREATE OR REPLACE TABLE dates AS SELECT cell, row, {day} AS a, {month} AS b "
        f"FROM (SELECT {cell} AS cell, min(row) AS row FROM cells GROUP BY 1)"
    )
    days, months = table.one("SELECT count(a), count(b) FROM dates")
    best = "a" if days >= months else "b"
    if days == months:
        row, matters = table.one(
            "SELECT min(row) FILTER (a != b), bool_or(swapped) "
            "FROM (SELECT *, b < lag(b) OVER (ORDER BY a, b) AS swapped FROM dates)"
        )
        way = f"say which with {table.options.spell('date_format')}, as in %d/%m/%Y"
        if row is not None and matters:
            raise table.error(row, role, f"may put the day or the month first; {way}")
        if row is not None:
            name = table.column_name(role)
            table.notes.append(f"{name!r} is read with the day first, but the month may be first; {way}.")
    table.db.execute(
        f"ALTER TABLE cells ADD COLUMN _{role}_date TIMESTAMPTZ; "
        f"UPDATE cells SET _{role}_date = {best} FROM dates WHERE dates.cell = {cell}"
    )
    return f"_{role}_date"


def _dates(cell: str, order: str) -> str:
    """Readings, for `coalesce`, of a date with any of the usual marks between its parts."""
    dates = [f"{start} {year}" for start in (order, *_NAMED) for year in ("%y", "%Y")] + ["%Y %m %d"]
    formats = ", ".join(literal(f"{date} {clock}".strip()) for date in dates for clock in ("", *_CLOCKS))
    local = f"regexp_replace({cell}, '{_OFFSET}', '\\1')"
    hours, minutes = (f"regexp_extract({cell}, '{_OFFSET}', {group})" for group in (2, 3))
    offset = f"coalesce(try_cast(ltrim({hours}, '+') || ':' || {minutes} AS INTERVAL), INTERVAL 0 HOUR)"
    spaced = f"regexp_replace({local}, '[-/, \u00a0\u202f]+', ' ', 'g')"
    spaced = f"regexp_replace({spaced}, '^(\\d+)\\. ?(\\w+)\\.? ?(\\d+)', '\\1 \\2 \\3')"
    mailed = ", ".join(f"try_strptime(replace({cell}, ',', ''), {literal(zoned)})" for zoned in _ZONED)
    return f"(try_strptime({spaced}, [{formats}]) - {offset})::TIMESTAMPTZ, {mailed}"
