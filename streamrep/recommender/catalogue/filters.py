"""The conditions of `where`, in one checked form."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from streamrep.core.errors import InputError
from streamrep.recommender.catalogue.named_values import MAX_NAMES, as_quantity, as_value

#: The values that pass; or any of a range's "min" and "max", and the values that are "not" allowed.
Condition: TypeAlias = list[float | str] | dict[str, Any]
Filter: TypeAlias = dict[str, Condition]

MAX_FILTER_VALUES = 10_000


def as_filter(where: object, argument: str = "where") -> Filter:
    """Check a `where` argument. JSON can hold the result, and checking it again changes nothing.

    >>> as_filter({"kind": "Tea", "size": [1, 2], "price": {"max": 10}, "brand": {"not": "Elm"}})
    {'kind': ['tea'], 'size': [1.0, 2.0], 'price': {'max': 10.0}, 'brand': {'not': ['elm']}}
    """
    if not isinstance(where, Mapping):
        raise InputError(
            f"{argument} must be a mapping from attributes to conditions, not {type(where).__name__}"
        )
    if len(where) > MAX_NAMES:
        raise InputError(f"{argument} has {len(where):,} names; the limit is {MAX_NAMES:,}")
    checked: Filter = {}
    for name, condition in where.items():
        if not isinstance(name, str):
            raise InputError(f"{argument}: each name must be a string, not {type(name).__name__}")
        try:
            checked[name] = _bounds(condition) if isinstance(condition, Mapping) else _choices(condition)
        except InputError as error:
            raise InputError(f"{argument}: {name[:60]!r} {str(error).lstrip()}") from None
    return checked


def _bounds(condition: Mapping[Any, Any]) -> dict[str, Any]:
    if not condition or not condition.keys() <= {"min", "max", "not"}:
        raise InputError('takes a value, a list of values, or a mapping with any of "min", "max" and "not"')
    ends = {end: as_quantity(value) for end, value in condition.items() if value is not None and end != "not"}
    if None in ends.values():
        raise InputError("must have numbers or times as its min and max")
    return {**ends, "not": _choices(condition["not"])} if "not" in condition else ends


def _choices(condition: Any) -> list[float | str]:
    several = (
        isinstance(condition, list | tuple | set | frozenset | range) or getattr(condition, "ndim", 0) > 0
    )
    given = condition if several else [condition]
    if len(given) > MAX_FILTER_VALUES:
        raise InputError(f"lists {len(given):,} values; the limit is {MAX_FILTER_VALUES:,}")
    choices = [value for value in map(as_value, given) if isinstance(value, float | str)]
    if len(choices) < len(given):
        raise InputError("must be compared with numbers or categories, none of them None or blank")
    return sorted(choices, key=repr) if isinstance(condition, set | frozenset) else choices
