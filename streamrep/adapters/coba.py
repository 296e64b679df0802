"""The agent as a learner in coba's experiments. It follows coba's protocol, and does not import coba."""

from collections.abc import Hashable, Sequence
from typing import Any

from streamrep.adapters.named_bandit import NamedBandit
from streamrep.core.errors import InputError
from streamrep.ledger.base_agent import BaseAgent, ledger_of
from streamrep.policies.base import Policy

__all__ = ["CobaLearner"]


class CobaLearner:
    """A coba learner. docs/research/agent.md says which model it takes for which kind of problem.

    Args:
        user: The key or position in the context that names the user. Without it there is one stream.
        dim: Room for (context features + 1) × action features; by default twice what the first call holds.
        policy: As for `Agent`.
        min_exploration: As for `Agent`, but 0.05 by default. coba's estimates from a log hold only if every
            action had a chance, and at 0 the best action soon has a probability of 1.
        seed: As for `Agent`.

    >>> learner = CobaLearner(seed=0)
    >>> action, probability = learner.predict([0.4], ["a", "b"])
    >>> learner.learn([0.4], action, 1.0, probability)
    >>> learner.agent.stats.rewards
    1
    """

    def __init__(
        self,
        user: Hashable | None = None,
        dim: int | None = None,
        policy: Policy | None = None,
        min_exploration: float = 0.05,
        seed: int | None = None,
    ) -> None:
        self._named = NamedBandit(dim, user, policy=policy, min_exploration=min_exploration, seed=seed)
        #: The columns of coba's table of learners.
        self.params = {
            "family": "streamrep",
            "policy": type(ledger_of(self.agent).policy).__name__,
            "min_exploration": min_exploration,
            "seed": seed,
        }

    @property
    def agent(self) -> BaseAgent:
        """The agent underneath, for its `stats` and `representation`."""
        return self._named.agent

    def predict(self, context: Any, actions: Sequence[Any]) -> tuple[Any, float]:
        _refuse_batches(context, actions)
        place, propensity = self._named.choose(context, actions)
        return actions[place], propensity

    def score(self, context: Any, actions: Sequence[Any], action: Any) -> float:
        """The probability of `action` under one posterior draw, for off-policy evaluation."""
        _refuse_batches(context, actions)
        return self._named.probability(context, actions, action)

    def learn(self, context: Any, action: Any, reward: float, probability: float | None = None) -> None:
        _refuse_batches(context, action)
        self._named.learn(context, action, reward)


def _refuse_batches(*values: Any) -> None:
    """coba offers a batch first, and on an error passes its rows one by one."""
    if any(getattr(value, "is_batch", False) for value in values):
        raise InputError("this learner takes one interaction at a time")
