"""A recommender's ledger, in which a slate is one record and is learned from in one call.

A reward is learned as it arrives. With a default reward, the rest of a slate is counted once the slate is as
old as its placement's rewards usually are. As many rewards have then come early as are still to come, so the
slates that wait bias nothing, and the end of a wait has nothing left to update. Until a placement's first
reward that age is unknown, so its slates are counted only as their waits end.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, takewhile
from operator import attrgetter
from typing import Annotated, cast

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
from streamrep.recommender.slate_queue import SlateQueue
from streamrep.recommender.slate_records import EXPOSED, OPEN, REWARDED, VOID, Slate, Slates
from streamrep.storage.schema import Scope, Shared, Within, require, stored, transient

#: This many decisions are remembered after their wait, for rewards that come late.
REMEMBERED = 100_000
#: `latest_impression` looks through this many of a user's slates in each placement.
_SLATES_BACK = 100
#: A long slate brings on the counting of about this many short ones at most.
_MOST_COUNTED = 50
#: The kind of the event that says that a reward was for a user of another shard, whose name is its `task`.
FOR_ANOTHER_SHARD = "for_another_shard"


@stored("ledger.slates")
@dataclass(slots=True, eq=False)
class SlateLedger(Ledger):
    policy: Annotated[ModelSettings, Shared("policy")]
    learner: Annotated[Model, Shared("learner")]
    #: One for each placement, by its number.
    queues: list[SlateQueue] = field(default_factory=lambda: [SlateQueue()])
    open_places: Annotated[int, Within(0)] = 0
    #: No wait ends before this time.
    _due: float = transient(-math.inf)
    #: When the users in memory were last searched for visitors who have timed out, and those yet to go.
    _searched: float = transient(0.0)
    _idle: list[TaskId] = transient(factory=list)

    def after_loading(self, scope: Scope) -> None:
        pages = [(number, page) for number, queue in enumerate(self.queues) for page in queue.slates.pages]
        require(
            all(p.end <= self.next_id for _, p in pages), "a pending decision has an id that was never issued"
        )
        fits = len(self.queues) == len(self.learner.response.placements)
        require(fits and all(number == page.placement for number, page in pages), "its placements do not fit")
        waiting = sum(queue.waiting for queue in self.queues)
        require(waiting == self.open_places, "its count of pending decisions is wrong")

    @property
    def waiting(self) -> int:
        return self.open_places

    def slate_of(self, number: int) -> Slate | None:
        for queue in self.queues:
            if (slate := queue.slates.from_decision(number)) is not None and slate.first <= number:
                return slate
        return None

    def awaits(self, number: int) -> bool:
        slate = self.slate_of(number)
        return (
            slate is not None
            and self._in_time(slate)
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

    def issue(self, task: Task, impressions: Records, context: Records, placement: int) -> int:
        """Record a slate, and return its first decision's id."""
        first, count, model, queue = self.next_id, len(impressions), self.learner, self.queues[placement]
        self.next_id, self.open_places = first + count, self.open_places + count
        queue.waiting, queue.served, queue.impressions = (
            queue.waiting + count,
            queue.served + 1,
            queue.impressions + count,
        )
        user, ratio = cast(str | None, task.name), model.response.weights.ratio
        if queue.slates.add(first, self.now, user, task.state.key, impressions, ratio, context, placement):
            self._forget_old(queue)
        self._due = min(self._due, self.now + (queue.wait or self.settings.reward_timeout or math.inf))
        if len(context):
            closed = min(each.closed for each in self.queues if each.waiting)
            model.response.versions.show(impressions["row"], first, closed, len(model.offered))
        if self.settings.default_reward is not None:
            model.units.impressions += count
            model.response.placements[placement].baseline.count(count * model.units.silent)
            if queue.ages >= 1:
                self._count_aged(queue, first, 2 * count + 20)
        if self.open_places > self.settings.max_pending:
            self.expire_surplus()
        if self.behind:
            self.catch_up(2 * count)
        return first

    def latest_impression(self, key: int, row: int, time: float | None) -> int | None:
        """The user's latest decision for the row, if it is within its wait and not after `time`."""
        found = (self._latest_in(queue, key, row, time) for queue in self.queues)
        return max((number for number in found if number is not None), default=None)

    def reward(self, slate: Slate, reward: Reward) -> bool:
        """Take a reward for one of a slate's decisions. Returns whether it counted."""
        number, model, queue = reward.decision or 0, self.learner, self.queues[slate.page.placement]
        place, page, all_flags = number - slate.first, slate.page, slate.places["flags"]
        flags, kinds = all_flags.item(place), page.kinds.get(number, 0)
        bit = self._bit(reward)
        if flags & VOID:
            return self.refuse(None, number, "the decision had expired")
        task = self._task_of(slate, rewarded=True)
        if flags & REWARDED or kinds & bit:
            had = "its reward" if flags & REWARDED else "a reward of that kind"
            return self.refuse(task, number, f"duplicate: the decision already has {had}")
        if (promotion := slate.promotion(place)) or kinds:
            reward = reward._replace(promotion=promotion, first=not kinds)
        if flags & OPEN and self.in_time(slate.time, queue.wait):
            impressions, default = (
                slate.impressions(model.response.weights.ratio),
                self.settings.default_reward,
            )
            if default is not None and (reward.kind or reward.amount != default):
                queue.note_age(self._age(queue, slate, self.sent))
            elif default is None and not flags & EXPOSED:
                self.note_shown(page.placement, 1 / len(impressions))
            all_flags[place] = flags | EXPOSED if bit else (flags | EXPOSED | REWARDED) - OPEN
            self.open_places, queue.waiting = self.open_places - (not bit), queue.waiting - (not bit)
            self.rewards, task.shown_only = self.rewards + 1, False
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
        queue.rewards += 1
        if not task.closed and not task.uses:
            self.touch(task)
        if not task.closed and self.is_elsewhere(task.state.key):
            self.unread.append(Event(FOR_ANOTHER_SHARD, "", task=task.name))
        return True

    def has_had(self, slate: Slate, reward: Reward) -> bool:
        """Whether the decision has had a reward of that kind."""
        return bool(slate.page.kinds.get(reward.decision or 0, 0) & self._bit(reward))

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

    def note_shown(self, placement: int, slates: float) -> None:
        """That many of a placement's slates have had their chance of a reward."""
        response = self.learner.response
        self.learner.probes.gap += slates * (placement == response.main)
        if (outages := response.placements[placement].outages).shown(slates):
            where = f" in {name!r}" if (name := response.placements[placement].name) else ""
            reason = f"rewards{where} have stopped, or have fallen to a small part of their usual rate"
            self.report(None, (Event("rewards_stopped", reason, {"usual": outages.usual}),))

    def expire_due(self, budget: int) -> int | None:
        if self._idle or self.now > self._searched + HOUR:
            self._forget_visitors(budget // CHEAP // 4)
        if self.now < self._due - 0.001:
            return budget
        due = math.inf
        for queue in self.queues:
            while (wait := queue.wait or self.settings.reward_timeout) and (
                slate := queue.oldest
            ) is not None:
                if not self.wait_is_over(slate.time, wait):
                    due = min(due, slate.time + wait)
                    break
                if budget <= 0:
                    return None
                if self._default_reward_is_due(queue, slate):
                    budget -= len(slate.places) * (CHEAP - 1)
                    self._count(queue, slate)
                end = self.next_id if self.settings.default_reward is None else queue.counted
                made_by = float(min(self.now, self.read_until) - wait)
                queue.closed, places, count = slate.close_run(end, made_by, max(budget, 1))
                self._note_timed_out(queue, count)
                budget -= places
        self._due = due
        return budget

    def expire_surplus(self) -> None:
        """The placement with the most gives way, so that an e-mail to everyone cuts short no other wait."""
        self._due = -math.inf
        while (surplus := self.open_places - self.settings.max_pending) > 0:
            slate = (queue := max(self.queues, key=attrgetter("waiting"))).oldest
            assert slate is not None
            if (count := self._expire(queue, slate, surplus)) and self._in_time(slate):
                self.note_overflow(count, slate.time)

    def withdraw_all(self, name: TaskId) -> list[Task]:
        for queue in self.queues:
            self._note_expired(queue, queue.slates.erase_user(key_of(str(name))))
        return []

    def withdraw_rows(self, rows: Indices) -> None:
        """Those rows will pass to other items, which must get no reward that was meant for these."""
        gone = np.zeros(len(self.learner.offered), np.bool_)
        gone[rows] = True
        for queue in self.queues:
            self._note_expired(queue, queue.slates.void(gone))

    def withdraw_everything(self) -> None:
        for queue in self.queues:
            self._note_expired(queue, queue.waiting)
            queue.slates, queue.closed, queue.counted = Slates(), self.next_id, self.next_id

    def shift_times(self, seconds: float) -> None:
        self._due = -math.inf
        for page in (page for queue in self.queues for page in queue.slates.pages):
            page.times += seconds

    def pending_of(self, name: str) -> Iterator[tuple[int, float, int, int]]:
        """The id, time, row and place of each of a user's decisions that now awaits a reward."""
        slates = [
            (slate.first, slate.time, slate.places["row"].copy(), slate.places["flags"] & OPEN)
            for queue in self.queues
            for slate in queue.slates.all_of_user(key_of(name))
        ]
        return (
            (first + place, time, rows.item(place), place)
            for first, time, rows, waiting in sorted(slates, key=lambda slate: slate[0])
            for place in np.flatnonzero(waiting).tolist()
        )

    def _bit(self, reward: Reward) -> int:
        return 1 << self.policy.number_of(reward.kind) if reward.kind else 0

    def _in_time(self, slate: Slate) -> bool:
        return self.in_time(slate.time, self.queues[slate.page.placement].wait)

    def _latest_in(self, queue: SlateQueue, key: int, row: int, time: float | None) -> int | None:
        for slate in islice(queue.slates.of_user(key), _SLATES_BACK):
            if not self.in_time(slate.time, queue.wait) or (
                slate.end <= queue.closed and not (slate.places["flags"] & REWARDED).any()
            ):
                break
            if row in (rows := slate.places["row"].tolist()) and (time is None or time >= slate.time):
                flags = slate.places["flags"].item(place := rows.index(row))
                return slate.first + place if flags & (OPEN | REWARDED) else None
        return None

    def _forget_visitors(self, most: int) -> None:
        """Those on the disk go at a checkpoint. Until either has gone, it is not found."""
        if not self._idle and self.user_cache is not None:
            old = takewhile(lambda task: task.seen + VISITOR_TIMEOUT <= self.now, self.tasks.values())
            self._idle = [task.name for task in old if task.shown_only]
        self._searched = self.now
        for _ in range(min(most, len(self._idle))):
            self.find(self._idle.pop())

    def _age(self, queue: SlateQueue, slate: Slate, time: float | None = None) -> float:
        """The share of its wait that a slate has had: of the timeout, or else of `max_pending` decisions."""
        if (timeout := queue.wait or self.settings.reward_timeout) is None:
            return min((self.next_id - slate.end) / self.settings.max_pending, 1.0)
        return min(max((time or self.now) - slate.time, 0.0) / timeout, 1.0)

    def is_elsewhere(self, key: int) -> bool:
        """Whether that user lives on another shard. A slate is theirs only if they signed in after it."""
        return (outbox := self.learner.choice.outbox) is not None and key % len(outbox.counts) != outbox.shard

    def _task_of(self, slate: Slate, rewarded: bool = False) -> Task:
        """The task of the slate's user. One who has gone is stood in for, so that the items still learn."""
        if (name := slate.user) is not None:
            if (task := self.find(name)) is not None:
                return task
            # A folder forgets an idle visitor, who comes back with their click.
            forgotten = self.user_cache is not None and slate.time + VISITOR_TIMEOUT <= self.now
            if rewarded and (forgotten or self.is_elsewhere(slate.key)):
                return self.task(name)
        model = self.learner
        return Task(name, User(slate.key, model.recycled, model.switches), closed=True)

    def _default_reward_is_due(self, queue: SlateQueue, slate: Slate) -> bool:
        return self.settings.default_reward is not None and slate.end > queue.counted

    def _count_aged(self, queue: SlateQueue, end: int, budget: int) -> None:
        """Count about `budget` impressions of the slates before `end` that have reached the usual age."""
        least = budget // _MOST_COUNTED
        while (
            budget > 0 and (slate := queue.slates.from_decision(max(queue.counted, queue.closed))) is not None
        ):
            # A margin, so that slates of one instant are counted once rewards are known to come at once.
            if slate.first >= end or self._age(queue, slate) < queue.usual_age - 1e-4:
                return
            budget -= max(len(slate.places), least)
            self._count(queue, slate)

    def _count(self, queue: SlateQueue, slate: Slate) -> None:
        queue.counted = slate.end
        if len(impressions := slate.expose(self.learner.response.weights.ratio)):
            task = self._task_of(slate)
            self.report(
                task, learning.ignored(self.learner, task.state, impressions, slate.occasion, self.now)
            )
        self.note_shown(slate.page.placement, 1.0)

    def _expire(self, queue: SlateQueue, slate: Slate, most: int) -> int:
        """End the wait of a slate's first places, `most` at most. Returns how many were waiting."""
        if self._default_reward_is_due(queue, slate):
            self._count(queue, slate)
        self._note_timed_out(queue, count := slate.close(most))
        if count < most or most >= len(slate.places):
            queue.closed = slate.end
            slate.page.contexts.pop(slate.first, None)
        return count

    def _note_timed_out(self, queue: SlateQueue, count: int) -> None:
        self._note_expired(queue, count)
        self.rewards += count * (self.settings.default_reward is not None)

    def _note_expired(self, queue: SlateQueue, count: int) -> None:
        if count:
            self.open_places, queue.waiting = self.open_places - count, queue.waiting - count
            self.count("expired_decisions", count)

    def _forget_old(self, queue: SlateQueue) -> None:
        if (queue.wait or self.settings.reward_timeout) is None:
            queue.slates.thin_out(self.next_id - REMEMBERED)
        queue.slates.drop_before(queue.closed - REMEMBERED)
