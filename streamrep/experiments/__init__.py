"""Write a policy or a scenario, and run it beside the built-in ones. See docs/research/own-method.md."""

from streamrep.adapters.synthetic import Scenario, Stream
from streamrep.experiments.comparison import Comparison, compare
from streamrep.experiments.conformance import check_policy
from streamrep.experiments.papers.registry import reproduce
from streamrep.policies.base import Learner, Policy
from streamrep.storage.schema import stored, transient

__all__ = [
    "Comparison",
    "Learner",
    "Policy",
    "Scenario",
    "Stream",
    "check_policy",
    "compare",
    "reproduce",
    "stored",
    "transient",
]
