"""What a column of attributes holds: numbers, categories, tags, vectors or text."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np

from streamrep.core.text import fold
from streamrep.core.text_parsing import MAX_EXACT
from streamrep.tables.names import is_label, is_named_as, plain
from streamrep.tables.numbers import any_reading, is_gap, read_numbers
from streamrep.tables.table import Table
from streamrep.tables.times import dates_in

Kind = Literal["number", "category", "tags", "vector", "text"]

_SAMPLE = 500
#: No category is longer than this, and few have as many words in a row.
_LONGEST_LABEL, _PROSE_WORDS = 1_024, 6
_MARKUP = re.compile(r"(?is)<(style|script)\b[^<]*</\1>|</?[a-z!][^<>]*>|\\n")
_LEVEL = " > "


@dataclass(frozen=True, slots=True, eq=False)
class Attribute:
    """How one column is read: `sql` selects its cells, and `values` turns those into Python's.

    Attributes:
        dated: Its numbers are dates, as Unix seconds.
    """

    name: str
    kind: Kind
    sql: str
    dated: bool = False
    _spellings: dict[str, str] = field(default_factory=dict)

    def values(self, cells: Sequence[Any]) -> list[Any]:
        """None is a gap. Categories that differ only in case or Unicode form take their first spelling."""
        if self.kind == "category":
            spelled = {cell: cell and self._spelled(cell) for cell in dict.fromkeys(cells)}
            return [spelled[cell] for cell in cells]
        if self.kind == "tags":
            tags = dict.fromkeys(filter(None, chain.from_iterable(filter(None, cells))))
            paths = {tag: [self._spelled(path) for path in _with_parents(tag)] for tag in tags}
            lists = (chain.from_iterable(paths[tag] for tag in cell or () if tag) for cell in cells)
            return [tuple(dict.fromkeys(one)) or None for one in lists]
        if self.kind == "vector":
            return [np.array(cell, np.float64) if cell else None for cell in cells]
        if self.kind == "text" and not is_label(self.name):
            return [cell and _without_markup(cell) for cell in cells]
        return list(cells)

    def _spelled(self, category: str) -> str:
        return self._spellings.setdefault(fold(category), category)


def _with_parents(tag: str) -> list[str]:
    """`Clothing > Hats` is `Clothing` too."""
    path = tag.split(_LEVEL, 8)
    return [_LEVEL.join(path[:depth]) for depth in range(len(path), 0, -1)]


def _without_markup(text: str) -> str | None:
    bare = _MARKUP.sub(" ", text)
    return text if bare == text else " ".join(html.unescape(bare).split()) or None


def sample_of(table: Table, role: str) -> list[str]:
    """Some of a column's different cells, as text. They do not depend on the order of the rows."""
    return table.column(
        f"SELECT left(cell, {2 * _LONGEST_LABEL}) "
        f"FROM (SELECT DISTINCT {table.text(role)} AS cell FROM cells) "
        f"WHERE cell != '' ORDER BY hash(cell) LIMIT {_SAMPLE}"
    )


def read_column(
    table: Table, role: str, declared: str | None = None, sample: Sequence[str] | None = None
) -> Attribute:
    """Tell what a loaded column holds, and refuse the cells that do not fit.

    Args:
        declared: "text", "categorical" or "tags", if the caller says so.
        sample: What `sample_of` gives, if it is at hand.
    """
    name, kind, cell = table.column_name(role), table.type(role), table.text(role)
    if declared == "text":
        return Attribute(name, "text", cell)
    worded = declared is not None or is_named_as(name, "code") or _has_long_ids(table, role)
    sample = sample_of(table, role) if sample is None else sample
    if kind == "list" or (kind == "text" and 2 * sum(map(_is_bracketed, sample)) >= len(sample) > 0):
        vector = None if worded else _vector(table, role)
        return Attribute(name, "vector", vector) if vector else Attribute(name, "tags", table.members(role))
    if not worded and (number := _read_as_numbers(table, role, sample)):
        return number
    if kind != "text" and declared != "tags":
        return Attribute(name, "category", cell)
    if declared is None and _is_prose(table, role, sample):
        return Attribute(name, "text", cell)
    if separator := _separator(table, role, sample, declared):
        vector = _vector(table, role) if separator == "|" and not worded else None
        members = table.members(role, separator)
        return Attribute(name, "vector", vector) if vector else Attribute(name, "tags", members)
    if declared is None and any(_LEVEL in one for one in sample):
        return Attribute(name, "tags", f"[{cell}]")
    return Attribute(name, "category", cell)


def _is_bracketed(cell: str) -> bool:
    return cell.startswith("[") and (cell.endswith("]") or len(cell) > _LONGEST_LABEL)


def _has_long_ids(table: Table, role: str) -> bool:
    """Whether it has a whole number that a float would round. A time in nanoseconds may be rounded."""
    if table.type(role) not in ("integer", "text", "list") or "time" in plain(table.column_name(role)):
        return False
    cell = table.text(role)
    whole = f"regexp_extract({cell}, '(?:^-?|[\\[|]|^\\[.*[, ])(\\d{{16,}})(?:$|[\\]|,])', 1)"
    return table.any(f"regexp_matches({cell}, '\\d{{16}}') AND try_cast({whole} AS DOUBLE) >= {MAX_EXACT}")


