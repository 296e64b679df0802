"""All that is kept about one user."""

import hashlib
import math
import zlib
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from streamrep.core.types import Vector
from streamrep.native.compiled import lean, monomorphic
from streamrep.recommender.model import switches
from streamrep.recommender.model.arrays import Floats, Records, Rows
from streamrep.recommender.model.choices import CHOICE, MAX_CHOICES, NO_CHOICES, NO_SEGMENTS, joined
from streamrep.recommender.model.query import NO_ROWS
from streamrep.recommender.model.response.factors import TASTE
from streamrep.recommender.model.response.responses import KEPT, NO_RESPONSES, RESPONSE
from streamrep.storage.schema import FINITE, Index, Scope, Shape, Within, require, transient

#: A user keeps this many of the items that they were last shown, or rated without choosing.
MAX_SEEN = 1_000
#: A user is in at most this many segments. Numbers are in one segment within about this factor.
MAX_SEGMENTS, _STEP = 16, 1.3
#: `User.sums` has the two of their engagement, their switch test, and that test's twin for found items.
_SUMS = 2 + switches.SIZE + 1
NO_SUMS: Vector = np.zeros(_SUMS)


@dataclass(slots=True, eq=False)
class User:
    #: A hash of the user's id, under which the log of choices knows them; 0 for an anonymous visitor.
    key: int = 0
    #: How many times the model had given up rows, and had switched, when this was last brought up to date.
    recycled: Annotated[int, Within(0)] = 0
    switches: Annotated[int, Within(0)] = 0
    #: In time order, and the others latest last.
    choices: Annotated[Records, Shape(None, dtype=CHOICE)] = field(default_factory=lambda: NO_CHOICES)
    seen: Annotated[Rows, Shape(None), Index("items")] = field(default_factory=lambda: NO_ROWS)
    responses: Annotated[Records, Shape(None, dtype=RESPONSE)] = field(default_factory=lambda: NO_RESPONSES)
    sums: Annotated[Vector | None, Shape(_SUMS), FINITE] = None
    #: From their first reward on, what the factor model knows of them.
    taste: Annotated[Floats | None, Shape(TASTE), FINITE] = None
    #: Checked named values, and a hash of each.
    attributes: dict[str, Any] | None = None
    segments: Annotated[Rows, Shape(None), Within(1)] = field(default_factory=lambda: NO_SEGMENTS)
    #: How many slates they have had since their latest choice.
    ignored: Annotated[int, Within(0)] = 0
    #: The ids that were merged into theirs, which are erased with it.
    earlier_ids: list[str] | None = None
    #: Whether they wait in the queue for another visit of the factor model.
    queued: bool = False
    #: The latest of a service's experiments that they have entered, and what they have earned in it, by kind.
    experiment: int = 0
    outcome: dict[str, float] | None = None
    #: The amounts of theirs in a service's figures, after each one's time, placement, experiment, arm, kind.
    amounts: list[tuple[float, str | None, str | None, str | None, str, float]] | None = None
    #: Whether the factor model has visited them since a checkpoint last asked.
    revisited: bool = transient(False)

    def after_loading(self, scope: Scope) -> None:
        for items, most in (self.choices["item"], MAX_CHOICES), (self.responses["item"], KEPT):
            inside = not len(items) or 0 <= items.min() <= items.max() < scope["items"]
            require(inside and len(items) <= most, "a user's items do not fit the catalogue")

    def own_sums(self) -> Vector:
        if self.sums is None:
            self.sums = NO_SUMS.copy()
        return self.sums

    def fade_choices(self, kept: float) -> None:
        """Keep that share of their worth in the user's own lists, and one choice's worth at most."""
        self.choices = joined(self.choices)
        self.choices["worth"] *= min(kept, 1 / max(self.choices["worth"].sum(), 1.0))

    def see(self, rows: Rows) -> None:
        """Remember those different items as the latest that they have seen."""
        room = np.empty(len(self.seen) + len(rows), np.int32)
        count = _remember(self.seen, rows, room)
        self.seen = room if count == len(room) <= MAX_SEEN else room[max(count - MAX_SEEN, 0) : count].copy()


@monomorphic
@lean
def _remember(seen: Rows, rows: Rows, room: Rows) -> int:
    count = 0
    for n in range(len(seen)):
        room[n] = 0
    for k in range(len(rows)):
        for n in range(len(seen)):
            room[n] |= seen[n] == rows[k]
    for n in range(len(seen)):
        again, room[count] = room[n], seen[n]
        count += 1 - again
    for k in range(len(rows)):
        room[count + k] = rows[k]
    return count + len(rows)


def key_of(name: str) -> int:
    return (
        int.from_bytes(hashlib.blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest()) >> 1 or 1
    )


def segment_of(label: str) -> int:
    return zlib.crc32(label.encode(errors="surrogatepass")) >> 1 or 1


def segments_of(attributes: dict[str, Any]) -> Rows:
    """A segment is one category or tag of an attribute, or the numbers near one."""
    labels = []
    for name, value in sorted(attributes.items()):
        if isinstance(value, float):
            size = _STEP ** round(math.log(abs(value), _STEP)) if value else 0.0
            labels.append(f"{name} ≈ {math.copysign(size, value):.2g}")
        else:
            parts = value if isinstance(value, list) else [value]
            labels += [f"{name} = {part}" for part in parts[:MAX_SEGMENTS] if isinstance(part, str)]
    return np.array([segment_of(label) for label in labels[:MAX_SEGMENTS]], np.int32)
