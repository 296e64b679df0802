"""Named values: what describes an item, a user or a request, in one checked form that JSON can hold.

| Kind | Given as | Checked form |
|---|---|---|
| number | a real number, a bool, a date or time (Unix seconds), a duration (seconds) | `float` |
| category | a string, or an integer too long for a float | `str`, folded |
| tags | a list, tuple or set of strings | `list[str]`, folded, each once |
| vector | a list, tuple or array of numbers | `list[float]` |
| text | a string under a name declared as text, or `{"text": "..."}` | `{"text": str}` |
| gap | `None`, a blank string or an empty list | `None` |
"""

import datetime
from collections.abc import Callable, Container, Mapping
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.text import fold
from streamrep.core.text_parsing import MAX_EXACT, read_number

Value: TypeAlias = float | str | list[str] | list[float] | dict[str, str]
Values: TypeAlias = dict[str, Value | None]
Kind: TypeAlias = Literal["number", "labels", "vector", "text"]

MAX_NAMES = 1_024
MAX_LABEL_LENGTH = 1_024
MAX_TAGS = 1_024
MAX_VECTOR_LENGTH = 8_192
MAX_TEXT_LENGTH = 100_000

_TIMES = (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)


def as_values(values: object, owner: str, text: Container[str] = ()) -> Values:
    """Check a mapping from names to values. Checking the result again changes nothing.

    Args:
        owner: Whose values they are, for messages, such as "item 't9'" or "context".
        text: The names whose strings are running text, and not categories.

    >>> as_values({"kind": "TEA", "new": True, "tags": {"hot", "Dry"}, "price": None}, "item 't9'")
    {'kind': 'tea', 'new': 1.0, 'tags': ['dry', 'hot'], 'price': None}
    >>> as_values({"title": "Green tea"}, "item 't9'", text=["title"])
    {'title': {'text': 'Green tea'}}
    """
    if not isinstance(values, Mapping):
        raise InputError(f"{owner} must be a mapping from names to values, not {type(values).__name__}")
    if len(values) > MAX_NAMES:
        raise InputError(f"{owner} has {len(values):,} names; the limit is {MAX_NAMES:,}")
    checked: Values = {}
    for name, value in values.items():
        if not isinstance(name, str):
            raise InputError(f"{owner}: each name must be a string, not {type(name).__name__}")
        try:
            checked[_string(name, MAX_LABEL_LENGTH)] = _text(value) if name in text else as_value(value)
        except InputError as error:
            raise InputError(f"{owner}: {name[:60]!r} {str(error).lstrip()}") from None
    return checked


def as_value(value: Any) -> Value | None:
    """One value. An error's message is a predicate, to which the caller adds the subject."""
    if value is None:
        return None
    if isinstance(value, str):
        return _label(value) or None
    if type(value) in (int, float) and abs(value) < MAX_EXACT:
        return float(value)
    if isinstance(value, list | tuple | set | frozenset) or getattr(value, "ndim", 0) > 0:
        return _group(value)
    if isinstance(value, Mapping):
        if len(value) != 1 or "text" not in value:
            raise InputError('is a mapping, but only {"text": ...} is a value; give each part its own name')
        return _text(value["text"])
    number = inputs.as_number(_seconds(value) if isinstance(value, _TIMES) else value, "")
    return str(value) if abs(number) >= MAX_EXACT and _is_long_id(value) else number


def as_quantity(value: Any) -> float | None:
    """A number or a time, which may be written as text. None for any other value.

    >>> as_quantity("3.50"), as_quantity("1970-01-02"), as_quantity("soon")
    (3.5, 86400.0, None)
    """
    checked = as_value(value)
    return read_number(checked) if isinstance(checked, str) else checked if type(checked) is float else None


def with_numbers(values: Values, owner: str | None, is_number: Callable[[str], bool]) -> Values:
    """Checked values, in which text that spells a number or a date is one, under the names of numbers.

    Text with two readings is refused as the `owner`'s. With no owner it stays text, as suits stored values.

    >>> with_numbers({"price": "3.50", "size": "xl", "code": "12"}, "item 't9'", lambda name: name != "code")
    {'price': 3.5, 'size': 'xl', 'code': '12'}
    """
    numbers: Values = {}
    for name, value in values.items():
        try:
            number = exact_number(value) if isinstance(value, str) and is_number(name) else None
        except InputError as error:
            if owner is None:
                continue
            raise InputError(f"{owner}: {name[:60]!r} {error}") from None
        if number is not None:
            numbers[name] = number
    return values | numbers if numbers else values


