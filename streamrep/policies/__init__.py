"""Policies, for `Agent(policy=...)`. `Adaptive` is the default."""

from streamrep.policies.adaptive import Adaptive, Independent, Oracle
from streamrep.policies.lints import LinTS
from streamrep.policies.linucb import LinUCB
from streamrep.policies.uniform import Random

__all__ = ["Adaptive", "Independent", "LinTS", "LinUCB", "Oracle", "Random"]
