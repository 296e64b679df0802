"""How large a request may be where others wait on it. Of one that has parts, that limits each item."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from streamrep.core.errors import InputError

#: The most values in one request. A number in a list counts as a fifth, and so do 20 characters of text.
MAX_VALUES = 25_000
#: The most items of a request that has parts, over HTTP. Their types are checked all at once.
MAX_ENTRIES = 200_000
#: The most places of a slate.
MAX_PLACES = 2_000
#: The most values in one part of a request, and one text that is embedded counts as this many.
PART, EMBEDDED = 1_000, 500


def size_of(value: Any) -> float:
    """About how much work JSON's values are.

    >>> size_of({"items": ["tea", "jam"], "features": [[0.5] * 10, [1.5] * 10]})
    9.06
    """
    if isinstance(value, BaseModel):
        return size_of(vars(value))
    if isinstance(value, dict):
        return 1 + sum(map(size_of, value.values()))
    if isinstance(value, list):
        return len(value) / 5 if value and type(value[0]) is float else 1 + sum(map(size_of, value))
    return 1 + len(value) / 100 if isinstance(value, str) else 1


def check_size(name: str, size: float) -> None:
    if size > MAX_VALUES:
        raise InputError(
            f"{name} is too large: it counts as {size:,.0f} values, and the limit is {MAX_VALUES:,}"
        )


def spans(sizes: Iterable[float]) -> Iterator[slice]:
    """Runs of entries that each make a part."""
    start, stop, total = 0, 0, 0.0
    for stop, size in enumerate(sizes, 1):
        if (total := total + size) >= PART:
            yield slice(start, stop)
            start, total = stop, 0.0
    if start < stop:
        yield slice(start, stop)
