"""The agent as one of river's bandit policies."""

from collections.abc import Collection, Hashable
from typing import Any

from river import bandit

from streamrep.adapters.named_bandit import NamedBandit
from streamrep.ledger.base_agent import BaseAgent
from streamrep.policies.base import Policy

__all__ = ["RiverPolicy"]


class RiverPolicy(bandit.base.ContextualPolicy):  # type: ignore[misc]
    """A `river.bandit.base.ContextualPolicy` that learns how the context bears on each arm.

    Args:
        user: The key of the context that names the user. Without it there is one stream.
        dim: Room for (context features + 1) × arms; by default twice what the first call holds.
        policy: As for `Agent`.
        min_exploration: As for `Agent`.
        seed: As for `Agent`.

    >>> policy = RiverPolicy(user="who", seed=0)
    >>> arm = policy.pull(["a", "b"], context={"who": "ana", "hour": 0.4})
    >>> policy.update(arm, {"who": "ana", "hour": 0.4}, 1.0)
    >>> policy.agent.stats.rewards
    1
    """

    def __init__(
        self,
        user: Hashable | None = None,
        dim: int | None = None,
        policy: Policy | None = None,
        min_exploration: float = 0.0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        # river clones an estimator from the attributes that are named as its arguments.
        self.user, self.dim, self.policy = user, dim, policy
        self.min_exploration, self.seed = min_exploration, seed
        self._named = NamedBandit(dim, user, policy=policy, min_exploration=min_exploration, seed=seed)

    @property
    def agent(self) -> BaseAgent:
        """The agent underneath, for its `stats` and `representation`."""
        return self._named.agent

    def _pull(self, arm_ids: Collection[Any], context: dict[Any, Any] | None = None) -> Any:
        # A set of strings has another order in each process, which would undo the seed.
        arms = sorted(arm_ids, key=repr) if isinstance(arm_ids, set | frozenset) else list(arm_ids)
        return arms[self._named.choose(context, arms)[0]]

    def update(self, arm_id: Any, context: dict[Any, Any] | None, reward: float) -> None:
        self._named.learn(context, arm_id, reward)
        super().update(arm_id, context, reward)
