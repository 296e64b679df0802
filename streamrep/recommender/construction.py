"""A new recommender's agent and state."""

import copy
from typing import Any

from streamrep.agent import Agent
from streamrep.agent.agent import decisions_of
from streamrep.core.errors import InputError
from streamrep.core.ids import Id
from streamrep.ledger.base_agent import BaseAgent
from streamrep.ledger.settings import AgentSettings
from streamrep.recommender.catalogue.feature_rows import Catalogue, width
from streamrep.recommender.catalogue.items import Items
from streamrep.recommender.catalogue.sentence_embeddings import DEFAULT_MODEL
from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model.model import Model
from streamrep.recommender.model.settings import PARTS, ModelSettings
from streamrep.recommender.model.signals import BUILT_IN, Signal
from streamrep.recommender.policy_state import FeatureState
from streamrep.recommender.requests import as_kinds
from streamrep.recommender.slate_ledger import SlateLedger
from streamrep.recommender.state import NEEDS_CATALOGUE, RecommenderState

_OWN = "rewards", "positions", "text", "embed", "signals", "without"
_COLLECTIONS = list, tuple, set, frozenset


def build(
    ids: list[Id], features: Any, agent: Agent | None, settings: dict[str, Any]
) -> tuple[BaseAgent, RecommenderState]:
    """Neither has any items yet. The first ones only give a chosen policy's agent its `dim`."""
    settings = dict(settings)
    own = {name: value for name in _OWN if (value := settings.pop(name, None)) is not None}
    if agent is None and settings.get("policy") is None:
        settings.pop("policy", None)
        state = _with_default_model(settings, **own)
        return state.new_agent(), state
    if own := {name: value for name, value in own.items() if value or name == "positions"}:
        raise InputError(NEEDS_CATALOGUE.format(f"{', '.join(own)}: that needs"))
    if agent is None:
        agent = Agent(settings.pop("dim") if "dim" in settings else width(ids, features), **settings)
    elif type(agent) is BaseAgent:
        raise InputError("agent: that agent belongs to another recommender, whose items it has learned")
    elif not isinstance(agent, Agent):
        raise InputError(f"agent must be an Agent, not {type(agent).__name__}")
    elif settings:
        raise InputError(f"{', '.join(settings)}: the given agent has its settings already")
    return agent, FeatureState(decisions_of(agent), Catalogue(agent.dim))


def _with_default_model(
    settings: dict[str, Any],
    rewards: Any = None,
    positions: bool = True,
    text: Any = (),
    embed: Any = False,
    signals: Any = (),
    without: Any = (),
) -> CatalogueState:
    text, embed = as_text_names(text), as_embedding(embed)
    kinds = {} if rewards is None else as_kinds(rewards)
    if kinds and settings.get("default_reward") is None:
        settings["default_reward"] = 0.0
    if not isinstance(signals, list | tuple) or not all(isinstance(signal, Signal) for signal in signals):
        raise InputError("signals must be a list of instances of streamrep.signals.Signal")
    if len(set(names := [signal.name for signal in (*BUILT_IN, *signals)])) < len(names):
        raise InputError("signals: each needs a name that no other signal has")
    held, policy = (
        AgentSettings.of(**settings),
        ModelSettings(rewards=kinds, positions=positions, without=as_parts(without, names)),
    )
    model = Model.of(policy, held.seed, copy.deepcopy(list(signals)))
    ledger = SlateLedger(held, policy, model, wall_clock=held.timed)
    return CatalogueState(ledger, Items(model), text=text, embed=embed)


def as_text_names(text: Any) -> list[str]:
    text = [text] if isinstance(text, str) else text
    if not isinstance(text, _COLLECTIONS) or not all(isinstance(name, str) for name in text):
        raise InputError("text must be a list of attributes' names")
    return sorted(text)


def as_embedding(embed: Any) -> str | None:
    if not isinstance(embed, bool | str | None):
        raise InputError("embed must be True, or the name or folder of a model, as a string")
    return DEFAULT_MODEL if embed is True else embed or None


def as_parts(without: Any, signals: list[str]) -> list[str]:
    if not isinstance(without, _COLLECTIONS) or not all(name in (*signals, *PARTS) for name in without):
        raise InputError(f"without must be a list of some of {', '.join([*signals, *PARTS])}")
    return sorted(without)
