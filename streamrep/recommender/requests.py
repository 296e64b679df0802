"""The checks of a recommender's arguments, which come before any state changes."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from streamrep.core import inputs
from streamrep.core.errors import InputError
from streamrep.core.ids import Id, as_id, as_ids
from streamrep.core.results import Rules
from streamrep.recommender.catalogue.filters import as_filter
from streamrep.recommender.catalogue.named_values import (
    MAX_LABEL_LENGTH,
    MAX_NAMES,
    Values,
    as_quantity,
    as_values,
)
from streamrep.recommender.state import STRATEGIES, Boost, Request

MAX_KINDS, MAX_RECENT, MAX_BOOSTS, MAX_PINS, MAX_PLACEMENT_LENGTH = 64, 1_000, 20, 1_000, 100
#: The most numbers, tags and characters of text in one context, or in one user's attributes.
MAX_CONTEXT_SIZE = 16_384
_LARGEST_BOOST = 1e6
#: For any other argument, None is the same as leaving it out.
_NEVER_LEFT_OUT = "user", "k", "exclude"
_Method = TypeVar("_Method", bound=Callable[..., Any])


class _Unset:
    def __repr__(self) -> str:
        return "UNSET"


#: An argument that was left out. It is then as the placement has it, or else has its usual default.
UNSET: Any = _Unset()


def with_slate_signature(method: _Method) -> _Method:
    """Have `help` show each rule with its usual default. The method itself must know which were given."""
    signature, usual = inspect.signature(method), Request(None)
    own = [
        each.replace(default=usual.k) if each.name == "k" else each for each in signature.parameters.values()
    ]
    rules = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=getattr(usual, name), annotation=kind)
        for name, kind in Rules.__annotations__.items()
    ]
    more = own[-1:] * (own[-1].annotation is Any)
    method.__signature__ = signature.replace(parameters=[*own[:-1], *rules, *more])  # type: ignore[attr-defined]
    return method


def as_arguments(**given: Any) -> dict[str, Any]:
    """Those of the arguments of `recommend` that were given. JSON can hold them, and they check the same."""
    checked = {}
    for name, value in given.items():
        if (check := SLATE_ARGUMENTS.get(name)) is None:
            raise TypeError(f"a slate has no argument {name!r}; it takes {', '.join(SLATE_ARGUMENTS)}")
        if value is not UNSET and (value is not None or name in _NEVER_LEFT_OUT):
            checked[name] = check(value)
    return checked


def as_request(arguments: dict[str, Any], defaults: Mapping[str, Any]) -> Request:
    """From checked arguments, and those of their placement."""
    request = Request(**defaults | arguments) if defaults else Request(**arguments)  # type: ignore[operator]
    if arguments.get("pin") and (last := max(arguments["pin"].values())) >= request.k:
        raise InputError(f"pin: a slate of {request.k:,} has no place {last:,}; the first place is 0")
    if request.strategy == "similar" and not request.recent_items:
        raise InputError("recent_items: the strategy 'similar' needs at least one item to compare with")
    return request


def as_placement(name: Any) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= MAX_PLACEMENT_LENGTH or not name.isprintable():
        raise InputError(
            f"placement must be a name of 1 to {MAX_PLACEMENT_LENGTH} characters, not {name!r:.60}"
        )
    return str.__str__(name)


def as_strategy(name: Any) -> str:
    if not isinstance(name, str) or name not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {name!r:.60}")
    return str.__str__(name)


def as_boosts(boosts: Any) -> list[Boost]:
    if not isinstance(boosts, list | tuple) or len(boosts) > MAX_BOOSTS:
        raise InputError(
            f'boost must be a list of at most {MAX_BOOSTS} rules, such as {{"where": {{...}}, "by": 2}}'
        )
    checked: list[Boost] = []
    for place, rule in enumerate(boosts):
        if not isinstance(rule, Mapping) or rule.keys() != {"where", "by"}:
            raise InputError(f'boost[{place}] must have "where" and "by", and nothing else')
        if (
            isinstance(rule["by"], bool)
            or not 0 <= (by := inputs.as_number(rule["by"], f"boost[{place}]: by")) <= _LARGEST_BOOST
        ):
            raise InputError(f"boost[{place}]: by must be a factor from 0 to {_LARGEST_BOOST:,.0f}")
        checked.append({"where": as_filter(rule["where"], f"boost[{place}]: where"), "by": by})
    return checked


def as_pins(pins: Any) -> dict[str, int]:
    if not isinstance(pins, Mapping) or len(pins) > MAX_PINS:
        raise InputError(f'pin must map at most {MAX_PINS:,} items to their places, as {{"t9": 0}} does')
    checked = {
        str(as_id(item, "each item of pin")): as_count(at, f"pin[{item!r:.60}]", 0)
        for item, at in pins.items()
    }
    if len(set(checked.values())) < len(pins):
        raise InputError("pin has two items in one place, or one item twice")
    return checked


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


#: The arguments of `recommend` and `preview`, each with its check.
SLATE_ARGUMENTS: dict[str, Callable[[Any], Any]] = {
    "user": as_user,
    "k": partial(as_count, name="k"),
    "eligible": partial(as_ids, name="eligible"),
    "exclude": partial(as_ids, name="exclude"),
    "skip_seen": bool,
    "context": as_context,
    "where": as_filter,
    "limit_per": as_limits,
    "recent_items": as_recent,
    "placement": as_placement,
    "strategy": as_strategy,
    "skip_liked": bool,
    "page": lambda page: str(as_id(page, "page")),
    "boost": as_boosts,
    "pin": as_pins,
}
