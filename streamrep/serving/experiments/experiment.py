"""One experiment: who is in which arm, and what each arm's users have done.

A user enters with their first slate or event while it runs, which no arm can have influenced. Their running
outcome is in their own record, and goes with it. The experiment holds only sums.
"""

import hashlib
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any

from streamrep.recommender.model.user import User
from streamrep.serving.experiments.outcomes import Outcomes
from streamrep.serving.experiments.slate_totals import BUCKETS, SlateTotals
from streamrep.storage.schema import Within, transient

#: In the place of a kind: all kinds together. No kind has an empty name.
TOTAL = ""


@dataclass(slots=True, eq=False)
class Arm:
    name: str
    share: Annotated[float, Within(0, 1)]
    #: Arguments of `recommend`; or, with `own_list`, the site shows a list of its own.
    defaults: dict[str, Any] = field(default_factory=dict)
    own_list: bool = False
    users: Annotated[int, Within(0)] = 0
    #: Its users' slates and events, by which the intervals allow for repeated looks.
    observations: Annotated[int, Within(0)] = 0
    #: By kind, how many events there were and their users' outcomes.
    events: dict[str, int] = field(default_factory=dict)
    outcomes: dict[str, Outcomes] = field(default_factory=dict)

    def outcomes_of(self, kind: str) -> Outcomes:
        if (found := self.outcomes.get(kind)) is None:
            found = self.outcomes[kind] = Outcomes()
        return found

    def include(self, other: "Arm") -> None:
        """Add the same arm of another shard."""
        self.users, self.observations = self.users + other.users, self.observations + other.observations
        for kind, count in other.events.items():
            self.events[kind] = self.events.get(kind, 0) + count
        for kind, outcomes in other.outcomes.items():
            self.outcomes_of(kind).include(outcomes)


@dataclass(slots=True, eq=False)
class Experiment:
    name: str
    #: The first is the control.
    arms: list[Arm]
    #: Goes into the hash of each user, so that each experiment splits them anew.
    salt: str
    #: The first decision made under it.
    first_id: Annotated[int, Within(0)]
    #: Dates, in Unix seconds. The start of a holdout of release 0.2 may not be known.
    started: float | None = None
    ended: float | None = None
    #: Those whose lists it changes. With none, it changes every personal list.
    placements: list[str] = field(default_factory=list)
    #: The most that one user counts for, if that was given.
    cap: float | None = None
    #: The smallest relative lift that is worth finding.
    min_lift: float = 0.05
    is_holdout: bool = False
    per_slate: SlateTotals | None = None
    #: What a user's record knows it by.
    _mark: int = transient(0)

    def design(self) -> tuple[Any, ...]:
        """All that was chosen when it was started."""
        arms = [(arm.name, arm.share, arm.defaults, arm.own_list) for arm in self.arms]
        return arms, self.placements, self.cap, self.min_lift

    def split_off(self, users: Mapping[str, User]) -> "Experiment":
        """The same experiment for another shard, to which those users' outcomes move."""
        arms = [Arm(arm.name, arm.share, arm.defaults, arm.own_list) for arm in self.arms]
        other = replace(self, arms=arms, per_slate=self.per_slate and SlateTotals())
        for name, user in users.items():
            if self._has(user):
                outcome, arm = dict(user.outcome or {}), other.arm_of(name)
                self.erase(name, user)
                arm.users += 1
                for kind, worth in outcome.items():
                    other.add(arm, user, kind, worth)
        return other

    def covers(self, placement: str | None, strategy: str) -> bool:
        return placement in self.placements if self.placements else strategy == "personal"

    def arm_of(self, user: str) -> Arm:
        draw = self._hash(user) / 2**64
        for arm in self.arms:
            if (draw := draw - arm.share) < 0:
                break
        return arm

    def observe(self, arm: Arm, user: User, is_guest: bool = False) -> None:
        """A user has had a slate or done something. A guest is one whom another shard counts."""
        arm.observations += 1
        if not self._has(user):
            user.experiment, user.outcome = self._mark, None
            arm.users += not is_guest

    def add(self, arm: Arm, user: User, kind: str, worth: float) -> None:
        """Add to the outcome of one kind, or the total, of a user who has been observed."""
        if user.outcome is None:
            user.outcome = {}
        old = user.outcome.get(kind, 0.0)
        new = user.outcome[kind] = old + worth
        if (cap := self.cap) is not None:
            old, new = min(max(old, -cap), cap), min(max(new, -cap), cap)
        arm.outcomes_of(kind).move(old, new)

    def erase(self, name: str, user: User) -> None:
        """Take a user's outcome out of the sums, in which it may stand alone."""
        if self._has(user):
            arm = self.arm_of(name)
            arm.users = max(arm.users - 1, 0)
            for kind, worth in list((user.outcome or {}).items()):
                self.add(arm, user, kind, -worth)

    def add_per_slate(self, user: str, slates: int, worth: float) -> None:
        if self.per_slate is not None:
            place = self.arms.index(self.arm_of(user)), self._hash(user) % BUCKETS
            self.per_slate.slates[place] += slates
            self.per_slate.rewards[place] += worth

    def include(self, other: "Experiment") -> None:
        """Add the same experiment of another shard."""
        for arm, same in zip(self.arms, other.arms, strict=False):
            arm.include(same)
        if self.per_slate is not None and other.per_slate is not None:
            self.per_slate.slates = self.per_slate.slates + other.per_slate.slates
            self.per_slate.rewards = self.per_slate.rewards + other.per_slate.rewards
        if other.ended is None:
            self.ended = None

    def _has(self, user: User) -> bool:
        self._mark = self._mark or zlib.crc32(f"{self.started} {self.name}".encode()) + 1
        return user.experiment == self._mark

    def _hash(self, user: str) -> int:
        text = f"{self.salt}:{user}".encode(errors="surrogatepass")
        return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())
