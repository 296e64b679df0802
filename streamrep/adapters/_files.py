"""Open the files that users bring."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from streamrep._errors import InputError

#: DuckDB's name for each encoding, and Python's.
ENCODINGS = {"utf-8": "utf-8-sig", "utf-16": "utf-16", "latin-1": "latin-1"}


def check_file(path: Path) -> None:
    """Readers go through a file more than once, so a pipe will not do."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}")


def kind_of(path: Path) -> str:
    """The suffix that tells a file's format, beneath any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_text(path: Path, encoding: str = "utf-8", errors: str = "strict") -> Iterator[IO[str]]:
    """Open a text file, gzipped or not."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=ENCODINGS[encoding], errors=errors) as file:
            yield file
    except UnicodeError:
        raise InputError(f"{path} is not {encoding.upper()} text; save it as UTF-8") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from None


def row_starts(path: Path, encoding: str, delimiter: str | None) -> Iterator[int]:
    """The line on which each row starts. DuckDB counts neither blank lines nor those within a cell."""
    with open_text(path, encoding) as file:
        if delimiter is None:
            yield from (number for number, line in enumerate(file, 1) if line.strip())
            return
        reader, start = csv.reader(file, delimiter=delimiter, strict=True, skipinitialspace=True), 1
        try:
            for record in reader:
                if record:
                    yield start
                start = reader.line_num + 1
        except csv.Error:
            raise InputError(
                f"{path}, line {start} has a quote that is not closed properly, "
                f"or a cell of more than {csv.field_size_limit():,} characters"
            ) from None
