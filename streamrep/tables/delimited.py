"""Text tables: find the header and the delimiter, and check the quotes. DuckDB then reads the rows.

DuckDB's own sniffer is led astray by titles and by commas in free text, so the delimiter is the one that
parts some line near the top into the most column names that the caller knows.
"""

import csv
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

from streamrep.core.errors import InputError
from streamrep.tables.names import plain
from streamrep.tables.sources import MAX_COLUMNS, Column, Source, any_filled
from streamrep.tables.sql import SPACE, literal, location, trimmed

#: Given the first row of a table that seems to have no header, its columns' names, or None.
Layout = Callable[[list[str]], list[str] | None]

HEADER_WITHIN = 50
_LONGEST_LINE = 2_000_000
_SPARE = 3  # columns past the header's, to catch rows that are too long
#: Stands in for MovieLens's `::`, since Python's reader takes a delimiter of one character.
_COLONS = "\x1f"
_DELIMITERS = (",", ";", "\t", _COLONS, "|")
_OTHER_FORMATS = {("<?xml", "<rss"): ("XML", ".xml"), ('{"', '[{"'): ("JSON", ".json or .jsonl")}
_RECBOLE = re.compile(r"(.+):(token|float)(_seq)?")


class _Header(NamedTuple):
    known: int
    cells: list[str]
    delimiter: str
    #: It takes up the lines from `start` to just before `end`, counted from 0.
    start: int
    end: int


def open_delimited(
    file: IO[str], name: str, copy: Path, names: Collection[str], layout: Layout | None
) -> Source:
    top = [file.readline(_LONGEST_LINE) for _ in range(HEADER_WITHIN)]
    if "\0" in top[0]:
        raise UnicodeError
    for start, (format, suffix) in _OTHER_FORMATS.items():
        if top[0].lstrip().startswith(start):
            raise InputError(f"{name} holds {format}, so its name must end in {suffix}")
    header = _find_header(top, set(map(plain, names)))
    if header is None:
        raise InputError(f"{name} is empty, or its first {HEADER_WITHIN} lines hold no header")
    if len(header.cells) > MAX_COLUMNS:
        raise InputError(f"{name} has {len(header.cells):,} columns; the limit is {MAX_COLUMNS:,}")
    cells, delimiter, above, notes = header.cells, header.delimiter, header.end, []
    if not header.known and layout and (assumed := layout(cells)):
        cells, above = assumed, header.start
        notes.append(f"{name} has no header, so its columns are taken as MovieLens's: {', '.join(cells)}.")

    marks = _copy(chain(top[above:], _blocks(file)), copy, delimiter)
    quoted = '"' in marks and delimiter != _COLONS
    if quoted and (line := _stray_quote(copy, delimiter, len(cells))):
        if delimiter != "\t" or '"' in "".join(top[header.start : above]):
            raise InputError(
                f"{name}, line {above + line} has a quote that is not closed properly, "
                f"or a cell of more than {csv.field_size_limit():,} characters"
            )
        quoted = False
        notes.append(f"A quotation mark on line {above + line} opens no cell, so all count as plain text.")

    source = csv_source(copy, cells, delimiter, quoted, not marks.isdisjoint(set(SPACE) - {delimiter}))
    source.places = lambda: (f"line {line}" for line in _starts(copy, delimiter, quoted, above))
    source.notes = notes
    return source


def csv_source(copy: Path, cells: list[str], delimiter: str, quoted: bool, padded: bool) -> Source:
    """The rows in `copy`, under a header of `cells`. If they are `padded`, cells need trimming."""
    width = max(place for place, cell in enumerate(cells) if cell) + 1
    fields = [f"c{place}" for place in range(len(cells) + _SPARE)]
    columns = [Column(trimmed(x) if padded else f"nullif({x}, '')", raw=x) for x in fields[:width]]
    quote = literal('"' * quoted)
    return Source(
        [_bare(cell) for cell in cells[:width]],
        f"(SELECT row_number() OVER () AS row, * FROM read_csv({location(copy)}, auto_detect=false, "
        f"header=false, delim={literal(delimiter)}, quote={quote}, escape={quote}, comment='', "
        "null_padding=true, strict_mode=false, parallel=false, hive_partitioning=false, buffer_size=4000000, "
        f"nullstr='\uffff', columns={dict.fromkeys(fields, 'VARCHAR')}))",  # only absent cells are NULL
        list(map(_declared, cells, columns)),
        any_filled(columns),
        broken=f"(c{len(cells)} IS NOT NULL AND trim(concat({', '.join(fields[width:])})) != '')",
        problem=f"has more fields than the {len(cells)} of the header",
        delimiter=delimiter,
    )


