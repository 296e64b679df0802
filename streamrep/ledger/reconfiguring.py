"""Take saved state into service: give it a service's settings, and a clock."""

import time
from typing import Any

from streamrep.core.errors import InputError
from streamrep.ledger.ledger import Ledger
from streamrep.ledger.settings import AgentSettings, default_pending

_DAY = 86_400
#: Times that are further apart than this come from different clocks.
_DECADE = 3_650 * _DAY


def retune(ledger: Ledger, changes: dict[str, Any]) -> None:
    """Change the settings of a loaded ledger. A new timeout puts it on the system clock."""
    ledger.settings = _settings(ledger, changes)
    if changes.keys() & {"reward_timeout", "task_timeout"}:
        ledger.wall_clock = ledger.settings.timed
        start_clock(ledger, time.time())
    ledger.expire_surplus()
    ledger.evict_surplus()


def checked(ledger: Ledger, changes: dict[str, Any]) -> dict[str, Any]:
    """The changes as the settings would hold them."""
    settings = _settings(ledger, changes)
    return {name: getattr(settings, name) for name in changes}


def change(ledger: Ledger, changes: dict[str, Any]) -> None:
    """Change the settings of a ledger that is in use. It keeps the clock that it has."""
    before, ledger.settings = ledger.settings, _settings(ledger, changes)
    if ledger.settings.timed:
        need_clock(ledger)
    if ledger.user_cache is not None and before.task_timeout != ledger.settings.task_timeout:
        ledger.user_cache.retimed += 1
    ledger.expire_surplus()
    ledger.evict_surplus()


def need_clock(ledger: Ledger) -> None:
    """One that has no clock yet takes the system's."""
    if not (ledger.wall_clock or ledger.now) and ledger.user_cache is None:
        ledger.wall_clock = True
        start_clock(ledger, time.time())


def _settings(ledger: Ledger, changes: dict[str, Any]) -> AgentSettings:
    held = ledger.settings.model_dump()
    for name in ("dim", "seed"):
        if changes.get(name, held[name]) != held[name]:
            raise InputError(f"{name}: the saved state has {held[name]}, which cannot be changed")
    wanted = held | changes
    unchosen = "max_pending" not in changes and held["max_pending"] == default_pending(held["reward_timeout"])
    if unchosen or wanted["max_pending"] is None:
        wanted["max_pending"] = default_pending(wanted["reward_timeout"])
    return AgentSettings(**wanted)


def start_clock(ledger: Ledger, now: float) -> None:
    """State that has run on logical time, or on none, would find all its tasks and decisions decades old."""
    if ledger.now == 0 or abs(now - ledger.now) > _DECADE:
        _reset_clock(ledger, now)


def hand_over_clock(ledger: Ledger, now: float) -> None:
    """Stop reading the system clock. Once it has timed a decision, the caller's time must continue it."""
    if now < ledger.now - _DAY:
        if ledger.next_id:
            raise InputError(
                f"now: this agent has timed its decisions by the system clock, which is at {ledger.now:.0f}; "
                "to use a clock of your own, call advance before the first decision"
            )
        _reset_clock(ledger, now)
    ledger.wall_clock, ledger.ahead = False, 0.0


def _reset_clock(ledger: Ledger, now: float) -> None:
    """Call the present `now`. Tasks and decisions keep their ages."""
    then, ledger.now = ledger.now, now
    for task in ledger.tasks.values():
        task.seen = now - (then - task.seen)
    ledger.shift_times(now - then)
