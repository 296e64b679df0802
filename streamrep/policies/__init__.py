"""Policies, for `Agent(policy=...)`. `Adaptive` is the default."""

from streamrep.policies.adaptive import Adaptive, Independent, Oracle
from streamrep.policies.uniform import Random

__all__ = ["Adaptive", "Independent", "Oracle", "Random"]
