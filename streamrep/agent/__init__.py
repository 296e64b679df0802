"""The stateful object, and its ledger of decisions."""

from streamrep.agent.agent import Agent

__all__ = ["Agent"]
