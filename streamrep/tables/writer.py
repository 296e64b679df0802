"""Write a table of results."""

import csv
import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from streamrep.core.errors import InputError
from streamrep.storage.files import write_atomically

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_csv_path(path: str | os.PathLike[str]) -> None:
    """Raise `InputError` if `write_csv` could not write there. Call it before long work."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"cannot write a table to {target}: it is a folder")
    if not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        raise InputError(f"cannot write a table to {target}: there is no writable folder {target.parent}")


def write_csv(path: str | os.PathLike[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Replace `path` with the rows, in UTF-8. Every key of any row is a column, and None an empty cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in row.items()} for row in rows)
    write_atomically(path, text.getvalue().encode(errors="backslashreplace"))


def _inert(value: object) -> object:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
