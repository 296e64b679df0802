"""A table of text, and estimates as its cells."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from streamrep.adapters.logs.report.findings import Interval


class Section(NamedTuple):
    """A table. Its first column names the rows.

    Attributes:
        lead: What the table shows, in plain words.
        words: Its cells are words rather than numbers.
    """

    title: str
    lead: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    doubt: str = ""
    words: bool = False


def percent(share: Interval) -> Interval:
    return Interval(*(None if x is None else 100 * x for x in (share.value, share.low, share.high)))


def places_for(values: Iterable[Interval]) -> int:
    """Decimal places that give the largest value three digits, and the narrowest interval at least one."""
    known = [
        (v.value, v.high - v.low) for v in values if v.value and v.low is not None and v.high is not None
    ]
    if not known:
        return 3
    largest = max(abs(value) for value, _ in known)
    narrowest = min((width for _, width in known if width > 1e-9 * largest), default=largest)
    return max(
        0,
        2 - math.floor(math.log10(max(largest, 1e-30)) + 0.01) - (largest < 0.1),
        -math.floor(math.log10(narrowest)),
    )


def point(interval: Interval, places: int, sign: str = "") -> str:
    return "-" if interval.value is None else f"{interval.value:{sign}z.{places}f}"


def bounds(interval: Interval, places: int) -> str:
    return "-" if interval.value is None else f"{interval.low:z.{places}f} to {interval.high:z.{places}f}"


def both(interval: Interval | None, places: int, sign: str = "") -> str:
    if interval is None or interval.value is None:
        return "" if interval is None else "-"
    return f"{point(interval, places, sign)} ({bounds(interval, places)})"
