"""`configure`: change a recommender's settings while it keeps all that it has learned.

A bare agent in a folder has the shared settings too. Its `state` is None.
"""

from collections.abc import Callable, Mapping
from typing import Any

from streamrep.core.errors import InputError
from streamrep.core.settings_table import MODEL
from streamrep.ledger import reconfiguring
from streamrep.ledger.ledger import Ledger
from streamrep.recommender.catalogue.sentence_embeddings import DEFAULT_MODEL
from streamrep.recommender.construction import as_embedding, as_parts, as_text_names
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model import learning
from streamrep.recommender.requests import MAX_KINDS, as_kinds
from streamrep.recommender.state import NEEDS_CATALOGUE, RecommenderState

#: The settings that a bare agent has too, and those of the default model.
SHARED = tuple(setting.name for setting in MODEL)
_OWN = "rewards", "positions", "without", "text", "embed", "placements"


def check(ledger: Ledger, state: RecommenderState | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """The changes in a form that JSON can hold. Raises `InputError` unless all of them can be made."""
    if unknown := given.keys() - {*SHARED, *_OWN}:
        raise InputError(f"{min(unknown)[:60]} is no setting; the settings are {', '.join([*SHARED, *_OWN])}")
    checked = {name: given[name] for name in SHARED if name in given}
    if not isinstance(state, CatalogueState):
        if own := given.keys() - checked.keys():
            raise InputError(NEEDS_CATALOGUE.format(f"{min(own)} needs"))
        return reconfiguring.checked(ledger, checked)
    checks: dict[str, Callable[[Any], Any]] = {
        "rewards": lambda kinds: as_kinds(kinds) if kinds not in (None, {}) else {},
        "positions": _as_flag,
        "without": lambda parts: as_parts(parts, [signal.name for signal in state.model.choice.signals]),
        "text": as_text_names,
        "embed": as_embedding,
        "placements": state.placements.check,
    }
    own_changes = {name: checks[name](given[name]) for name in _OWN if name in given}
    kinds = own_changes.get("rewards", state.kinds)
    if len({*state.ledger.policy.kinds, *state.kinds, *kinds}) > 3 * MAX_KINDS:
        raise InputError(
            f"rewards: the limit is {3 * MAX_KINDS} kinds in all, those that were removed included"
        )
    if kinds and checked.get("default_reward", state.ledger.settings.default_reward) is None:
        checked["default_reward"] = 0.0
    return reconfiguring.checked(ledger, checked) | own_changes


def apply(ledger: Ledger, state: RecommenderState | None, changes: Mapping[str, Any]) -> None:
    if isinstance(state, CatalogueState):
        _change_policy(
            state, {name: changes[name] for name in ("rewards", "positions", "without") if name in changes}
        )
        state.text, state.embed = changes.get("text", state.text), changes.get("embed", state.embed)
        state.placements.configure(changes.get("placements", {}), state.ledger)
        if any(queue.wait for queue in state.ledger.queues):
            reconfiguring.need_clock(ledger)
    reconfiguring.change(ledger, {name: changes[name] for name in SHARED if name in changes})
    if isinstance(state, CatalogueState):
        learning.admit_change(
            state.model, state.model.units.expect(ledger.settings.default_reward, state.kinds)
        )


def settings_of(ledger: Ledger, state: RecommenderState | None) -> dict[str, Any]:
    settings = {name: getattr(ledger.settings, name) for name in SHARED}
    if not isinstance(state, CatalogueState):
        return settings
    policy, placements = state.ledger.policy, state.placements
    return settings | {
        "rewards": dict(policy.rewards),
        "positions": policy.positions,
        "without": list(policy.without),
        "text": list(state.text),
        "embed": state.embed == DEFAULT_MODEL or state.embed or False,
        "placements": {name: placements.settings_of(name, state.ledger) for name in placements.numbers},
    }


def _change_policy(state: CatalogueState, changes: dict[str, Any]) -> None:
    """Choices and waiting slates know a kind by its number, so a kind that is removed keeps that."""
    ledger, model, old = state.ledger, state.model, state.ledger.policy
    if not changes:
        return
    kinds = list(dict.fromkeys([*old.kinds, *old.rewards, *changes.get("rewards", ())]))
    ledger.policy = model.settings = old.model_copy(update=changes | {"kinds": kinds})
    for kind, worth in old.rewards.items():
        if model.settings.rewards.get(kind) != worth:
            model.units.ranges.pop(kind, None)
    model.attach([])
    if ledger.user_cache is not None:
        ledger.user_cache.scope["policy"] = ledger.policy


def _as_flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"positions must be True or False, not {value!r:.60}")
    return value
