"""An online agent that learns the representation its tasks share.

Names load on first use, so that the command line starts without NumPy or numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamrep import detectors, policies
    from streamrep.agent import Agent
    from streamrep.client import Client
    from streamrep.core.errors import InputError, StateError
    from streamrep.core.records import Decision, Event, Representation, Stats
    from streamrep.core.results import Recommendation
    from streamrep.recommender import Recommender

__version__ = "0.3.0"

__all__ = [
    "Agent",
    "Client",
    "Decision",
    "Event",
    "InputError",
    "Recommendation",
    "Recommender",
    "Representation",
    "StateError",
    "Stats",
    "detectors",
    "policies",
]

_HOMES = {
    "Agent": "agent",
    "Client": "client",
    "Decision": "core.records",
    "Event": "core.records",
    "InputError": "core.errors",
    "Recommendation": "core.results",
    "Recommender": "recommender",
    "Representation": "core.records",
    "StateError": "core.errors",
    "Stats": "core.records",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in _HOMES:
            globals()[name] = getattr(import_module(f"streamrep.{_HOMES[name]}"), name)
            return globals()[name]
        if name in __all__:
            return import_module(f"streamrep.{name}")
        raise AttributeError(f"module 'streamrep' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
