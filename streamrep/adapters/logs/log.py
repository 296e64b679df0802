"""What every reader takes (`LogOptions`) and gives (`Log`)."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from streamrep.core.inputs import MAX_DIM, MAX_MAGNITUDE
from streamrep.core.settings import Settings
from streamrep.core.types import Candidates, Indices, Vector
from streamrep.evaluation.candidate_policies import Change, Rows
from streamrep.evaluation.live import Stream
from streamrep.evaluation.ranking import Hidden
from streamrep.evaluation.ratings import Rater
from streamrep.tables.options import TableOptions, as_columns
from streamrep.tables.summary import moment

BAD_ROWS = "bad rows"
LIVE_ONLY = "a history of likes with times, played in time order (--split live)"
NO_USER = "so rows are anonymous to the catalogue policy, and all one user's to the others"
_FLAGS = (
    *("user", "item", "reward", "propensity", "time", "context", "candidates", "position", "kind"),
    *("categorical", "text"),
)
#: Makes each item's attributes, by its id and in the order of the items' numbers.
Describe = Callable[[], dict[str | int, dict[str, Any]]]


def is_date(seconds: float) -> bool:
    """Whether a time is a date, and not a mere count."""
    return moment(seconds).endswith("UTC")


class LogOptions(Settings):
    """The arguments of `replay`, which describes them."""

    items: Any = None
    users: Any = None
    baseline: Any = None
    rounds: int = Field(10, ge=1, le=10**9)
    seed: int = Field(0, ge=0)
    format: Literal["table", "dsjson", "cb_adf", "cb", "decisions"] | None = None
    columns: Any = None
    user: tuple[str, ...] = ()
    item: str | None = None
    reward: str | None = None
    propensity: str | None = None
    time: str | None = None
    context: tuple[str, ...] = ()
    candidates: str | None = None
    position: str | None = None
    kind: str | None = None
    worth: dict[str, Annotated[float, Field(ge=-1e20, le=1e20)]] = Field(default_factory=dict)
    top: int = Field(10, ge=1, le=1_000)
    liked: float | None = None
    split: Literal["live", "time", "user"] | None = None
    repeats: bool = False
    scored: int | None = Field(None, ge=1, le=10**6)
    since: str | float | None = None
    date_format: str | None = None
    encoding: str = "utf-8"
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    keep_ids: bool = False
    default_reward: float | None = Field(None, ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)
    skip_bad_rows: bool = False
    user_memory: int = Field(150, ge=1, le=10**9)
    spare_items: int = Field(0, ge=0, le=MAX_DIM)

    def for_tables(self) -> TableOptions:
        """Each role's own option is short for that role in `columns`."""
        columns = as_columns(self.columns, **{role: getattr(self, role) for role in _FLAGS})
        return TableOptions(columns, self.encoding, self.date_format, self.worth, self.skip_bad_rows, _FLAGS)


@dataclass(frozen=True, slots=True, eq=False)
class Items:
    """Items and their features. The items that the log holds come first.

    Attributes:
        titles: What people call each item, or else its id.
        bare: The ids are the features.
        spreads: How much each feature varies among the items, so that loadings can be compared.
    """

    ids: list[str | int]
    titles: list[str]
    rows: Candidates
    features: list[str]
    bare: bool
    described: Describe
    spreads: Vector | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Likes:
    """A history, split into the rows to learn and the likes to find.

    Attributes:
        since: The moment from which rows are hidden, or None if each user's are split apart.
        rows, hidden, users: How many rows are learned, likes are hidden and users are judged.
        counts, known: For each item, how many users liked it in the learned rows, and whether it is in any.
        history, batches: The learned rows, written to a Parquet file or one after another.
    """

    since: float | None
    rows: int
    hidden: int
    users: int
    counts: Vector
    known: NDArray[np.bool_]
    judged: Callable[[], Iterator[Hidden]]
    history: Callable[[Path], int]
    batches: Callable[[], Iterator[Rows]]


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    """A history that is played in time order.

    Attributes:
        since, start: The moment at which scoring begins, and how many rows come before it.
        users, items: By their numbers in the stream, the users' ids and the items' places in the catalogue.
        rated: The rewards are numbers that differ.
    """

    stream: Stream
    since: float
    start: int
    users: list[str]
    items: Indices
    rated: bool


@dataclass(slots=True, eq=False)
class Log:
    """A log that has been checked from end to end, and can be gone through again.

    Attributes:
        users: How many different users are named.
        items: How many different items are numbered.
        features: A name for each of the agent's columns.
        batches: Every row, in order.
        raters: For a ratings log, its users in order.
        likes, timeline: A history of likes has one of these, by how it is split.
        history: For likes and ratings, writes every row to a Parquet file.
        catalogue: For a table, its items.
        people: Users' attributes.
        ids: For a recommender's own log, its items by number. They come and go by its rows' changes.
        last_changes: The changes after its last row, known once the rows have been gone through.
        worth: What each kind of event is worth.
        columns, unused: For a table, the names of each role's columns, and of those with no role.
        hidden: The items that their table keeps off offer. They are judged, since the log has them.
        name, files: What the log is called, and a line on each file that was read.
        skipped: How many rows or lines were left out, by reason.
    """

    format: str
    rows: int
    users: int
    items: int
    features: list[str]
    batches: Callable[[], Iterator[Rows]]
    raters: Callable[[], Iterator[Rater]] | None = None
    kind: Literal["bandit", "ratings", "likes"] = "bandit"
    likes: Likes | None = None
    timeline: Timeline | None = None
    history: Callable[[Path], int] | None = None
    catalogue: Items | None = None
    described: Describe = dict
    people: dict[str, dict[str, Any]] = field(default_factory=dict)
    ids: list[str | int] | None = None
    last_changes: list[Change] = field(default_factory=list)
    worth: dict[str, float] = field(default_factory=dict)
    columns: dict[str, list[str]] = field(default_factory=dict)
    unused: list[str] = field(default_factory=list)
    hidden: list[str | int] = field(default_factory=list)
    name: str = ""
    files: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
