"""What a ledger asks of the model whose tasks it keeps."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import Any, ClassVar, Generic, TypeVar, get_args, get_origin

from streamrep.core.records import Events, Representation
from streamrep.storage.schema import Scope

State = TypeVar("State")


class TaskModel(ABC, Generic[State]):
    """All that was learned from every task together. `State` is what the ledger holds for each task."""

    #: The annotation by which the action of a pending decision is saved, if the ledger holds such.
    action_type: ClassVar[Any] = None

    @abstractmethod
    def open(self) -> State:
        """The state of a new task. This changes nothing else, since the call may yet be refused."""

    def close(self, state: State) -> Events:
        """The task has ended, or was evicted."""
        return ()

    def erase(self, state: State) -> None:
        """The task is being erased: let go of its state, and learn nothing more from it."""
        for queue in self.queues().values():
            others = [each for each in queue if each is not state]
            queue.clear()
            queue.extend(others)

    def repair(self) -> None:
        """A call was interrupted, as by Ctrl-C: drop or work out again whatever is cached."""

    @abstractmethod
    def representation(self) -> Representation: ...

    def representation_rank(self) -> int:
        return self.representation().rank

    def representations(self) -> int:
        """How many representations the policy remembers."""
        return int(self.representation_rank() > 0)

    def noise(self) -> float | None:
        """The standard deviation of reward noise, if the policy estimates it."""
        return None

    @classmethod
    def state_type(cls) -> Any:
        """The annotation by which a task's state is saved: the `State` that the class was declared with."""
        bases = (base for owner in cls.__mro__ for base in vars(owner).get("__orig_bases__", ()))
        # A generic class between the two may have parameters of its own, so only `State` itself counts.
        own = vars(TaskModel)["__parameters__"]
        declared = (base for base in bases if getattr(get_origin(base), "__parameters__", ()) == own)
        return next((state for base in declared if not isinstance(state := get_args(base)[0], TypeVar)), Any)

    def queues(self) -> dict[str, deque[State]]:
        """The transient deques in which it holds tasks' states. Each task saves its own places in them."""
        return {}

    def unchanged_in_queues(self) -> Iterable[State]:
        """Those states in its queues that it has surely left alone since this was last called."""
        return ()

    def scope(self) -> Scope:
        """The sizes and shared values that a task's state may refer to."""
        return {"learner": self}
