"""Workbooks of Excel and OpenDocument, through python-calamine. `book.xlsx#Orders` names a sheet."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from streamrep.core.errors import InputError
from streamrep.tables.delimited import HEADER_WITHIN, csv_source
from streamrep.tables.files import check_file
from streamrep.tables.names import plain
from streamrep.tables.sources import MAX_COLUMNS, Source

_WORKBOOK = re.compile(r"(.*\.(?:xlsx|xlsm|xlsb|xls|ods))(?:#(.+))?", re.IGNORECASE | re.DOTALL)
#: A spreadsheet keeps 15 digits of a number, so a longer one is written in a form that is no id.
_EXACT = 1e15


class _Sheet(NamedTuple):
    name: str
    #: How many of the caller's names its header holds.
    known: int
    header: list[str]
    #: The rows below the header, with their numbers.
    rows: Iterator[tuple[int, list[Any]]]


def split_sheet(path: Path) -> tuple[Path, str | None] | None:
    """A workbook's file and the sheet that is named after it. None if the path is no workbook's."""
    found = _WORKBOOK.fullmatch(str(path))
    return (Path(found[1]), found[2]) if found else None


def tables_in(path: Path) -> list[Path]:
    """A path for each table of a workbook, or the path itself if it stands for one table."""
    if split_sheet(path) != (path, None):
        return [path]
    with _opened(path) as book:
        filled = [
            name for name in _visible(book) if book.get_sheet_by_name(name, load_merged_cells=False).height
        ]
    return [path] if _is_series(filled) else [Path(f"{path}#{name}") for name in filled]


def open_workbook(path: Path, sheet: str | None, copy: Path, names: Collection[str], about: str) -> Source:
    """The sheet that is named, or whose name matches `about`, or else whose header has most of `names`."""
    with _opened(path) as book:
        every = _visible(book)
        if sheet is None:
            wanted = [name for name in every if about and re.fullmatch(about, plain(name))] or every
        elif not (wanted := [name for name in book.sheet_names if plain(name) == plain(sheet)]):
            raise InputError(f"{path} has no sheet {sheet!r}; it has {', '.join(map(repr, every))}")
        known = set(map(plain, names))
        sheets = _best(path, [found for name in wanted if (found := _read_top(book, name, known))])
        header, spans = sheets[0].header, []
        with copy.open("w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
            for one in sheets:
                numbers = range(0)
                for number, row in one.rows:
                    writer.writerow(map(_text, row[: len(header)]))
                    numbers = range(numbers.start or number, number + 1)
                spans.append((one.name, numbers))
    source = csv_source(copy, header, ",", quoted=True, padded=True)
    source.delimiter = None  # numbers are written with a point, whatever the author's language
    source.places = lambda: (f"sheet {name!r}, row {row}" for name, rows in spans for row in rows)
    if len(every) > 1 and sheet is None:
        source.notes.append(f"Of the sheets of {path}, {', '.join(repr(x.name) for x in sheets)} was read.")
    return source


@contextmanager
def _opened(path: Path) -> Iterator[CalamineWorkbook]:
    check_file(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            yield book
    except CalamineError as error:
        raise InputError(f"cannot read {path} as a workbook: {str(error)[:300]}") from None
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def _visible(book: CalamineWorkbook) -> list[str]:
    shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    return [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]


def _read_top(book: CalamineWorkbook, name: str, known: set[str]) -> _Sheet | None:
    """Find a sheet's header, as that of a text table is found. None for an empty sheet."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    if sheet.width > MAX_COLUMNS:
        raise InputError(f"the sheet {name!r} has {sheet.width:,} columns; the limit is {MAX_COLUMNS:,}")
    top = [[_text(cell).strip() for cell in row] for row in islice(sheet.iter_rows(), HEADER_WITHIN)]
    fits = {
        at: (len(known.intersection(map(plain, row))), sum(map(bool, row)) > 1)
        for at, row in enumerate(top)
        if any(row)
    }
    if not fits:
        return None
    at = max(fits, key=fits.__getitem__)
    width = max(place for place, cell in enumerate(top[at]) if cell) + 1
    return _Sheet(name, fits[at][0], top[at][:width], islice(enumerate(sheet.iter_rows(), 1), at + 1, None))


def _best(path: Path, sheets: list[_Sheet]) -> list[_Sheet]:
    if not sheets:
        raise InputError(f"{path} is empty, or its first {HEADER_WITHIN} rows hold no header")
    most = max(sheet.known for sheet in sheets)
    best = [sheet for sheet in sheets if sheet.known == most]
    if any(sheet.header != best[0].header for sheet in best) or not _is_series([x.name for x in best]):
        raise InputError(
            f"{path}: the sheets {' and '.join(repr(sheet.name) for sheet in best[:5])} could each be "
            f"the table; name the right one, as in {f'{path}#{best[0].name}'!r}"
        )
    return best


def _is_series(names: Sequence[str]) -> bool:
    """Whether sheets are the parts of one table, as `Year 2010` and `Year 2011` are."""
    return len({re.sub(r"\d+", "", name) for name in names}) < 2


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        return f"{cell:.14E}" if abs(cell) >= _EXACT else f"{cell:.15g}"
    return str(cell)
