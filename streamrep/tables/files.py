"""Open the files that users bring."""

import codecs
import gzip
import io
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import IO, Any

from streamrep.core.errors import InputError

_GZIP = (".gz", ".gzip")
_PARQUET = (".parquet", ".pq")
_UNDECODED = re.compile("[\udc80-\udcff]")


def check_file(path: Path) -> None:
    """Readers may go through a file more than once, so a pipe will not do."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a plain file' if path.exists() else 'does not exist'}")


def check_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"encoding must name a text codec, such as cp1252, not {encoding!r}") from None


def kind_of(path: Path) -> str:
    """The suffix that tells a file's format, beneath any `.gz`."""
    return Path(path.stem if _is_gzip(path) else path.name).suffix.lower()


@contextmanager
def open_text(
    path: Path, encoding: str = "utf-8", errors: str = "strict", option: str = "--encoding"
) -> Iterator[IO[str]]:
    """Open a text file, gzipped or not. Every kind of line end becomes a line feed."""
    utf8 = codecs.lookup(encoding).name == "utf-8"
    try:
        with _open(path, "rt", encoding="utf-8-sig" if utf8 else encoding, errors=errors) as file:
            yield file
    except UnicodeError:
        where = str(path)
        if utf8:
            with open_text(path, errors="surrogateescape") as file:
                faults = (number for number, line in enumerate(file, 1) if _UNDECODED.search(line))
                where += f", line {next(faults, 1)}"
        raise InputError(
            f"{where} is not {encoding.upper()} text; save it as UTF-8, or name its encoding with {option}"
        ) from None


def open_bytes(path: Path) -> AbstractContextManager[IO[bytes]]:
    """Open a file, gzipped or not."""
    return _open(path, "rb")


def parquet_parts(path: Path) -> list[Path]:
    """A Parquet file, or those in a folder, with part-2 before part-10. Empty for any other path."""
    if not path.is_dir():
        return [path] if kind_of(path) in _PARQUET else []
    parts = [
        part
        for part in path.rglob("*")
        if kind_of(part) in _PARQUET and part.is_file()
        if not any(name.startswith((".", "_")) for name in part.relative_to(path).parts)
    ]
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(part)))


def unpacked_parquet(path: Path, target: Path) -> Path:
    """A Parquet file that can be read in place. One named `.gz` may be compressed only within."""
    check_file(path)
    with path.open("rb") as file:
        if not _is_gzip(path) or file.read(4) == b"PAR1":
            return path
    with open_bytes(path) as source, target.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return target


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() in _GZIP


@contextmanager
def _open(path: Path, mode: str, **options: str) -> Iterator[IO[Any]]:
    opener: Any = gzip.open if _is_gzip(path) else open
    try:
        with opener(path, mode, **options) as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from None
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
