"""What is kept of an event of Azure Personalizer's loop."""

from dataclasses import dataclass


@dataclass(slots=True)
class RankEvent:
    """An event of Personalizer's loop that awaits its reward."""

    time: float
    #: For a retry: a checksum of the request, and its ranking. `order` has the places of the actions that
    #: were not excluded, the chosen one first, and `best` is the place of the one that scored highest.
    checksum: int
    order: list[int]
    best: int
    #: None until a deferred event is activated. Until then it keeps its `Show` as JSON, and any reward.
    decision: int | None = None
    deferred: str | None = None
    reward: float | None = None
