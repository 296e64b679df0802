"""The checks of a recommender's arguments, which come before any state changes."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id, as_ids
from streamrep.recommender.catalogue.attributes import as_filter
from streamrep.recommender.catalogue.named_values import (
    MAX_LABEL_LENGTH,
    MAX_NAMES,
    Values,
    as_quantity,
    as_values,
)
from streamrep.recommender.state import Request

MAX_KINDS, MAX_RECENT = 64, 1_000
#: The most numbers, tags and characters of text in one context, or in one user's attributes.
MAX_CONTEXT_SIZE = 16_384


def as_request(
    user: Id | None,
    k: int,
    eligible: Iterable[Id] | None,
    exclude: Iterable[Id],
    skip_seen: bool,
    context: Any,
    where: Any,
    limit_per: Any,
    recent_items: Iterable[Id],
) -> Request:
    return Request(
        as_user(user),
        as_count(k, "k"),
        None if eligible is None else as_ids(eligible, "eligible"),
        () if type(exclude) is tuple and not exclude else as_ids(exclude, "exclude"),
        bool(skip_seen),
        as_context(context),
        None if where is None else as_filter(where),
        None if limit_per is None else as_limits(limit_per),
        () if type(recent_items) is tuple and not recent_items else as_recent(recent_items),
    )


def as_recent(items: Any) -> list[Id]:
    if len(ids := [] if items is None else as_ids(items, "recent_items")) > MAX_RECENT:
        raise InputError(f"recent_items has {len(ids):,} entries; the limit is {MAX_RECENT:,}")
    return ids


def as_user(user: Id | None) -> str | None:
    return None if user is None else str(as_id(user, "user"))


def as_count(count: Any, name: str, least: int = 1) -> int:
    if not (type(count) is int or inputs.is_integer(count)) or count < least:
        raise InputError(f"{name} must be a positive integer{' or 0' * (not least)}, not {count!r:.60}")
    return int(count)


def as_time(time: Any, name: str) -> float:
    try:
        seconds = as_quantity(time)
    except InputError:
        seconds = None
    if not isinstance(seconds, float):
        raise InputError(
            f"{name} must be a finite number of seconds or a datetime, or a date as text, not {time!r:.60}"
        )
    return seconds


def as_context(context: Any, owner: str = "context") -> Values | None:
    if context is None:
        return None
    values = as_values(context, owner)
    parts = (
        value["text"] if isinstance(value, dict) else value
        for value in values.values()
        if not isinstance(value, str)
    )
    if (size := sum(len(part) for part in parts if isinstance(part, list | str))) > MAX_CONTEXT_SIZE:
        raise InputError(
            f"{owner} has {size:,} numbers, tags and characters; the limit is {MAX_CONTEXT_SIZE:,}"
        )
    return values


def as_kinds(rewards: Any) -> dict[str, float]:
    """The worth of each kind of reward."""
    if not isinstance(rewards, Mapping) or not 0 < len(rewards) <= MAX_KINDS:
        raise InputError(f'rewards must map 1 to {MAX_KINDS} kinds to their worths, as {{"click": 1}} does')
    if not all(isinstance(kind, str) and 0 < len(kind) <= MAX_LABEL_LENGTH for kind in rewards):
        raise InputError("rewards: each kind must be a short string")
    return {str(kind): inputs.as_number(worth, f"rewards[{kind!r}]") for kind, worth in rewards.items()}


def as_reward(reward: Any, amount: Any, kinds: dict[str, float]) -> tuple[float, str | None]:
    """A reward's worth, and its kind if it is one."""
    if not (kinds and isinstance(reward, str)):
        if amount is not None:
            raise InputError("amount goes with a kind of reward, of those that rewards= has declared")
        return inputs.as_number(reward, "reward"), None
    if reward not in kinds:
        raise InputError(
            f"reward must be a number or one of {', '.join(map(repr, kinds))}, not {reward[:60]!r}"
        )
    return kinds[reward] if amount is None else inputs.as_number(amount, "amount"), str(reward)


def as_limits(limits: Any) -> dict[str, int]:
    if (
        not isinstance(limits, Mapping)
        or len(limits) > MAX_NAMES
        or not all(isinstance(n, str) for n in limits)
    ):
        raise InputError('limit_per must map attributes to numbers of places, as {"brand": 2} does')
    return {name: as_count(most, f"limit_per[{name[:60]!r}]") for name, most in limits.items()}