def exact_number(label: str) -> float | None:
    """The number or date that a label spells, unless it is an id that a float would round."""
    number = read_number(label)
    return None if number is not None and abs(number) >= MAX_EXACT and label.lstrip("-").isdigit() else number


def _is_long_id(value: Any) -> bool:
    return inputs.is_integer(value) and abs(int(value)) >= MAX_EXACT


def kind_of(value: Value) -> Kind:
    """A category counts as a list of one tag, since both are stored, matched and encoded alike."""
    if isinstance(value, float):
        return "number"
    if isinstance(value, dict):
        return "text"
    return "labels" if isinstance(value, str) or isinstance(value[0], str) else "vector"


def _string(value: str, limit: int) -> str:
    if len(value) > limit:
        raise InputError(f"has {len(value):,} characters; the limit is {limit:,}")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise InputError("is not valid Unicode") from None
    return str.__str__(value)


@lru_cache(maxsize=4_096)
def _label(value: str) -> str:
    if len(value) <= MAX_LABEL_LENGTH:
        value = fold(value)
    if len(value) > MAX_LABEL_LENGTH:
        raise InputError(
            f"has {len(value):,} characters; the limit for a category or tag is {MAX_LABEL_LENGTH:,}. "
            "If it is running text, declare it as text"
        )
    return _string(value, MAX_LABEL_LENGTH)


def _text(value: Any) -> dict[str, str] | None:
    if isinstance(value, Mapping) and len(value) == 1 and "text" in value:
        value = value["text"]
    if value is None:
        return None
    if not isinstance(value, str):
        raise InputError(f"is text, so it must be a string or None, not {type(value).__name__}")
    return {"text": str.__str__(value)} if _string(value, MAX_TEXT_LENGTH).strip() else None


def _group(group: Any) -> list[str] | list[float] | None:
    if getattr(group, "ndim", 1) != 1:
        raise InputError(f"must have one dimension, not {group.ndim}")
    if not len(group):
        return None
    unordered = isinstance(group, set | frozenset)
    are_tags = unordered or isinstance(next(iter(group)), str)
    limit, parts = (MAX_TAGS, "tags") if are_tags else (MAX_VECTOR_LENGTH, "entries")
    if len(group) > limit:
        raise InputError(f"has {len(group):,} {parts}; the limit is {limit:,}")
    if not are_tags:
        vector = inputs.as_floats(group, "")
        if vector.ndim != 1:
            raise InputError(f"must have one dimension, not {vector.ndim}")
        inputs.check_entries(vector, "")
        if np.abs(vector).max() >= MAX_EXACT and all(map(inputs.is_integer, group)):
            return _group(list(map(str, group)))
        return vector.tolist()  # type: ignore[no-any-return]
    if not all(issubclass(kind, str) for kind in set(map(type, group))):
        raise InputError("must hold only strings, as tags, or be a list of only numbers, as a vector")
    tags = dict.fromkeys(map(_label, group))
    tags.pop("", None)
    return (sorted(tags) if unordered else list(tags)) or None


def _seconds(time: Any) -> float:
    """A time with no zone is taken as UTC, so that every machine reads it alike."""
    if time != time:  # NumPy's and pandas' "not a time"
        return float("nan")
    if isinstance(time, np.datetime64):
        time = time.astype("datetime64[us]") - np.datetime64(0, "us")
    if isinstance(time, np.timedelta64):
        return float(time.astype("timedelta64[us]") / np.timedelta64(1, "s"))
    if isinstance(time, datetime.timedelta):
        return time.total_seconds()
    if not isinstance(time, datetime.datetime):
        time = datetime.datetime(time.year, time.month, time.day)
    return float((time if time.tzinfo else time.replace(tzinfo=datetime.UTC)).timestamp())
