"""A recommender's ledger, in which a slate is one record and is learned from in one call.

A reward teaches as it arrives. Where silence is a reward, the rest of a slate is counted once the slate is as
old as rewards usually are. As many rewards have then come early as are still to come, so the slates that wait
bias nothing, and the end of a wait has nothing left to teach.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Annotated

import numpy as np

from streamrep.core.records import Event
from streamrep.core.types import Indices, TaskId
from streamrep.ledger.ledger import CHEAP, VISITOR_TIMEOUT, Ledger
from streamrep.ledger.tasks import Task
from streamrep.recommender.model import learning
from streamrep.recommender.model.arrays import Records
from streamrep.recommender.model.choices import HOUR, MAX_CHOICES
from streamrep.recommender.model.learning import Reward
from streamrep.recommender.model.model import Model
from streamrep.recommender.model.settings import ModelSettings
from streamrep.recommender.model.user import User, key_of
from streamrep.recommender.slate_records import EXPOSED, KEY, OPEN, REWARDED, VOID, Slate, Slates
from streamrep.storage.schema import Scope, Shared, Within, require, stored, transient

#: This many decisions are remembered after their wait, for rewards that come late.
REMEMBERED = 100_000
#: The usual age of a reward is the mean of about this many. It starts as a twentieth of the wait.
_AGES = 500.0
#: `latest_impression` looks through this many of a user's slates.
_SLATES_BACK = 100


@stored("ledger.slates")
@dataclass(slots=True, eq=False)
class SlateLedger(Ledger):
    policy: Annotated[ModelSettings, Shared("policy")]
    learner: Annotated[Model, Shared("learner")]
    slates: Slates = field(default_factory=Slates)
    open_places: Annotated[int, Within(0)] = 0
    #: No decision before the first of these still waits, and none before the second is still uncounted.
    closed: Annotated[int, Within(0)] = 0
    counted: Annotated[int, Within(0)] = 0
    #: The usual age of a reward, as a share of the wait, and how many rewards stand behind that.
    usual_age: Annotated[float, Within(0, 1)] = 0.05
    ages: Annotated[float, Within(0)] = 0.1
    #: When the users in memory were last searched for visitors who have timed out, and those yet to go.
    _searched: float = transient(0.0)
    _idle: list[TaskId] = transient(factory=list)

    def after_loading(self, scope: Scope) -> None:
        pages = self.slates.pages
        require(
            not pages or pages[-1].end <= self.next_id, "a pending decision has an id that was never issued"
        )
        waiting = sum(np.count_nonzero(page.places["flags"] & OPEN) for page in pages)
        require(waiting == self.open_places, "its count of pending decisions is wrong")

    @property
    def waiting(self) -> int:
        return self.open_places

    def slate_of(self, number: int) -> Slate | None:
        slate = self.slates.from_decision(number)
        return slate if slate is not None and slate.first <= number else None

    def awaits(self, number: int) -> bool:
        slate = self.slate_of(number)
        return (
            slate is not None
            and self.in_time(slate.time)
            and bool(slate.places["flags"][number - slate.first] & OPEN)
        )

    def task(self, name: str | None) -> Task:
        """The user's task, which is not in the ledger if it is new. An anonymous one is born closed."""
        if name is not None and (task := self.find(name)) is not None:
            return task
        if name is None:
            return Task(None, self.learner.open(), closed=True)
        task = self.new_task(name)
        task.state.key = key_of(name)
        return task

    def rebuilt_state(self, name: TaskId) -> User:
        """The log of choices has the user's latest ones."""
        user = self.learner.open()
        user.key = key_of(str(name))
        user.choices = self.learner.choice.log.rows(user.key)[-MAX_CHOICES:]
        return user

    def issue(self, task: Task, impressions: Records, context: Records) -> int:
        """Record a slate, and return its first decision's id."""
        first, count, model = self.next_id, len(impressions), self.learner
        self.next_id, self.open_places = first + count, self.open_places + count
        if self.slates.add(first, self.now, task.name, task.state.key, impressions, context):  # type: ignore[arg-type]
            self._forget_old()
        if len(context):
            model.response.versions.show(impressions["row"], first, self.closed, len(model.offered))
        if self.settings.default_reward is not None:
            model.units.impressions += count
            model.response.baseline.count(count * model.units.silent)
            self._count_aged(first, 2 * count + 20)
        if self.open_places > self.settings.max_pending:
            self.expire_surplus()
        if self.behind:
            self.catch_up(2 * count)
        return first

    def latest_impression(self, key: int, row: int, time: float | None) -> int | None:
        """The user's latest decision for the row, if it is within its wait and not after `time`."""
        for _, slate in zip(range(_SLATES_BACK), self.slates.of_user(key), strict=False):
            if not self.in_time(slate.time) or (
                slate.end <= self.closed and not (slate.places["flags"] & REWARDED).any()
            ):
                break
            if row in (rows := slate.places["row"].tolist()) and (time is None or time >= slate.time):
                flags = slate.places["flags"].item(place := rows.index(row))
                return slate.first + place if flags & (OPEN | REWARDED) else None
        return None

    def reward(self, slate: Slate, reward: Reward) -> bool:
        """Take a reward for one of a slate's decisions. Returns whether it counted."""
        number, model = reward.decision or 0, self.learner
        place, page, all_flags = number - slate.first, slate.page, slate.places["flags"]
        flags, kinds = all_flags.item(place), page.kinds.get(number, 0)
        bit = self._bit(reward)
        if flags & VOID:
            return self.refuse(None, number, "the decision had expired")
        task = self._task_of(slate)
        if flags & REWARDED or kinds & bit:
            had = "its reward" if flags & REWARDED else "a reward of that kind"
            return self.refuse(task, number, f"duplicate: the decision already has {had}")
        if flags & OPEN and self.in_time(slate.time):
            impressions, default = slate.impressions(), self.settings.default_reward
            if default is not None and (reward.kind or reward.amount != default):
                self.ages = min(self.ages + 1, _AGES)
                self.usual_age += (self._age(slate, self.sent) - self.usual_age) / self.ages
            elif default is None and not flags & EXPOSED:
                self.note_shown(1 / len(impressions))
            all_flags[place] = flags | EXPOSED if bit else (flags | EXPOSED | REWARDED) - OPEN
            self.open_places, self.rewards = self.open_places - (not bit), self.rewards + 1
            task.shown_only = False
            self.report(
                task,
                learning.rewarded(model, task.state, impressions, place, slate.occasion, reward, self.now),
            )
        elif self.reward_late(task, slate.places["row"].item(place), reward):
            all_flags[place] |= 0 if bit else REWARDED
        else:
            return False
        if bit:
            page.kinds[number] = kinds | bit
        return True

    def has_had(self, slate: Slate, reward: Reward) -> bool:
        """Whether the decision has had a reward of that kind."""
        return bool(slate.page.kinds.get(reward.decision or 0, 0) & self._bit(reward))

    def _bit(self, reward: Reward) -> int:
        return 1 << list(self.policy.rewards).index(reward.kind) if reward.kind else 0

    def reward_late(self, task: Task, row: int, reward: Reward) -> bool:
        if not learning.late(self.learner, task.state, row, reward, self.now):
            return self.refuse(task, reward.decision or 0, "the decision had expired")
        self.rewards, task.shown_only = self.rewards + 1, False
        reason = "the reward came after its wait, and counts as the user's choice"
        self.report(task, (Event("late_reward", reason, {"decision": reward.decision or 0}),))
        return True

    def refuse(self, task: Task | None, number: int, reason: str) -> bool:
        self.ignore(task, number, reason)
        return False

    def note_shown(self, slates: float) -> None:
        """That many slates have had their chance of a reward."""
        self.learner.probes.gap += slates
        if (outages := self.learner.outages).shown(slates):
            reason = "rewards have stopped, or have fallen to a small part of their usual rate"
            self.report(None, (Event("rewards_stopped", reason, {"usual": outages.usual}),))

    def expire_due(self, budget: int) -> int | None:
        if self._idle or self.now > self._searched + HOUR:
            self._forget_visitors(budget // CHEAP // 4)
        if self.settings.reward_timeout is None:
            return budget
        while (slate := self.slates.from_decision(self.closed)) is not None and self.wait_is_over(slate.time):
            if budget <= 0:
                return None
            budget -= len(slate.places) * (CHEAP if self._default_reward_is_due(slate) else 1)
            self._expire(slate, len(slate.places))
        return budget

    def expire_surplus(self) -> None:
        while (surplus := self.open_places - self.settings.max_pending) > 0:
            slate = self.slates.from_decision(self.closed)
            assert slate is not None
            if (count := self._expire(slate, surplus)) and self.in_time(slate.time):
                self.note_overflow(count, slate.time)

    def withdraw_all(self, name: TaskId) -> list[Task]:
        slates = self.slates.all_of_user(key := key_of(str(name)))
        self.slates.forget_user(key, slates)
        for slate in slates:
            self._note_expired(slate.close(len(slate.places)))
            slate.places[:], slate.page.heads[slate.number, KEY] = np.zeros((), slate.places.dtype), 0
            slate.places["flags"] = VOID
            slate.page.contexts.pop(slate.first, None)
            for number in range(slate.first, slate.end):
                slate.page.kinds.pop(number, None)
        return []

    def withdraw_rows(self, rows: Indices) -> None:
        """Those rows will pass to other items, which must get no reward that was meant for these."""
        gone = np.zeros(len(self.learner.offered), np.bool_)
        gone[rows] = True
        self._note_expired(self.slates.void(gone))

    def withdraw_everything(self) -> None:
        self._note_expired(self.open_places)
        self.slates, self.closed, self.counted = Slates(), self.next_id, self.next_id

    def shift_times(self, seconds: float) -> None:
        for page in self.slates.pages:
            page.times += seconds

    def pending_of(self, name: str) -> Iterator[tuple[int, float, int, int]]:
        """The id, time, row and place of each of a user's decisions that now awaits a reward."""
        slates = [
            (slate.first, slate.time, slate.places["row"].copy(), slate.places["flags"] & OPEN)
            for slate in self.slates.all_of_user(key_of(name))
        ]
        return (
            (first + place, time, rows.item(place), place)
            for first, time, rows, waiting in slates
            for place in np.flatnonzero(waiting).tolist()
        )

    def _forget_visitors(self, most: int) -> None:
        """Those on the disk go at a checkpoint. Until either has gone, it is not found."""
        if not self._idle and self.user_cache is not None:
            old = takewhile(lambda task: task.seen + VISITOR_TIMEOUT <= self.now, self.tasks.values())
            self._idle = [task.name for task in old if task.shown_only]
        self._searched = self.now
        for _ in range(min(most, len(self._idle))):
            self.find(self._idle.pop())

    def _age(self, slate: Slate, time: float | None = None) -> float:
        """The share of its wait that a slate has had: of the timeout, or else of `max_pending` decisions."""
        if (timeout := self.settings.reward_timeout) is None:
            return min((self.next_id - slate.end) / self.settings.max_pending, 1.0)
        return min(max((time or self.now) - slate.time, 0.0) / timeout, 1.0)

    def _task_of(self, slate: Slate) -> Task:
        """The task of the slate's user. One who has gone is stood in for, so that the items still learn."""
        if (name := slate.user) is not None and (task := self.find(name)) is not None:
            return task
        model = self.learner
        return Task(name, User(slate.key, model.recycled, model.switches), closed=True)

    def _default_reward_is_due(self, slate: Slate) -> bool:
        return self.settings.default_reward is not None and slate.end > self.counted

    def _count_aged(self, end: int, budget: int) -> None:
        """Count about `budget` impressions of the slates before `end` that have reached the usual age."""
        while budget > 0 and (slate := self.slates.from_decision(max(self.counted, self.closed))) is not None:
            # A margin, so that slates of one instant are counted once rewards are known to come at once.
            if slate.first >= end or self._age(slate) < self.usual_age - 1e-4:
                return
            budget -= len(slate.places)
            self._count(slate)

    def _count(self, slate: Slate) -> None:
        self.counted = slate.end
        if len(impressions := slate.expose()):
            task = self._task_of(slate)
            self.report(
                task, learning.ignored(self.learner, task.state, impressions, slate.occasion, self.now)
            )
        self.note_shown(1.0)

    def _expire(self, slate: Slate, most: int) -> int:
        """End the wait of a slate's first places, `most` at most. Returns how many were waiting."""
        if self._default_reward_is_due(slate):
            self._count(slate)
        self._note_expired(count := slate.close(most))
        self.rewards += count * (self.settings.default_reward is not None)
        if count < most or most >= len(slate.places):
            self.closed = slate.end
            slate.page.contexts.pop(slate.first, None)
        return count

    def _note_expired(self, count: int) -> None:
        if count:
            self.open_places -= count
            self.count("expired_decisions", count)

    def _forget_old(self) -> None:
        if self.settings.reward_timeout is None:
            self.slates.thin_out(self.next_id - REMEMBERED)
        self.slates.drop_before(self.closed - REMEMBERED)
