"""Pieces of SQL that every kind of table needs."""

import glob
from collections.abc import Iterable
from pathlib import Path

#: What counts as space around a cell.
SPACE = " \t\r\n\u00a0\u200b\ufeff"
#: What the last row of a table says in the place of an id, if it only sums the others up.
FOOTERS = "('total', 'totals', 'grand total', 'sum', '```')"


def literal(text: str) -> str:
    """`text` as an SQL string."""
    return "'" + text.replace("\0", "").replace("'", "''") + "'"


def literals(texts: Iterable[str]) -> str:
    """An SQL list of strings, for `IN`."""
    return f"[{', '.join(map(literal, texts))}]"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def location(path: Path) -> str:
    """A path as an SQL string that matches that file alone."""
    return literal(glob.escape(str(path.resolve())))


def bound(value: str, body: str) -> str:
    """`body`, in which `it` stands for `value`. A long value that is written out many times plans slowly."""
    return f"list_transform([{value}], lambda it: {body})[1]"


def trimmed(cell: str) -> str:
    """A cell without the space around it, and NULL if nothing is left."""
    edge = "BETWEEN '!' AND '~'"  # most cells need no trimming, which is slow
    return (
        f"CASE WHEN {cell} > '!' AND {cell} < '~' AND right({cell}, 1) {edge} THEN {cell} "
        f"ELSE nullif(trim({cell}, '{SPACE}'), '') END"
    )
