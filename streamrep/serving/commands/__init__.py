"""Every call that a served model takes, each defined once. See docs/reference/architecture.md."""

from streamrep.serving.commands import (
    agent,
    experiments,
    importing,
    items,
    listing,
    monitoring,
    personalizer,
    privacy,
    recommender,
    settings,
    shard_merging,
    upkeep,
    users,
)
from streamrep.serving.commands.base import REQUESTS, Command, Outcome, Query, Request, Script, Target

__all__ = [
    "REQUESTS",
    "Command",
    "Outcome",
    "Query",
    "Request",
    "Script",
    "Target",
    "agent",
    "experiments",
    "importing",
    "items",
    "listing",
    "monitoring",
    "personalizer",
    "privacy",
    "recommender",
    "settings",
    "shard_merging",
    "upkeep",
    "users",
]