def _read_as_numbers(table: Table, role: str, sample: Sequence[str]) -> Attribute | None:
    name, kind = table.column_name(role), table.type(role)
    if kind == "time":
        return Attribute(name, "number", f'"{role}" / 1e6', dated=True)
    if kind == "text" and not any(re.search(r"(?i)\d|^(true|false)$", x) and len(x) <= 64 for x in sample):
        return None
    if kind in ("integer", "float") or (kind == "text" and _holds_numbers(table, role)):
        return Attribute(name, "number", read_numbers(table, role, required=False))
    dates = dates_in(table, role) if kind == "text" else None
    return Attribute(name, "number", dates, dated=True) if dates else None


def _holds_numbers(table: Table, role: str) -> bool:
    """Whether most of a text column is numbers. The rest must then be gaps. Codes such as 007 are none."""
    codes, others, piped = table.one(
        f"SELECT count(*) FILTER (regexp_full_match({role}, '''?0\\d+')), "
        f"count({role}) - count(*) FILTER (isfinite(try_cast({role} AS DOUBLE))), "
        f"bool_or(contains({role}, '|')) FROM cells"
    )
    name = table.column_name(role)
    if codes or piped or not others or is_named_as(name, "tags"):
        return not (codes or others)
    gap, either = is_gap(table, role), any_reading(role)
    numbers, cells = table.one(
        f"SELECT coalesce(sum(n) FILTER ({either} IS NOT NULL), 0), coalesce(sum(n), 0) "
        f"FROM (SELECT {role}, count(*) AS n FROM cells WHERE NOT {gap} GROUP BY 1)"
    )
    lenient = is_named_as(name, "mixed") or is_named_as(name, "identifier") or is_named_as(name, "text")
    if 2 * numbers <= cells or (numbers < cells and lenient):
        return False
    table.db.execute(f"UPDATE cells SET {role} = NULL WHERE {role} IS NOT NULL AND {gap}")
    table.reject(
        f"{role} IS NOT NULL AND {either} IS NULL",
        role,
        "is not a number, as most of the column is; if these are categories, "
        f"say so with {table.options.spell('categorical')}",
    )
    return True


def _is_prose(table: Table, role: str, sample: Sequence[str]) -> bool:
    """By its name; or by sentences that few rows share; or by a cell that no label could hold."""
    name = table.column_name(role)
    if is_named_as(name, "text"):
        return True
    if is_named_as(name, "tags") or is_named_as(name, "category"):
        return False
    runs = [max(len(run.split()) for run in re.split(r"[|>,;]", cell)) for cell in sample]
    different, cells, longest = table.one(
        f"SELECT count(DISTINCT {role}), count({role}), "
        f"max(length({role})) FILTER (NOT contains({role}, '|')) FROM cells"
    )
    wordy = 2 * sum(run >= _PROSE_WORDS for run in runs) >= len(runs) > 0
    return bool((wordy and 2 * different > cells) or (longest or 0) > _LONGEST_LABEL)


def _separator(table: Table, role: str, sample: Sequence[str], declared: str | None) -> str | None:
    """What parts a column's tags. A bar always does; a comma or a semicolon does in a column of lists."""
    named = declared == "tags" or (declared is None and is_named_as(table.column_name(role), "tags"))
    marks = [mark for mark in "|,;" if mark == "|" or named or (not declared and _are_lists(sample, mark))]
    cell = table.text(role)
    listed = f"({cell} LIKE '[\"%\"]')"  # some of a JSON file's cells may be lists
    counts = ", ".join(f"count(*) FILTER (contains({cell}, '{mark}') OR {listed})" for mark in marks)
    found = dict(zip(marks, table.one(f"SELECT {counts} FROM cells"), strict=True))
    best = max(found, key=found.__getitem__)
    return best if found[best] or declared == "tags" else None


def _are_lists(sample: Sequence[str], mark: str) -> bool:
    """Whether what follows the mark in one cell often leads another, unlike that of `Paris, France`."""
    lists = [[fold(part) for part in cell.split(mark)] for cell in sample]
    firsts, several = {parts[0] for parts in lists}, [parts for parts in lists if len(set(parts)) > 1]
    return 2 * sum(not firsts.isdisjoint(parts[1:]) for parts in several) >= len(several) > 0


def _vector(table: Table, role: str) -> str | None:
    """SQL for a column of lists as vectors, unless they are tags.

    Words are tags. So are whole numbers, if they are written `1|5` or the lists differ in length.
    """
    stored = table.one(f"SELECT any_value(typeof({role})) FROM cells")[0] or ""
    if table.type(role) == "list" and stored.startswith("VARCHAR"):
        return None
    members = role if table.type(role) == "list" else table.members(role)
    vector = f"try_cast({members} AS DOUBLE[])"
    size, sizes, words, fractions = table.one(
        "SELECT mode(len(v)), count(DISTINCT len(v)), bool_or(v IS NULL OR list_count(v) < list_count(m)), "
        "bool_or(len(list_filter(v, lambda x: x != floor(x))) > 0) "
        f"FROM (SELECT {members} AS m, {vector} AS v FROM cells) WHERE len(m) > 0"
    )
    piped = table.type(role) == "text" and table.any(f"{role} NOT LIKE '[%]' OR contains({role}, '\"')")
    if size is None or words or (not fractions and (piped or sizes > 1)):
        return None
    table.reject(f"len({vector}) NOT IN (0, {size})", role, f"does not have {size} numbers, as the others do")
    finite = f"len(list_filter({vector}, lambda x: abs(x) <= 1e30))"
    table.reject(f"{finite} < len({vector})", role, "holds something that is not a finite number")
    return vector