def _find_header(top: list[str], names: set[str]) -> _Header | None:
    """The first line that holds the most of `names`, or with none the first that has several cells."""
    found, by_spaces = [], []
    for start, line in enumerate(top):
        parted = [_header_at(top, start, mark, names) for mark in _DELIMITERS]
        if line.strip(SPACE + ',;|"'):
            found.append(max(parted, key=lambda header: (header.known, len(header.cells))))
        if not re.search("[,;|\t]", line) and (spaced := _header_at(top, start, " ", names)).known > 1:
            by_spaces.append(spaced)
    if by_spaces and all(header.known < 2 for header in found):  # a title may hold such names, too
        found = by_spaces
    return max(
        (header for header in found if any(header.cells)),
        key=lambda header: (header.known, sum(map(bool, header.cells)) > 1),
        default=None,
    )


def _header_at(top: list[str], start: int, delimiter: str, names: set[str]) -> _Header:
    lines = (_single(line, delimiter) for line in top[start:])
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        cells = [cell.strip(SPACE) for cell in next(reader)[: 2 * MAX_COLUMNS]]
    except csv.Error:
        cells = []
    known = names.intersection(plain(_bare(cell)) for cell in cells)
    return _Header(len(known), cells, delimiter, start, start + reader.line_num)


def _single(text: str, delimiter: str) -> str:
    """Text in which one character parts each two cells."""
    if delimiter == " ":
        return re.sub(r'("[^"\n]*")|^ +| +$|( ) +', r"\1\2", text, flags=re.MULTILINE)
    return text.replace("::", _COLONS) if delimiter == _COLONS else text


def _bare(name: str) -> str:
    """RecBole writes a column's type after its name."""
    typed = _RECBOLE.fullmatch(name)
    return typed[1] if typed else name


def _declared(name: str, column: Column) -> Column:
    typed = _RECBOLE.fullmatch(name)
    if typed and typed[3]:
        members = f"regexp_split_to_array({column.sql}, ' +')"
        return Column(f"try_cast({members} AS DOUBLE[])" if typed[2] == "float" else members, "list")
    return Column(column.sql, "category") if typed and typed[2] == "token" else column


def _blocks(file: IO[str]) -> Iterator[str]:
    while block := file.read(1 << 20):
        yield block + file.readline(_LONGEST_LINE)


def _copy(blocks: Iterable[str], copy: Path, delimiter: str) -> set[str]:
    """Write the rows as DuckDB reads them best. Returns which of the quote and the spaces they hold."""
    marks: set[str] = set()
    with copy.open("w", encoding="utf-8", newline="") as file:
        for block in blocks:
            marks.update(mark for mark in '"' + SPACE.replace("\n", "") if mark in block)
            file.write(_single(block, delimiter))
        file.write("\n")
    return marks | {" "} if '"' in marks else marks  # a quoted cell may end in a line feed


def _stray_quote(copy: Path, delimiter: str, fields: int) -> int | None:
    """The line of the first quotation mark that is not what it seems, if there is one.

    Such a mark either breaks the rules of quoting, or pairs with a later one and swallows the rows between.
    A cell of several lines has swallowed rows if each line has a row's delimiters. Those of prose do not
    count, and a space follows them.
    """
    lines: list[str] = []
    parting = re.compile(re.escape(delimiter) + ("(?! )" if delimiter in ",;" else ""))

    def kept(file: IO[str]) -> Iterator[str]:
        for line in file:
            lines.append(line)
            yield line

    with copy.open(encoding="utf-8") as file:
        # Space after a closing quote is harmless, but the strict reader refuses it.
        tidy = (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', x) if '" ' in x else x for x in kept(file))
        reader = csv.reader(tidy, delimiter=delimiter, strict=True, skipinitialspace=True)
        try:
            for _ in reader:
                if len(lines) > 1 and fields > 1:
                    counts = [len(parting.findall(line)) for line in lines if line.strip()]
                    if min(counts) >= fields - 1:
                        break
                lines.clear()
        except csv.Error:
            pass
        return reader.line_num - len(lines) + 1 if lines else None


def _starts(copy: Path, delimiter: str, quoted: bool, above: int) -> Iterator[int]:
    """The line on which each row starts. DuckDB counts neither blank lines nor those within a cell."""
    with copy.open(encoding="utf-8") as file:
        if not quoted:
            yield from (number for number, line in enumerate(file, above + 1) if line != "\n")
            return
        reader, start = csv.reader(file, delimiter=delimiter, skipinitialspace=True), 1
        for record in reader:
            if record:
                yield above + start
            start = reader.line_num + 1
