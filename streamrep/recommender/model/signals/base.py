"""What the choice model asks of a signal. docs/guides/signals.md shows how to write one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from streamrep.core.types import Indices
from streamrep.recommender.model.arrays import Floats
from streamrep.recommender.model.choices import ChoiceLog, Choices
from streamrep.recommender.model.item_features import ItemFeatures
from streamrep.recommender.model.query import Query


@dataclass(slots=True, eq=False)
class Signal(ABC):
    """One kind of evidence on what a user will choose next. It knows an item by its row.

    A subclass is a `@stored` dataclass, whose fields are all of its state. `candidates` and `features` must
    not change that state.
    """

    #: Its name in settings and in explanations.
    name: ClassVar[str]
    #: The name of each of its features, with the weight that the ranker starts from.
    weights: ClassVar[dict[str, float]]
    #: What it means in a shopkeeper's words. "{}" stands for the item that `cause` gives.
    reason: ClassVar[str] = ""
    #: Whether it says something of this user, and not only of the item.
    personal: ClassVar[bool] = True
    #: Whether it counts by the users' attributes, and so must count a user again when those change.
    segmented: ClassVar[bool] = False

    def reserve(self, items: int) -> None:  # noqa: B027
        """Have room for that many rows."""

    def clear(self, rows: Indices) -> None:  # noqa: B027
        """Those rows will pass to other items, which must inherit nothing."""

    def describe(self, rows: Indices, features: ItemFeatures, anew: bool) -> None:  # noqa: B027
        """Those rows have new attributes. With `anew`, the columns have changed their meanings."""

    def update(self, choices: Choices, sign: float) -> None:  # noqa: B027
        """Count choices, or with a `sign` of -1 take them out again.

        This is how a history and live events are learned, how a user is erased, and how shards merge.
        """

    def refit(self, log: ChoiceLog, at_once: bool) -> None:  # noqa: B027
        """Do a few milliseconds of any work that needs many choices together, or `at_once` all of it."""

    def calibrate(self, query: Query, row: int) -> None:  # noqa: B027
        """The ranker is about to learn that the query's user chose that row."""

    def fade(self, kept: float) -> None:  # noqa: B027
        """What people choose has changed, so keep only that share of the evidence so far."""

    def candidates(self, query: Query) -> None:  # noqa: B027
        """Call `query.propose` with the rows that it would rank first. It is called before `features`."""

    @abstractmethod
    def features(self, query: Query, out: Floats) -> None:
        """Fill `out[f, n]` with feature f of `query.rows[n]`. `out` may have further columns.

        A feature should be 0 where there is no evidence, and seldom beyond ±3.
        """

    def cause(self, query: Query, row: int) -> Floats | None:
        """For an explanation: how much each of `query.items` speaks for that row."""
        return None

    def applies(self, query: Query, row: int) -> bool:
        """For an explanation: whether `reason` is true of that row."""
        return True
