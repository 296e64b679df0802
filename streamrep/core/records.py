"""What the agent hands back: decisions, events, the representation and the counters."""

from dataclasses import dataclass, field

from streamrep.core.types import Action, Matrix, TaskId, Vector, densify


class Decision:
    """One choice. Its reward names `id`.

    Attributes:
        id: An integer that this agent never issues again.
        index: The chosen row of the candidates, or None for a point of the ellipsoid.
        propensity: The probability of this choice, given the policy's posterior draw. On the ellipsoid, 1.
        task: The task that the choice was made for.
    """

    __slots__ = ("_action", "_dim", "id", "index", "propensity", "task")

    def __init__(
        self, id: int, index: int | None, propensity: float, task: TaskId, action: Action, dim: int
    ) -> None:
        self.id = id
        self.index = index
        self.propensity = propensity
        self.task = task
        self._action = action
        self._dim = dim

    @property
    def action(self) -> Vector:
        """The chosen features, as a dense vector that is the caller's to keep."""
        return densify(self._action, self._dim)

    def __repr__(self) -> str:
        return f"Decision(id={self.id}, index={self.index}, propensity={self.propensity}, task={self.task!r})"


@dataclass(frozen=True, slots=True)
class Event:
    """Something that the agent noticed.

    Attributes:
        kind: `task_switch`, `representation_switch`, `representation_growth`, `representation_split`,
            `outlier_reward`, `ignored_reward`, `late_reward`, `rewards_stopped`, `pending_overflow`,
            `clock_step` or `damaged_record`.
        reason: Why, in a few words.
        evidence: The figures behind it.
        task: The task whose reward brought it to light.
        step: How many rewards the agent had learned from by then.
    """

    kind: str
    reason: str
    evidence: dict[str, float | int] = field(default_factory=dict)
    task: TaskId = None
    step: int = 0


Events = tuple[Event, ...]


@dataclass(frozen=True, slots=True, eq=False)
class Representation:
    """What tasks share: a task's vector is near `mean` plus a mix of the columns of `basis`.

    Attributes:
        basis: (dim, rank) orthonormal columns, strongest first.
        mean: (dim,) the vector of a task about which nothing is known.
    """

    basis: Matrix
    mean: Vector

    @property
    def rank(self) -> int:
        return int(self.basis.shape[1])


@dataclass(frozen=True, slots=True)
class Stats:
    """The agent's counters and present state; docs/research/agent.md describes each."""

    decisions: int
    rewards: int
    pending: int
    tasks: int
    expired_decisions: int
    evicted_tasks: int
    ignored_rewards: int
    outlier_rewards: int
    task_switches: int
    representation_switches: int
    rank: int
    representations: int
    noise: float | None
    overflowed_decisions: int = 0


def action_of(decision: Decision) -> Action:
    """The chosen features as the ledger holds them: not copied, and sparse if the candidates were."""
    return decision._action
