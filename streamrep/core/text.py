"""Keep users' text as text."""

import unicodedata
import zlib


def printable(text: str) -> str:
    r"""Spell out control characters, which a terminal would obey.

    >>> printable("a\x1b[31m")
    'a\\x1b[31m'
    """
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def fold(text: str) -> str:
    """One spelling for all that differ only in case, Unicode form or the spaces around them.

    >>> fold(" STRASSE") == fold("Straße")
    True
    """
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()


def short_hash(text: str) -> int:
    """20 bits, which tell a few thousand texts apart and are too few to give any of them back."""
    return zlib.crc32(text.encode()) & 0xFFFFF
